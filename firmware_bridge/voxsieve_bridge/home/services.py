"""The two services: before speech to text, and on the board's own microphone."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from threading import Event
from typing import TYPE_CHECKING, Any

from voxsieve import Audio, Gallery, Listener
from voxsieve.commands.console import note
from voxsieve.errors import VoxsieveError
from voxsieve_bridge import systemd
from voxsieve_bridge.home.discovery import Device
from voxsieve_bridge.home.household import Household
from voxsieve_bridge.home.learner import Learner
from voxsieve_bridge.home.mqtt import Broker, Login
from voxsieve_bridge.home.proxy import Address, Proxy

if TYPE_CHECKING:
    from voxsieve_bridge.handlers import Inputs

_TICK_S = 0.1
_REOPEN_S = 1.0


@contextmanager
def household(
    gallery: Gallery, login: Login | None, device: Device, options: dict[str, Any], log: Callable[[str], None]
) -> Iterator[Household]:
    """Warm up, and keep a connection to the broker if there is one."""
    gallery.warm(**options)
    if not len(gallery):
        log("warning: nobody is enrolled yet, so every voice is unknown")
    with ExitStack() as stack:
        broker, learner = Broker(login, device, log) if login else None, None
        if broker and device.allow_changes:
            learner = stack.enter_context(Learner(gallery, broker.publish_progress, log))
            broker.on_command = learner.command
        if broker:
            stack.enter_context(broker)
        yield Household(gallery, options, broker, learner)


async def serve_wyoming(proxy: Proxy, address: Address) -> None:
    """Until SIGTERM or Ctrl-C."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with closing(await asyncio.start_server(proxy.serve, *address)) as server:
        note(f"ready on {Address(*server.sockets[0].getsockname()[:2])}, before {proxy.asr}")
        systemd.tell_ready()
        await stop.wait()


def serve_microphone(home: Household, inputs: "Inputs", stop: Event, channel: int | None = None) -> None:
    """Announce each utterance until `stop` is set, and wait for a microphone or gallery that goes away."""
    assert home.broker
    systemd.tell_ready()
    fault = None
    while not stop.is_set():
        try:
            with closing(inputs.open()) as microphone:
                # A listener's turns, but not its results: an enrolment needs their audio.
                segmenter = Listener(
                    home.gallery, microphone.rate, microphone.channels, channel=channel
                ).segmenter
                while not stop.is_set():
                    time.sleep(_TICK_S)
                    if len(chunk := microphone.read()) and fault != "":
                        note("ready on the microphone")
                        home.broker.set_available(True)
                        fault = ""
                    for segment in segmenter.feed(chunk):
                        if _announce(home, segment.audio):
                            segmenter.settle(segment.channel)
        except VoxsieveError as error:
            if fault != str(error):
                note(fault := str(error))
                home.broker.set_available(False)
            time.sleep(_REOPEN_S)  # Not stop.wait: a signal handler that sets `stop` needs its lock.


def _announce(home: Household, audio: Audio) -> bool:
    """Says whether `audio` held enough speech to score."""
    try:
        heard = home.identify(audio)
    except VoxsieveError as error:
        note(f"cannot tell who spoke: {error}")
        heard = None
    if heard is None or heard.result.status != "no_speech":
        home.announce(heard)
    return heard is not None and heard.result.status in ("match", "unknown")
