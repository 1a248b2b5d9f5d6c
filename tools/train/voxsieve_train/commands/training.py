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
        parser.set_defaults(run=_run, command=name, population=[], model=None)
        parser.add_argument("corpus", type=Path, metavar="CORPUS", nargs="*" if name == "calibrate" else "+")
        parser.add_argument("--out", type=Path, required=True, metavar="MODEL.npz")
        if name in ("ubm", "model"):
            _add_gmm_options(parser.add_argument_group("background model"))
        else:
            parser.add_argument(
                "--model", default="default", help="the model to start from: a name or a file"
            )
        if name == "model":
            parser.add_argument("--model", help="go on training this model's embedder: a name or a file")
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


def _weight(text: str) -> tuple[str, int]:
    prefix, _, times = text.rpartition("=")
    return prefix, count(times, most=1000)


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
    add(
        "--population",
        type=Path,
        action="append",
        default=[],
        metavar="CORPUS",
        help="estimate the population mean on this corpus",
    )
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
        default=[],
        type=Path,
        metavar=("ENROLL", "PROBE"),
        help="fit the decision on these two corpora; may be repeated (default: speakers held out of CORPUS)",
    )
    add(
        "--calibrate-on",
        action="append",
        default=[],
        metavar="PREFIX",
        help="also fit it on the speakers of CORPUS, or else --voices, whose names start so; may be repeated",
    )
    add("--rooms", type=Path, metavar="DIR", help="measured room responses, beside the synthetic ones")
    add("--noise", type=Path, metavar="DIR", help="noise recordings, beside the synthetic ones")
    add("--music", type=Path, metavar="DIR", help="music without singing, in place of synthetic tunes")
    add(
        "--voices",
        type=Path,
        action="append",
        default=[],
        metavar="CORPUS",
        help="other people, for babble and television (default: the training speakers)",
    )
    add(
        "--weight",
        type=_weight,
        action="append",
        default=[],
        metavar="PREFIX=N",
        help="draw the speakers whose names start so N times as often; may be repeated",
    )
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
    from voxsieve_train.calibration.trials import SpeakerSet
    from voxsieve_train.corpus import Recording, read_corpus
    from voxsieve_train.neural.layout import BANDS
    from voxsieve_train.store import Voice, decode

    # Whatever can be refused is looked at before the long work starts.
    if args.command in ("model", "embedder"):
        build.require_torch()
    start = model_file.load(args.model) if args.model else None
    preset = (
        Preset(start.front, start.match)
        if start and args.command in ("embedder", "calibrate")
        else _preset(args)
    )
    recordings, population, others = (
        [one for path in paths for one in read_corpus(path)]
        for paths in (args.corpus, args.population, args.voices)
    )
    augmenter = Augmenter(args.rooms, args.noise, args.music, args.ambience, args.seed)
    sets = [build.read_set(enroll, probe, args.jobs) for enroll, probe in args.calibration]

    def decoded(some: list[Recording]) -> list[Voice]:
        return decode(sorted(some, key=lambda one: one.speaker), work, args.jobs) if some else []

    voices, unseen = decoded(recordings), True
    if args.command == "calibrate" and voices:
        sets.append(SpeakerSet.of("corpus", build.usable(voices)))
    elif not sets:
        voices, held_out = build.split(voices, args.seed)
        sets, unseen = [SpeakerSet.of("held out", held_out)], held_out[0] not in voices
    augmenter.voices = decoded(others) or (voices if unseen and args.command != "calibrate" else ())
    sets += [build.site(voices or augmenter.voices, prefix) for prefix in args.calibrate_on]

    voices, embedder = list(build.weighted(voices, args.weight)), start.embedder if start else None
    if args.command in ("model", "embedder"):
        preset = replace(preset, front=replace(preset.front, embedder_bands=BANDS))
        steps = args.steps or (_FINE_TUNING_STEPS if embedder else _STEPS)
        rate = args.learning_rate or (_FINE_TUNING_RATE if embedder else 1)
        embedder = build.trained_embedder(
            preset.front, embedder, voices, augmenter, steps, rate, work, args.seed, args.jobs
        )
    if start and args.command != "model":
        model = replace(start, front=preset.front, embedder=embedder)
    else:
        sizes = args.components, args.iterations, args.frames, args.speaker_cap
        simulated = augmenter if preset.match.simulated_copies else None
        recipe = Recipe(
            preset, *sizes, augmenter=simulated, seed=args.seed, jobs=args.jobs, embedder=embedder
        )
        model = build.gmm_model(voices, decoded(population) or voices, recipe)
    return build.calibrated(model, sets, augmenter, args.seed, args.jobs, unseen)
