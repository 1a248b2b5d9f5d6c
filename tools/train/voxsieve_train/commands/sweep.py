"""`sweep two-stage` and `sweep speed-ups`."""

import argparse
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from voxsieve.commands import add_command, console
from voxsieve.errors import OptionError
from voxsieve.settings import MAX_ORDER, PRESETS
from voxsieve_train.commands import shared

_PAPERS = {
    "two-stage": ("bits as a pre-screen: the first paper's Tables 1 to 3 and Figure 3", "64,128,256"),
    "speed-ups": (
        "order and decimation: the second paper's Figures 1 to 6",
        "16,32,64,128,256,512,1024,2048",
    ),
}


def add_parsers(commands: Any) -> None:
    papers = commands.add_parser("sweep", help="repeat a paper's experiments on your corpus").add_subparsers(
        title="papers", metavar="PAPER", required=True
    )
    for paper, (summary, orders) in _PAPERS.items():
        parser = add_command(papers, paper, _sweep, summary, gallery=False)
        parser.set_defaults(paper=paper)
        shared.add_corpus_option(parser, "--train", "other speakers, for the background models")
        shared.add_corpora(parser)
        parser.add_argument(
            "--orders",
            type=shared.counts,
            default=orders,
            metavar="N,N",
            help=f"Gaussians (default: {orders})",
        )
        parser.add_argument(
            "--iterations", type=shared.count, default=10, metavar="N", help="of EM (default: 10)"
        )
        parser.add_argument(
            "--seed",
            type=partial(shared.count, least=0),
            default=0,
            metavar="N",
            help="of training (default: 0)",
        )
        parser.add_argument("--report", type=Path, metavar="DIR", help="write report.html and each plot here")
        parser.add_argument(
            "--work", type=Path, metavar="DIR", help="keep the decoded --train here for later runs"
        )
        shared.add_run_options(parser)


def _sweep(args: argparse.Namespace) -> int:
    from voxsieve_train import store
    from voxsieve_train.background import Recipe
    from voxsieve_train.corpus import read_corpora
    from voxsieve_train.report.output import Report
    from voxsieve_train.report.sections import Plot, Table
    from voxsieve_train.sweeps import speed_ups, two_stage
    from voxsieve_train.sweeps.setting import Setting, require_trials

    if args.orders[-1] > MAX_ORDER:
        raise OptionError(f"an order may be at most {MAX_ORDER}, not {args.orders[-1]}")
    paper = two_stage if args.paper == "two-stage" else speed_ups
    train, (enroll, probes) = read_corpora(args.train), shared.corpora(args)
    require_trials({recording.speaker for recording in enroll}, {recording.speaker for recording in probes})
    report = args.report and Report(args.report, (f"{name}.svg" for name in paper.PLOTS), args.force)
    recipe = Recipe(PRESETS[args.paper], iterations=args.iterations, seed=args.seed, jobs=args.jobs)
    with tempfile.TemporaryDirectory(prefix="voxsieve-") as temporary:
        work = args.work or Path(temporary)
        work.mkdir(0o700, parents=True, exist_ok=True)
        sections = paper.run(
            Setting(store.decode(train, work, args.jobs), enroll, probes, recipe, args.orders)
        )

    tables = [section for section in sections if isinstance(section, Table)]
    plots = [asdict(section) for section in sections if isinstance(section, Plot)]
    shared.emit_tables(args, {"tables": list(map(asdict, tables)), "plots": plots}, tables)
    if report:
        inputs = shared.described(args, "train", "enroll", "probe", "orders", "iterations", "seed")
        report.write(f"voxsieve: the {args.paper} sweep", inputs, sections)
    return console.DONE
