"""Runs the service on a serial port, with the board's microphone, until it is told to stop."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from threading import Event
from typing import Any

from voxsieve import microphone
from voxsieve.commands.console import note
from voxsieve.gallery.gallery import Gallery
from voxsieve.live.utterance import MicrophoneError
from voxsieve_bridge.errors import LinkError
from voxsieve_bridge.handlers import Handlers
from voxsieve_bridge.port import Port
from voxsieve_bridge.service import Service

TICK_S = 0.1
_REOPEN_S = 0.25


class BoardMicrophone:
    """The device that `--device` names. It may be plugged in at any time."""

    def __init__(self, device: str | None) -> None:
        self._device = device

    def present(self) -> bool:
        with suppress(MicrophoneError):
            return bool(microphone.find(self._device))
        return False

    def open(self) -> microphone.Microphone:
        try:
            return microphone.Microphone(self._device)
        except MicrophoneError:
            microphone.rescan()
            return microphone.Microphone(self._device)


def serve(
    gallery: Gallery, port: Port, stop: Event, *, device: str | None, allow_changes: bool, **options: Any
) -> None:
    """Warm up, say so, and answer on `port` until `stop` is set. `options` go to every query."""
    gallery.warm(**options)
    try:
        heard = f"microphone: {microphone.find(device).name}"
    except MicrophoneError as error:
        heard = f"audio from the host only: {error}"
    changes = "allowed" if allow_changes else "refused"
    handlers = Handlers(gallery, BoardMicrophone(device), allow_changes=allow_changes, **options)
    with closing(handlers):
        note(f"ready on {port.name}; speakers: {len(gallery)}; changes {changes}; {heard}")
        _tell_systemd(b"READY=1")
        run(handlers, port, stop, note)
    note("stopped")


def run(handlers: Handlers, port: Port, stop: Event, log: Callable[[str], None]) -> None:
    """Answer on `port` until `stop` is set, and wait for the port whenever it goes away."""
    service = Service(handlers, log)
    while not stop.is_set():
        try:
            if output := service.step(port.read(), time.monotonic()):
                port.write(output)
        except LinkError as error:
            log(str(error))
            handlers.cancel()
            if _reopen(port, stop):
                log(f"{port.name} is back")


def _reopen(port: Port, stop: Event) -> bool:
    port.close()  # Or an adapter that is plugged in again would get another name.
    while not stop.is_set():
        time.sleep(_REOPEN_S)  # Not stop.wait: a signal handler that sets `stop` needs its lock.
        with suppress(LinkError):
            port.open()
            return True
    return False


def _tell_systemd(state: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(state, "\0" + address[1:] if address.startswith("@") else address)
