"""`voxsieve-bridge`: the services on the board, and the commands of a serial host."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

from voxsieve.commands import AUDIO_HELP, console
from voxsieve.commands.listen import emit_utterance
from voxsieve.errors import AudioError, OptionError
from voxsieve.results import Result
from voxsieve_bridge import systemd
from voxsieve_bridge.client import Client
from voxsieve_bridge.home import commands as home
from voxsieve_bridge.port import Port
from voxsieve_bridge.protocol import CODECS, DEFAULT_BAUD, DEFAULT_CODEC, DEFAULT_TIMEOUT_S

HostCommand = Callable[[Client, argparse.Namespace], int]


def main(argv: Sequence[str] | None = None) -> int:
    return console.run(_parser(), argv)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="voxsieve-bridge",
        description="Speaker identification over a serial line, and for Home Assistant.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = _add(commands, "serve", "on the board: answer requests over a serial line")
    serve.add_argument(
        "--allow-changes", action="store_true", help="let whoever reaches the port change the speakers"
    )
    serve.add_argument("--device", help="the microphone's number, or words from its name")
    console.add_channel_option(serve)
    console.add_gallery_option(serve)
    console.add_query_options(serve)
    serve.set_defaults(run=_serve)

    identify = _add_host(commands, "identify", "name the speaker of each clip", _identify)
    verify = _add_host(commands, "verify", "check which clips are by one speaker", _verify)
    enroll = _add_host(commands, "enroll", "add a speaker, or add to one", _enroll)
    confirm = _add_host(
        commands, "confirm", "say who spoke in the board's last query, so that it learns", _confirm
    )
    undo = _add_host(commands, "undo", "take back a speaker's last enrolment or confirmation", _undo)
    rename = _add_host(commands, "rename", "give a speaker another name", _rename)
    remove = _add_host(commands, "remove", "remove a speaker", _remove)
    _add_host(commands, "list", "list the speakers", _list)
    _add_host(commands, "info", "describe the board", _info)
    listen = _add_host(commands, "listen", "name each speaker that the board's microphone hears", _listen)
    for command in (verify, enroll, confirm, undo, remove):
        command.add_argument("name", metavar="NAME")
    for command in (identify, verify, enroll):
        _add_audio(command)
    for command in (identify, verify, listen):
        command.add_argument("--members-only", action="store_true", help="no stranger is expected")
    enroll.add_argument("--replace", action="store_true", help="start the speaker over")
    enroll.add_argument("--force", action="store_true", help="store speech that seems to be another person's")
    rename.add_argument("old", metavar="OLD")
    rename.add_argument("new", metavar="NEW")
    home.add_parsers(commands)
    return parser


def _add(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--port", required=True, help="such as /dev/ttyAMA0, /dev/ttyUSB0 or COM3")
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
        help="how long the board may stay silent, unplugged or busy (default: %(default)g)",
    )
    console.add_json_option(parser)
    parser.set_defaults(run=run, codec=DEFAULT_CODEC)
    return parser


def _add_audio(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="*", metavar="AUDIO", help=AUDIO_HELP)
    console.add_channel_option(parser)
    parser.add_argument("--mic", action="store_true", help="record from the board's microphone instead")
    parser.add_argument("--codec", choices=CODECS, default=DEFAULT_CODEC, help="default: %(default)s")


def _audio(args: argparse.Namespace) -> Any:
    """The AUDIO argument, or None for the microphone."""
    if bool(args.audio) == args.mic:
        raise OptionError("give either AUDIO or --mic")
    return args.audio or None


def _serve(args: argparse.Namespace) -> int:
    stop = systemd.stop_on_signal()
    from voxsieve.gallery.gallery import Gallery
    from voxsieve_bridge.server import TICK_S, serve

    with (
        closing(Port(args.port, args.baud, tick_s=TICK_S)) as port,
        Gallery(console.gallery_path(args), create=args.allow_changes) as gallery,
    ):
        options = console.query_options(args)
        serve(
            gallery,
            port,
            stop,
            device=args.device,
            channel=args.channel,
            allow_changes=args.allow_changes,
            **options,
        )
    return console.DONE


def _identify(client: Client, args: argparse.Namespace) -> int:
    return _ask_of_each(args, client.identify)


def _verify(client: Client, args: argparse.Namespace) -> int:
    return _ask_of_each(args, partial(client.verify, args.name))


def _ask_of_each(args: argparse.Namespace, ask: Callable[..., Result]) -> int:
    status = console.DONE
    for clip in _clips(args):
        try:
            result = ask(clip, members_only=args.members_only, channel=args.channel)
        except AudioError as error:  # Name a bad file, and go on to the next.
            args.progress.clear()
            console.note(f"voxsieve-bridge: {error}")
            status = console.ERROR
        else:
            args.progress.clear()
            console.emit_result(args, result, clip or "microphone", audio=clip)
            status = max(status, console.DONE if result else console.NO_MATCH)
    return status


def _clips(args: argparse.Namespace) -> Sequence[str | None]:
    if _audio(args) is None:
        return [None]
    from voxsieve.audio.sources import unfolded

    return [str(path) for named in args.audio for path in unfolded(named)]


def _enroll(client: Client, args: argparse.Namespace) -> int:
    enrolment = client.enroll(
        args.name, _audio(args), replace=args.replace, force=args.force, channel=args.channel
    )
    args.progress.clear()
    console.emit_enrolment(args, enrolment)
    return console.DONE


def _remove(client: Client, args: argparse.Namespace) -> int:
    client.remove(args.name)
    console.emit(args, {"removed": args.name}, f"removed {args.name}")
    return console.DONE


def _confirm(client: Client, args: argparse.Namespace) -> int:
    client.confirm(None, args.name)
    console.emit(args, {"confirmed": args.name}, f"learnt that {args.name} spoke in the last query")
    return console.DONE


def _undo(client: Client, args: argparse.Namespace) -> int:
    client.undo(args.name)
    console.emit(args, {"undone": args.name}, f"took back the last addition to {args.name}")
    return console.DONE


def _rename(client: Client, args: argparse.Namespace) -> int:
    client.rename(args.old, args.new)
    console.emit(args, {"renamed": args.old, "name": args.new}, f"renamed {args.old} to {args.new}")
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
        f"model: {info.model_id or 'not told'}",
        f"digest: {info.digest or 'not told'}",
        f"changes: {'allowed' if info.allow_changes else 'refused'}",
        f"microphone: {'yes' if info.microphone else 'no'}",
    )
    return console.DONE


def _listen(client: Client, args: argparse.Namespace) -> int:
    with closing(client.listen(members_only=args.members_only)) as utterances:
        for utterance in utterances:
            emit_utterance(args, utterance)
    return console.DONE
