"""`voxsieve listen`: one result for each utterance from a microphone, a pipe or a recording."""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from voxsieve.commands import add_command, console, open_gallery
from voxsieve.errors import AudioError, OptionError
from voxsieve.live.utterance import MicrophoneError, Utterance
from voxsieve.turns import DEFAULT_PAUSE_S

if TYPE_CHECKING:
    from voxsieve.gallery.gallery import Gallery
    from voxsieve.live.listener import Listener
    from voxsieve.live.pipe import Pipe
    from voxsieve.microphone import Microphone

_RETRY_S = 1.0


def add_parsers(commands: Any) -> None:
    parser = add_command(commands, "listen", run, "name each speaker that a microphone or a pipe brings")
    parser.add_argument(
        "audio",
        nargs="?",
        metavar="AUDIO",
        help="- for WAV or raw PCM on standard input, or a recording (default: the microphone)",
    )
    parser.add_argument("--device", help="the microphone's number, or words from its name")
    parser.add_argument("--list-devices", action="store_true", help="list the microphones and stop")
    parser.add_argument(
        "--rate", type=int, metavar="HZ", help="of raw PCM (default: 16000) or the microphone"
    )
    parser.add_argument("--channels", type=int, metavar="N", help="of raw PCM (default: 1) or the microphone")
    parser.add_argument(
        "--pause",
        type=float,
        default=DEFAULT_PAUSE_S,
        metavar="SECONDS",
        help="the quiet that ends an utterance (default: %(default)s)",
    )
    console.add_channel_option(parser)
    console.add_query_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.list_devices:
        return _list_devices(args)
    if args.audio is not None and args.device is not None:
        raise OptionError("--device chooses a microphone, so it cannot go with AUDIO")
    if args.audio == "-" and sys.stdin.isatty():
        raise AudioError("standard input is a terminal; pipe audio in, or leave out - to use the microphone")
    with open_gallery(args) as gallery:
        for utterance in _utterances(gallery, args):
            emit_utterance(args, utterance)
    return console.DONE


def emit_utterance(args: argparse.Namespace, utterance: Utterance) -> None:
    start_s, end_s = round(utterance.start_s, 2), round(utterance.end_s, 2)
    console.emit_result(args, utterance.result, f"{start_s:.2f}-{end_s:.2f} s", start_s=start_s, end_s=end_s)


def _utterances(gallery: "Gallery", args: argparse.Namespace) -> Iterator[Utterance]:
    from voxsieve.audio.audio_file import AudioFile
    from voxsieve.audio.samples import RATE
    from voxsieve.live.listener import Listener
    from voxsieve.live.pipe import Pipe
    from voxsieve.microphone import Microphone
    from voxsieve.turns.multichannel import check_stream

    options = console.query_options(args)
    check_stream(
        RATE if args.rate is None else args.rate, 1 if args.channels is None else args.channels, args.pause
    )
    gallery.warm(**options)
    if not len(gallery):
        console.note("warning: nobody is enrolled yet, so every voice is unknown")

    def listener_for(rate: float, channels: int) -> Listener:
        return Listener(gallery, rate, channels, pause_s=args.pause, channel=args.channel, **options)

    if args.audio is None:
        with Microphone(args.device, args.rate, args.channels, channel=args.channel) as microphone:
            listener = listener_for(microphone.rate, microphone.channels)
            _announce(microphone)
            yield from _through_stalls(listener, microphone, args.device)
    elif args.audio == "-":
        pipe = Pipe(sys.stdin.buffer, args.rate, args.channels)
        listener = listener_for(pipe.rate, pipe.channels)
        _announce(pipe)
        yield from listener.listen(_chunks(pipe, listener))
    else:
        with AudioFile(args.audio) as file:
            yield from listener_for(file.rate, file.channels).listen(file.blocks())


def _announce(source: "Pipe | Microphone") -> None:
    from voxsieve.audio.samples import RATE

    if source.rate < RATE:
        console.note(f"warning: audio at {source.rate:g} Hz costs accuracy; give arecord -f S16_LE -r {RATE}")
    console.note(f"listening to {source.name} at {source.rate:g} Hz")


def _chunks(source: "Pipe | Microphone", listener: "Listener") -> Iterator[Any]:
    while len(chunk := source.read(listener.segmenter.wanted)):
        yield chunk


def _through_stalls(
    listener: "Listener", microphone: "Microphone", device: str | None
) -> Iterator[Utterance]:
    """Listen for ever. A microphone that stops is opened again when it is back."""
    while True:
        try:
            with microphone:
                yield from listener.listen(_chunks(microphone, listener))
        except MicrophoneError as error:
            yield from listener.flush()
            console.note(f"warning: {error}; waiting for it")
        microphone = _reopened(microphone, device)
        console.note(f"{microphone.name} is back")


def _reopened(stopped: "Microphone", device: str | None) -> "Microphone":
    from voxsieve.microphone import Microphone, rescan

    while True:
        time.sleep(_RETRY_S)
        with suppress(MicrophoneError), ExitStack() as unless_it_works:
            rescan()
            microphone = unless_it_works.enter_context(Microphone(device, stopped.rate, stopped.channels))
            microphone.read(1)
            unless_it_works.pop_all()
            return microphone


def _list_devices(args: argparse.Namespace) -> int:
    from voxsieve.microphone import devices

    found = devices()
    for device in found:
        mark = ", the default" if device.default else ""
        line = f"{device.number}: {device.name} ({device.channels} channels, {device.rate:g} Hz{mark})"
        console.emit(args, asdict(device), line)
    if not found:
        console.note("there is no input device; `arecord -l` shows what the system sees")
    return console.DONE
