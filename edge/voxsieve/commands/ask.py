"""`identify`, `verify` and `calibrate`."""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from voxsieve.commands import AUDIO_HELP, add_command, console, open_gallery
from voxsieve.errors import OptionError
from voxsieve.results import Result


def add_parsers(commands: Any) -> None:
    parser = add_command(commands, "identify", _identify, "name the speaker of each recording")
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help=AUDIO_HELP)
    parser.add_argument("--top", type=int, default=5, metavar="N", help="candidates in --json (default: 5)")
    console.add_channel_option(parser)
    console.add_query_options(parser)

    parser = add_command(commands, "verify", _verify, "check which recordings are of the named speaker")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help=AUDIO_HELP)
    console.add_channel_option(parser)
    console.add_query_options(parser)

    summary = "fit the threshold to this site, from recordings of people who are not enrolled"
    parser = add_command(commands, "calibrate", _calibrate, summary)
    parser.add_argument("audio", nargs="*", metavar="STRANGERS", help="recordings, or folders of them")
    parser.add_argument("--reset", action="store_true", help="go back to the model's own threshold")
    console.add_channel_option(parser)


def _identify(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        return _ask_of_each(args, partial(gallery.identify, top=args.top))


def _verify(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        return _ask_of_each(args, partial(gallery.verify, args.name))


def _ask_of_each(args: argparse.Namespace, ask: Callable[..., Result]) -> int:
    def answer(path: str) -> int:
        result = ask(path, channel=args.channel, **console.query_options(args))
        console.emit_result(args, result, path, audio=path)
        return console.DONE if result else console.NO_MATCH

    return console.for_each(args.audio, answer)


def _calibrate(args: argparse.Namespace) -> int:
    if bool(args.audio) == args.reset:
        raise OptionError("give either recordings of strangers or --reset")
    with open_gallery(args) as gallery:
        if args.reset:
            gallery.reset_calibration()
            console.emit(args, {"offset": 0.0}, "the model's own threshold holds again")
            return console.DONE
        report = gallery.calibrate(args.audio, channel=args.channel)
    for clip in report.left_out:
        console.note(f"left out: {clip}")
    if report.members_after < report.members_before / 2:
        console.note(
            "warning: these voices score much as members do; if one is a member, run calibrate --reset"
        )
    console.emit(
        args,
        asdict(report),
        f"calibrated on {report.clips} clips; the threshold is {report.offset:+.2f} from the model's",
        f"strangers expected to get a name: {report.strangers_after:.1%} (was {report.strangers_before:.1%})",
        f"members expected to be named:     {report.members_after:.0%} (was {report.members_before:.0%})",
    )
    return console.DONE
