"""`ubm`, `model`, `embedder` and `calibrate`: the commands that write a model."""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxsieve.commands import console
from voxsieve.errors import OptionError, WriteError
from voxsieve.settings import MAX_ORDER, PRESETS, Preset
from voxsieve_train.commands.shared import add_run_options, count

if TYPE_CHECKING:
    from voxsieve.model.model import Model

_STEPS, _FINE_TUNING_STEPS, _FINE_TUNING_RATE = 13000, 300, 0.03


def add_parsers(commands: Any) -> None:
    summaries = {
        "ubm": "train a complete model without an embedder",
        "model": "train a complete model with an embedder (needs PyTorch)",
        "embedder": "fine-tune a model's embedder, or add one to a model that has none (needs PyTorch)",
        "calibrate": "fit a model's decision again, on speakers that it was not trained on",
    }
    for name, summary in summaries.items():
        parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        parser.set_defaults(run=_run, command=name, population=None)
        parser.add_argument("corpus", type=Path, metavar="CORPUS", nargs="?" if name == "calibrate" else None)
        parser.add_argument("--out", type=Path, required=True, metavar="MODEL.npz")
        if name in ("ubm", "model"):
            _add_gmm_options(parser.add_argument_group("background model"))
        else:
            parser.add_argument(
                "--model", default="default", help="the model to start from: a name or a file"
            )
        if name in ("model", "embedder"):
            text = f"of embedder training (default: {_STEPS}, or {_FINE_TUNING_STEPS} to fine-tune)"
            parser.add_argument("--steps", type=count, metavar="N", help=text)
            text = f"as a share of a new network's (default: 1, or {_FINE_TUNING_RATE} to fine-tune)"
            parser.add_argument("--learning-rate", type=_share, metavar="SHARE", help=text)
        _add_shared_options(parser)


def _share(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most 1, not {text}")
    return float(text)


def _add_gmm_options(group: Any) -> None:
    add = group.add_argument
    add(
        "--components",
        type=partial(count, least=16, most=MAX_ORDER),
        default=256,
        metavar="N",
        help="Gaussians (default: 256)",
    )
    add("--preset", choices=PRESETS, default="default", help="ours, the first paper's, or the second's")
    add("--normalisation", choices=("mean", "variance", "warp"), help="default: the preset's")
    add("--relevance", type=float, metavar="R", help="of MAP adaptation (default: the preset's)")
    add("-v", "--reliable-bits", type=int, metavar="V", help="bits in a template's mask; 0 keeps all")
    add("--prescreen", choices=("two-sided", "printed"), help="default: the preset's")
    add("--population", type=Path, metavar="CORPUS", help="estimate the population mean on this corpus")
    add(
        "--speaker-cap",
        type=partial(count, least=1, most=3600),
        default=60,
        metavar="SECONDS",
        help="most speech from one speaker (default: 60)",
    )
    add(
        "--iterations",
        type=partial(count, least=1, most=1000),
        default=20,
        metavar="N",
        help="of EM at the full order (default: 20)",
    )
    add(
        "--frames",
        type=partial(count, least=1000, most=10**8),
        default=500_000,
        metavar="N",
        help="most frames for EM (default: 500000)",
    )


def _add_shared_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--calibration",
        nargs=2,
        action="append",
        type=Path,
        metavar=("ENROLL", "PROBE"),
        help="fit the decision on these two corpora; may be repeated (default: speakers held out of CORPUS)",
    )
    add("--rooms", type=Path, metavar="DIR", help="measured room responses, beside the synthetic ones")
    add("--noise", type=Path, metavar="DIR", help="noise recordings, beside the synthetic ones")
    add("--music", type=Path, metavar="DIR", help="music without singing, in place of synthetic tunes")
    add("--ambience", type=Path, metavar="DIR", help="other backgrounds, which may hold speech")
    add(
        "--work",
        type=Path,
        metavar="DIR",
        help="keep decoded speech and checkpoints here, and resume from them",
    )
    add("--seed", type=partial(count, least=0, most=2**32), default=0, metavar="N")
    add_run_options(parser)
    console.add_json_option(parser)


def _preset(args: argparse.Namespace) -> Preset:
    def given(*names: str) -> dict[str, Any]:
        return {name: getattr(args, name) for name in names if getattr(args, name) is not None}

    preset = PRESETS[args.preset]
    match = replace(preset.match, reliable_bits=preset.match.reliable_bits * args.components // 256)
    match = replace(match, **given("relevance", "reliable_bits", "prescreen"))
    return Preset(replace(preset.front, **given("normalisation")), match)


def _run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from voxsieve import model_file
    from voxsieve.storage.atomic import refuse_existing

    if not args.force:
        refuse_existing(args.out)
    if args.out.is_dir() or not args.out.parent.is_dir():
        raise WriteError(f"cannot write {args.out}: it is a folder, or its folder does not exist")
    if not (args.corpus or args.calibration):
        raise OptionError("give a CORPUS or --calibration")
    if args.work:
        args.work.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Beside the output, since the temporary folder of many systems lies in memory.
    with (
        tempfile.TemporaryDirectory(prefix=".voxsieve-", dir=args.work or args.out.parent) as scratch,
        threadpool_limits(1, "blas"),
    ):  # The work is spread over jobs instead.
        model = _train(args, args.work or Path(scratch))
    model_file.save(model, args.out)
    size = args.out.stat().st_size
    line = f"wrote {args.out}: {model.gmm.order} Gaussians, {size} bytes"
    console.emit(args, {"model": str(args.out), "order": model.gmm.order, "bytes": size}, line)
    return console.DONE


def _train(args: argparse.Namespace, work: Path) -> "Model":
    from voxsieve import model_file
    from voxsieve_train import build
    from voxsieve_train.augment.augmenter import Augmenter
    from voxsieve_train.background import Recipe
    from voxsieve_train.corpus import read_corpus
    from voxsieve_train.store import decode
    from voxsieve_train.trials import SpeakerSet

    # Whatever can be refused is looked at before the long work starts.
    if args.command in ("model", "embedder"):
        build.require_torch()
    start = _preset(args) if args.command in ("ubm", "model") else model_file.load(args.model)
    recordings, population = (read_corpus(path) if path else [] for path in (args.corpus, args.population))
    augmenter = Augmenter(args.rooms, args.noise, args.music, args.ambience, args.seed)
    sets = [build.read_set(enroll, probe, args.jobs) for enroll, probe in args.calibration or ()]

    voices, unseen = decode(recordings, work, args.jobs) if recordings else [], True
    if args.command == "calibrate" and voices:
        sets.append(SpeakerSet.of("corpus", build.usable(voices)))
    elif not sets:
        voices, held_out = build.split(voices, args.seed)
        sets, unseen = [SpeakerSet.of("held out", held_out)], held_out[0] not in voices
    augmenter.voices = voices
    if isinstance(start, Preset):
        simulated = augmenter if start.match.simulated_copies else None
        recipe = Recipe(
            start,
            args.components,
            args.iterations,
            args.frames,
            args.speaker_cap,
            augmenter=simulated,
            seed=args.seed,
            jobs=args.jobs,
        )
        start = build.gmm_model(voices, decode(population, work, args.jobs) if population else voices, recipe)
    if args.command in ("model", "embedder"):
        steps = args.steps or (_FINE_TUNING_STEPS if start.embedder else _STEPS)
        rate = args.learning_rate or (_FINE_TUNING_RATE if start.embedder else 1)
        start = build.with_embedder(start, voices, augmenter, steps, rate, work, args.seed, args.jobs)
    return build.calibrated(start, sets, augmenter, args.seed, args.jobs, unseen)
