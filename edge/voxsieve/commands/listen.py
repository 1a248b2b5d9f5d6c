"""`voxsieve listen`: one result for each utterance from a microphone, a pipe or a recording."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from voxsieve.commands import add_command, console, open_gallery
from voxsieve.errors import AudioError, OptionError
from voxsieve.live.utterance import DEFAULT_PAUSE_S, Utterance

if TYPE_CHECKING:
    from voxsieve.gallery.gallery import Gallery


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
    from voxsieve.audio.decode import read
    from voxsieve.audio.samples import RATE
    from voxsieve.live.listener import Listener
    from voxsieve.live.pipe import Pipe
    from voxsieve.live.segmenter import check_stream
    from voxsieve.microphone import Microphone

    options = console.query_options(args)
    check_stream(
        RATE if args.rate is None else args.rate, 1 if args.channels is None else args.channels, args.pause
    )
    gallery.warm(**options)
    if not len(gallery):
        console.note("warning: nobody is enrolled yet, so every voice is unknown")
    if args.audio not in (None, "-"):
        audio = read(args.audio)
        listener = Listener(gallery, audio.rate, audio.by_time.shape[1], pause_s=args.pause, **options)
        yield from listener.listen([audio.by_time])
        return
    with ExitStack() as stack:
        source: Pipe | Microphone
        if args.audio == "-":
            source = Pipe(sys.stdin.buffer, args.rate, args.channels)
        else:
            source = stack.enter_context(Microphone(args.device, args.rate, args.channels))
        listener = Listener(gallery, source.rate, source.channels, pause_s=args.pause, **options)
        if source.rate < RATE:
            console.note(
                f"warning: audio at {source.rate:g} Hz costs accuracy; give arecord -f S16_LE -r {RATE}"
            )
        console.note(f"listening to {source.name} at {source.rate:g} Hz")
        while len(chunk := source.read(listener.segmenter.wanted)):
            yield from listener.feed(chunk)
        yield from listener.flush()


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
