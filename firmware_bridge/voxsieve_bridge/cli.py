"""`voxsieve-bridge`: the service on the board, and the host's commands."""

import argparse
import signal
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from threading import Event
from typing import Any

from voxsieve.commands import console
from voxsieve.commands.listen import emit_utterance
from voxsieve.errors import AudioError, OptionError
from voxsieve.results import Result
from voxsieve_bridge.client import Client
from voxsieve_bridge.port import Port
from voxsieve_bridge.protocol import CODECS, DEFAULT_BAUD, DEFAULT_CODEC, DEFAULT_TIMEOUT_S

HostCommand = Callable[[Client, argparse.Namespace], int]


def main(argv: Sequence[str] | None = None) -> int:
    return console.run(_parser(), argv)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="voxsieve-bridge", description="Speaker identification over a serial line."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = _add(commands, "serve", "on the board: answer requests")
    serve.add_argument(
        "--allow-changes", action="store_true", help="let whoever reaches the port enrol and remove"
    )
    serve.add_argument("--device", help="the microphone's number, or words from its name")
    console.add_gallery_option(serve)
    console.add_query_options(serve)
    serve.set_defaults(run=_serve)

    _add_audio(_add_host(commands, "identify", "name the speaker of each clip", _identify), "*")
    verify = _add_host(commands, "verify", "check that a clip is by one speaker", _verify)
    verify.add_argument("name", metavar="NAME")
    _add_audio(verify, "?")
    enroll = _add_host(commands, "enroll", "add a speaker, or add to one", _enroll)
    enroll.add_argument("name", metavar="NAME")
    enroll.add_argument("--replace", action="store_true", help="start the speaker over")
    _add_audio(enroll, "*")
    _add_host(commands, "remove", "remove a speaker", _remove).add_argument("name", metavar="NAME")
    _add_host(commands, "list", "list the speakers", _list)
    _add_host(commands, "info", "describe the board", _info)
    _add_host(commands, "listen", "name each speaker that the board's microphone hears", _listen)
    return parser


def _add(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--port", required=True, help="such as /dev/serial0, /dev/ttyUSB0 or COM3")
    parser.add_argument("--baud", type=int, default=DEFAULT_BAUD, metavar="N", help="default: %(default)s")
    return parser


def _add_host(commands: Any, name: str, summary: str, command: HostCommand) -> argparse.ArgumentParser:
    def run(args: argparse.Namespace) -> int:
        with (
            console.progress_line() as args.progress,
            Client(
                args.port,
                baud=args.baud,
                codec=args.codec,
                timeout_s=args.timeout,
                progress=lambda line: args.progress.set_description_str(console.printable(line)),
            ) as client,
        ):
            return command(client, args)

    parser = _add(commands, name, summary)
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT_S,
        metavar="SECONDS",
        help="how long the board may stay silent (default: %(default)g)",
    )
    console.add_json_option(parser)
    parser.set_defaults(run=run, codec=DEFAULT_CODEC)
    return parser


def _add_audio(parser: argparse.ArgumentParser, count: str) -> None:
    parser.add_argument("audio", nargs=count, metavar="AUDIO", help="a recording, or - for standard input")
    parser.add_argument("--mic", action="store_true", help="record from the board's microphone instead")
    parser.add_argument("--codec", choices=CODECS, default=DEFAULT_CODEC, help="default: %(default)s")


def _audio(args: argparse.Namespace) -> Any:
    """The AUDIO argument, or None for the microphone."""
    if bool(args.audio) == args.mic:
        raise OptionError("give either AUDIO or --mic")
    return args.audio or None


def _serve(args: argparse.Namespace) -> int:
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    from voxsieve.gallery.gallery import Gallery
    from voxsieve_bridge.server import TICK_S, serve

    with (
        closing(Port(args.port, args.baud, tick_s=TICK_S)) as port,
        Gallery(console.gallery_path(args), create=args.allow_changes) as gallery,
    ):
        options = console.query_options(args)
        serve(gallery, port, stop, device=args.device, allow_changes=args.allow_changes, **options)
    return console.DONE


def _identify(client: Client, args: argparse.Namespace) -> int:
    status = console.DONE
    for clip in _audio(args) or [None]:
        try:
            status = max(status, _report(args, client.identify(clip), clip))
        except AudioError as error:  # Name a bad file, and go on to the next.
            args.progress.clear()
            console.note(f"voxsieve-bridge: {error}")
            status = console.ERROR
    return status


def _verify(client: Client, args: argparse.Namespace) -> int:
    return _report(args, client.verify(args.name, _audio(args)), args.audio)


def _report(args: argparse.Namespace, result: Result, clip: str | None) -> int:
    args.progress.clear()
    console.emit_result(args, result, clip or "microphone", audio=clip)
    return console.DONE if result else console.NO_MATCH


def _enroll(client: Client, args: argparse.Namespace) -> int:
    enrolment = client.enroll(args.name, _audio(args), replace=args.replace)
    args.progress.clear()
    console.emit_enrolment(args, enrolment)
    return console.DONE


def _remove(client: Client, args: argparse.Namespace) -> int:
    client.remove(args.name)
    console.emit(args, {"removed": args.name}, f"removed {args.name}")
    return console.DONE


def _list(client: Client, args: argparse.Namespace) -> int:
    for name in client.names():
        console.emit(args, {"name": name}, name)
    return console.DONE


def _info(client: Client, args: argparse.Namespace) -> int:
    info = client.info()
    console.emit(
        args,
        asdict(info),
        f"voxsieve: {info.version}",
        f"speakers: {info.speakers}",
        f"changes: {'allowed' if info.allow_changes else 'refused'}",
        f"microphone: {'yes' if info.microphone else 'no'}",
    )
    return console.DONE


def _listen(client: Client, args: argparse.Namespace) -> int:
    with closing(client.listen()) as utterances:
        for utterance in utterances:
            emit_utterance(args, utterance)
    return console.DONE
