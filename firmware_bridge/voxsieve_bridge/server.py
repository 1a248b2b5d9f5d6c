"""Runs the service on a serial port, with the board's microphone, until it is told to stop."""

import time
from collections.abc import Callable
from contextlib import closing
from threading import Event
from typing import Any

from voxsieve import microphone
from voxsieve.commands.console import note
from voxsieve.gallery.gallery import Gallery
from voxsieve.live.utterance import MicrophoneError
from voxsieve_bridge import systemd
from voxsieve_bridge.board_microphone import BoardMicrophone
from voxsieve_bridge.errors import PortLostError
from voxsieve_bridge.handlers import Handlers
from voxsieve_bridge.port import Port
from voxsieve_bridge.service import Service

TICK_S = 0.1


def serve(
    gallery: Gallery,
    port: Port,
    stop: Event,
    *,
    device: str | None,
    channel: int | None,
    allow_changes: bool,
    **options: Any,
) -> None:
    """Warm up, say so, and answer on `port` until `stop` is set. `options` go to every query."""
    gallery.warm(**options)
    try:
        heard = f"microphone: {microphone.find(device).name}"
    except MicrophoneError as error:
        heard = f"audio from the host only: {error}"
    changes = "allowed" if allow_changes else "refused"
    handlers = Handlers(
        gallery, BoardMicrophone(device, channel), allow_changes=allow_changes, channel=channel, **options
    )
    with closing(handlers):
        note(f"ready on {port.name}; speakers: {len(gallery)}; changes {changes}; {heard}")
        systemd.tell_ready()
        run(handlers, port, stop, note)
    note("stopped")


def run(handlers: Handlers, port: Port, stop: Event, log: Callable[[str], None]) -> None:
    """Answer on `port` until `stop` is set, and wait for the port whenever it goes away."""
    service, lost = Service(handlers, log), False
    while not stop.is_set():
        try:
            data = port.read()
            if lost:
                log(f"{port.name} is back")
                lost = False
            if output := service.step(data, time.monotonic()):
                port.write(output)
        except PortLostError as error:
            if not lost:
                log(str(error))
                handlers.cancel()
                lost = True
