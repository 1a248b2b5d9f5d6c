"""`identify`, `verify` and `calibrate`."""

import argparse
from dataclasses import asdict
from typing import Any

from voxsieve.commands import AUDIO_HELP, add_command, console, open_gallery
from voxsieve.errors import AudioError, OptionError


def add_parsers(commands: Any) -> None:
    parser = add_command(commands, "identify", _identify, "name the speaker of each recording")
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help=AUDIO_HELP)
    parser.add_argument("--top", type=int, default=5, metavar="N", help="candidates in --json (default: 5)")
    console.add_query_options(parser)

    parser = add_command(commands, "verify", _verify, "check that a recording is of the named speaker")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("audio", metavar="AUDIO", help=AUDIO_HELP)
    console.add_query_options(parser)

    summary = "fit the threshold to this site, from recordings of people who are not enrolled"
    parser = add_command(commands, "calibrate", _calibrate, summary)
    parser.add_argument("audio", nargs="*", metavar="STRANGERS", help="recordings, or folders of them")
    parser.add_argument("--reset", action="store_true", help="go back to the model's own threshold")


def _identify(args: argparse.Namespace) -> int:
    status = console.DONE
    with open_gallery(args) as gallery:
        for path in args.audio:
            try:
                result = gallery.identify(path, top=args.top, **console.query_options(args))
            except AudioError as error:
                console.note(f"voxsieve: {error}")
                status = console.ERROR
            else:
                console.emit_result(args, result, path, audio=path)
                status = max(status, console.DONE if result else console.NO_MATCH)
    return status


def _verify(args: argparse.Namespace) -> int:
    with open_gallery(args) as gallery:
        result = gallery.verify(args.name, args.audio, **console.query_options(args))
    console.emit_result(args, result, args.audio, audio=args.audio)
    return console.DONE if result else console.NO_MATCH


def _calibrate(args: argparse.Namespace) -> int:
    from pathlib import Path

    from voxsieve.audio.sources import recordings_in

    if bool(args.audio) == args.reset:
        raise OptionError("give either recordings of strangers or --reset")
    with open_gallery(args) as gallery:
        if args.reset:
            gallery.reset_calibration()
            console.emit(args, {"offset": 0.0}, "the model's own threshold holds again")
            return console.DONE
        groups = (recordings_in(Path(path)) if Path(path).is_dir() else [path] for path in args.audio)
        report = gallery.calibrate([path for group in groups for path in group])
    console.emit(
        args,
        asdict(report),
        f"calibrated on {report.clips} clips; the threshold is {report.offset:+.2f} from the model's",
        f"strangers expected to get a name: {report.strangers_after:.1%} (was {report.strangers_before:.1%})",
        f"members expected to be named:     {report.members_after:.0%} (was {report.members_before:.0%})",
    )
    return console.DONE
