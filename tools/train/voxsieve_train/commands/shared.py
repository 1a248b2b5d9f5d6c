"""The options and the printing that the subcommands have in common."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxsieve import __version__
from voxsieve.commands import console

if TYPE_CHECKING:
    from voxsieve_train.corpus import Recording
    from voxsieve_train.report.sections import Table


def count(text: str, least: int = 1, most: int | None = None) -> int:
    if not (text.strip().isdecimal() and least <= int(text) <= (most or int(text))):
        span = f"from {least} to {most}" if most else f"from {least}"
        raise argparse.ArgumentTypeError(f"expected a whole number {span}, not {text!r}")
    return int(text)


def counts(text: str) -> list[int]:
    """Whole numbers between commas, ascending."""
    return sorted(set(map(count, text.split(","))))


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=count, default=-1, metavar="N", help="threads (default: one a core)")
    parser.add_argument("--force", action="store_true", help="replace files that exist")


def add_corpus_option(parser: argparse.ArgumentParser, option: str, summary: str) -> None:
    parser.add_argument(
        option, required=True, nargs="+", action="extend", type=Path, metavar="CORPUS", help=summary
    )


def add_corpora(parser: argparse.ArgumentParser) -> None:
    add_corpus_option(parser, "--enroll", "the speakers; several corpora make one gallery")
    add_corpus_option(parser, "--probe", "other recordings of them, and of strangers")


def corpora(
    args: argparse.Namespace, *, for_trials: bool = False
) -> tuple[list["Recording"], list["Recording"]]:
    """What `--enroll` and `--probe` name."""
    from voxsieve_train.corpus import read_corpora

    enroll, probes = (read_corpora(side, unlabelled=for_trials) for side in (args.enroll, args.probe))
    if not for_trials:
        places = [{(r.path.resolve(), r.start_s, r.end_s) for r in side} for side in (enroll, probes)]
        if shared := len(places[0] & places[1]):
            console.note(f"warning: {shared} probes are also enrolled, which flatters every figure")
        if {r.speaker for r in enroll}.isdisjoint(r.speaker for r in probes):
            console.note("warning: no probe's speaker is enrolled under that name, so all are strangers")
    return enroll, probes


def described(args: argparse.Namespace, *options: str) -> dict[str, str]:
    """The options that were given, for the head of a report."""
    found = {"voxsieve": __version__}
    for option in options:
        if (value := getattr(args, option)) is not None:
            found[f"--{option.replace('_', '-')}"] = " ".join(
                map(str, value if isinstance(value, list) else [value])
            )
    return found


def emit_tables(args: argparse.Namespace, record: dict[str, Any], tables: Iterable["Table"]) -> None:
    console.emit(args, record, *[line for table in tables for line in ("", *table.lines())][1:])
