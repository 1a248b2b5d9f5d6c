"""What the three commands share: common options, printing and exit statuses."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from voxsieve.errors import AudioError, VoxsieveError
from voxsieve.results import Enrolment, Result

if TYPE_CHECKING:
    from tqdm import tqdm

DONE, NO_MATCH, ERROR, INTERRUPTED = 0, 1, 2, 130
_QUERY_OPTIONS = (
    "shortlist",
    "decimate",
    "order",
    "budget_ms",
    "budget_gaussian_frames",
    "stranger_rate",
    "members_only",
)


def run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Parse, call the subcommand's `run(args)`, and turn a user's mistake into one line and a status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A name prints even where the encoding lacks its letters.
            stream.reconfigure(errors="backslashreplace")
    args = parse(parser, argv)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("default", category=UserWarning, module="voxsieve")
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            return int(args.run(args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails too.
        return ERROR
    except (VoxsieveError, OSError) as error:
        note(f"{parser.prog}: {error}")
        return ERROR
    except MemoryError:
        note(f"{parser.prog}: out of memory; close other programs, or give shorter recordings")
        return ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:  # A bug. Python's own status would be 1, which means "no match".
        sys.excepthook(type(error), error, error.__traceback__)
        return ERROR


def parse(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> argparse.Namespace:
    """As `parse_args`, but options may stand anywhere: before the subcommand, and between its arguments."""
    words = list(sys.argv[1:] if argv is None else argv)
    while commands := _subcommands(parser):
        actions = (action for command in commands.values() for action in command._actions)
        valued = {option for action in actions if action.nargs != 0 for option in action.option_strings}
        free = (at for at, word in enumerate(words) if word[:1] != "-" and ["", *words][at] not in valued)
        at = next(free, None)
        if at is None or words[at] not in commands or {"-h", "--help", "--version"} & {*words[:at]}:
            return parser.parse_args(words)
        parser = commands[words.pop(at)]
    args, rest = parser.parse_known_args(words)  # First, since the intermixed parser loses a leading `--`.
    return parser.parse_intermixed_args(words) if rest else args


def _subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    return next((a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction)), {})


def printable(text: str) -> str:
    """Escape whatever a terminal would act on, or could not encode."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in text)


def note(text: str) -> None:
    """Print one line on standard error, in one write, so that no other thread's line cuts into it."""
    print(printable(text) + "\n", end="", file=sys.stderr, flush=True)


def progress_line() -> "tqdm[NoReturn]":
    """A line that `set_description_str` redraws on standard error, if that is a terminal."""
    from tqdm import tqdm

    return tqdm(bar_format="{desc}", leave=False, disable=None)


def progress_bar(label: str, unit: str, total: int | None = None) -> "tqdm[NoReturn]":
    """A bar on standard error, if that is a terminal and the work takes a while."""
    from tqdm import tqdm

    return tqdm(desc=printable(label), unit=f" {unit}", total=total, leave=False, delay=0.5, disable=None)


def for_each(named: Sequence[str], work: Callable[[str], int], progress: bool = False) -> int:
    """Work on each recording, also those in folders. Go on after a bad one, and return the worst status."""
    from voxsieve.audio.sources import unfolded

    paths: list[str] = []
    statuses = []

    @contextmanager
    def going_on() -> Iterator[None]:
        try:
            yield
        except AudioError as error:
            note(f"voxsieve: {error}")
            statuses.append(ERROR)

    for source in named:
        with going_on():
            paths += map(str, unfolded(source))
    with progress_bar("", "recordings", len(paths)) if progress else nullcontext() as bar:
        for path in paths:
            with going_on():
                statuses.append(work(path))
            if bar is not None:
                bar.update()
    return max(statuses)


def emit(args: argparse.Namespace, record: dict[str, Any], *lines: str) -> None:
    """Print `record` under `--json`, and otherwise `lines`."""
    print(json.dumps(record) if args.json else "\n".join(map(printable, lines)), flush=True)


def emit_result(args: argparse.Namespace, result: Result, label: str, **extra: Any) -> None:
    """Print a query's result after `label`. `extra` goes into the JSON object."""
    if result:
        text = f"{result.name} (confidence {result.candidates[0].confidence:.2f})"
    else:
        text = (f"unknown ({result.reason})" if result.reason else result.status).replace("_", " ")
    emit(args, extra | asdict(result), f"{label}: {text}")


def emit_enrolment(args: argparse.Namespace, enrolment: Enrolment) -> None:
    """Print what an enrolment stored, and its warnings on standard error."""
    advice = "more would help" if enrolment.more_would_help else "that is enough"
    line = f"enrolled {enrolment.name}: {enrolment.speech_s:.1f} s of speech in all; {advice}"
    emit(args, asdict(enrolment), line)
    for warning in enrolment.warnings:
        note(f"warning: {warning}")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def add_channel_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channel", type=int, metavar="N", help="counted from 0 (default: the first with clear speech)"
    )


def add_gallery_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gallery",
        type=Path,
        metavar="FILE",
        help="the gallery (default: $VOXSIEVE_GALLERY, then gallery.vox in your data folder)",
    )


def chosen_gallery(args: argparse.Namespace) -> Path | str | None:
    return args.gallery or os.environ.get("VOXSIEVE_GALLERY")


def gallery_path(args: argparse.Namespace) -> Path:
    """The gallery that `--gallery`, the environment or the platform names."""
    if chosen := chosen_gallery(args):
        return Path(chosen)
    from platformdirs import user_data_path

    return user_data_path("voxsieve", appauthor=False) / "gallery.vox"


def add_query_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("query options")
    group.add_argument(
        "--stranger-rate",
        type=float,
        metavar="SHARE",
        help="share of strangers that may be given a name (default: 0.01)",
    )
    group.add_argument(
        "--members-only",
        action="store_true",
        default=None,
        help="no stranger is expected: name the best member, unless two are too close to call",
    )
    group.add_argument(
        "--no-large-model", action="store_true", help="answer without the gallery's large model"
    )
    group.add_argument("--budget-ms", type=float, metavar="MS", help="most CPU time for one query")
    group.add_argument(
        "--budget-gaussian-frames", type=int, metavar="N", help="a repeatable budget: Gaussians times frames"
    )
    group.add_argument("--shortlist", type=int, metavar="N", help="speakers to rescore (default: 15)")
    group.add_argument(
        "--decimate",
        metavar="HOW",
        help="none, fixed:N, variable:THRESHOLD or adaptive:FRAMES (default: about half the frames)",
    )
    group.add_argument("--order", type=int, metavar="N", help="rescore with the model merged to N Gaussians")


def query_options(args: argparse.Namespace) -> dict[str, Any]:
    """The query options that were given, as keywords for `Gallery.identify` and `Gallery.verify`."""
    given = {name: value for name in _QUERY_OPTIONS if (value := getattr(args, name)) is not None}
    return given | ({"large_model": False} if args.no_large_model else {})
