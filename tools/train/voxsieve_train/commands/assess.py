"""`enroll` and `evaluate`, and through `sweep` the papers' experiments."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxsieve.commands import add_command, add_keeping_options, add_large_model_option, console
from voxsieve.errors import OptionError
from voxsieve_train.commands import sweep
from voxsieve_train.commands.shared import (
    add_corpora,
    add_run_options,
    corpora,
    counts,
    described,
    emit_tables,
)

if TYPE_CHECKING:
    from voxsieve.gallery.large_model import LargeModel
    from voxsieve.model.model import Model
    from voxsieve.options import QueryOptions
    from voxsieve_train.corpus import Recording
    from voxsieve_train.evaluation.verification import Verification

_MODEL_HELP = "a model's name or file (default: default)"


def add_parsers(commands: Any) -> None:
    parser = add_command(
        commands, "enroll", _enroll, "enrol a corpus into STEM.npz and STEM.bits", gallery=False
    )
    parser.add_argument("corpus", nargs="+", type=Path, metavar="CORPUS")
    parser.add_argument("--out", required=True, metavar="STEM", help="for `voxsieve import STEM.npz`")
    parser.add_argument("--model", default="default", help=_MODEL_HELP)
    add_keeping_options(parser)
    add_run_options(parser)

    parser = add_command(commands, "evaluate", _evaluate, "measure how well a model works", gallery=False)
    add_corpora(parser)
    parser.add_argument("--model", default="default", help=_MODEL_HELP)
    add_large_model_option(parser)
    protocol = parser.add_mutually_exclusive_group()
    protocol.add_argument(
        "--households", type=counts, default=(1, 5, 20), metavar="N,N", help="sizes (default: 1,5,20)"
    )
    protocol.add_argument(
        "--trials", type=Path, metavar="FILE", help="score only the lines '1 A B', 'A B target' or 'A B'"
    )
    parser.add_argument("--report", type=Path, metavar="DIR", help="write report.html and scores.csv here")
    add_run_options(parser)
    console.add_query_options(parser)
    sweep.add_parsers(commands)


def _enroll(args: argparse.Namespace) -> int:
    from voxsieve import model_file
    from voxsieve.gallery.additions import Enroller
    from voxsieve.storage import export
    from voxsieve_train import bulk
    from voxsieve_train.corpus import read_corpora

    content = model_file.content_of(args.model)
    large = _large(args)
    enroller = Enroller(model_file.from_bytes(content, args.model), args.keep_audio, large)
    speakers = bulk.enrol_with(enroller, read_corpora(args.corpus), args.jobs, check=True)
    count = export.write(
        args.out,
        content,
        speakers,
        audio=args.keep_audio,
        large=large.fields() if large else None,
        replace=args.force,
    )
    files = [str(path) for path in export.paths(args.out)]
    console.emit(
        args, {"speakers": count, "files": files}, f"enrolled {count} speakers in {' and '.join(files)}"
    )
    return console.DONE


def _large(args: argparse.Namespace) -> "LargeModel | None":
    from voxsieve.gallery.large_model import LargeModel

    return LargeModel.of_file(args.large_model) if args.large_model else None


def _evaluate(args: argparse.Namespace) -> int:
    from voxsieve import model_file
    from voxsieve.options import QueryOptions
    from voxsieve_train.evaluation import bench

    model, options = model_file.load(args.model), QueryOptions(**console.query_options(args))
    if args.trials and options.shortlist:
        raise OptionError("a trial list names whom to score, so --shortlist does not apply")
    bench.check(model, options)
    (_verify if args.trials else _identify)(
        args, model, options, *corpora(args, for_trials=bool(args.trials))
    )
    return console.DONE


def _identify(
    args: argparse.Namespace,
    model: "Model",
    options: "QueryOptions",
    enroll: Sequence["Recording"],
    probes: Sequence["Recording"],
) -> None:
    from voxsieve_train import bulk
    from voxsieve_train.evaluation import display
    from voxsieve_train.evaluation.identification import evaluate
    from voxsieve_train.evaluation.scores import require_size
    from voxsieve_train.report.output import SCORES, Report

    require_size(len(probes), len({recording.speaker for recording in enroll}))
    report = args.report and Report(args.report, [SCORES], args.force)
    speakers = bulk.enrol(model, enroll, args.jobs, large := _large(args))
    evaluation = evaluate(
        model, speakers, probes, options=options, households=args.households, jobs=args.jobs, large=large
    )
    tables = display.identification_tables(evaluation)
    emit_tables(args, evaluation.figures(), tables)
    if report:
        sections = [*tables, *display.identification_details(evaluation)]
        report.write(
            "voxsieve: identification",
            _inputs(args),
            sections,
            display.identification_rows(evaluation.scores),
        )


def _verify(
    args: argparse.Namespace,
    model: "Model",
    options: "QueryOptions",
    enroll: Sequence["Recording"],
    probes: Sequence["Recording"],
) -> None:
    from voxsieve_train.evaluation import display, trial_list
    from voxsieve_train.evaluation.verification import verify
    from voxsieve_train.report.output import SCORES, Report

    listed = trial_list.read(args.trials, enroll, probes)
    report = args.report and Report(args.report, [SCORES], args.force)
    verification = verify(model, listed, options, args.jobs, _large(args))
    tables = display.verification_tables(verification)
    if listed.labelled:
        emit_tables(args, verification.figures(), tables)
    else:
        _emit_scores(args, verification)
    if report:
        sections = [*tables, *display.verification_details(verification)]
        report.write(
            "voxsieve: verification", _inputs(args), sections, display.verification_rows(verification)
        )


def _emit_scores(args: argparse.Namespace, verification: "Verification") -> None:
    """As Kaldi's score files. JSON has no -inf, so there a probe without speech scores null."""
    scores, accepted = verification.scores.tolist(), verification.accepted.tolist()
    for trial, score, passed in zip(verification.trials, scores, accepted, strict=True):
        record = {"enroll": trial.claimed, "probe": trial.written, "accepted": passed}
        record["score"] = score if math.isfinite(score) else None
        console.emit(args, record, f"{trial.claimed} {trial.written} {score:.6f}")


def _inputs(args: argparse.Namespace) -> dict[str, str]:
    return described(args, "enroll", "probe", "trials", "model", "large_model", *console.query_options(args))
