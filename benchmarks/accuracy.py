"""Rank-1, households and strangers on every set, and what each part of the system contributes.

python benchmarks/accuracy.py SPEECH

The shipped calibration has seen these sets. So each figure is also given for a calibration fitted
without that set's speakers (`books`, `home` and `rooms` are left out together).
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import soxr
from threadpoolctl import threadpool_limits

import sets
from voxsieve import Audio, model_file
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE
from voxsieve.audio.sources import recordings_in
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.search import query
from voxsieve.search.index import Index
from voxsieve.search.rescoring import SCORES, Probe
from voxsieve_train import calibrate, trials
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.bulk import enrol
from voxsieve_train.corpus import Held
from voxsieve_train.evaluation.identification import evaluate

FOLDS = (("books", "home", "rooms"), ("digits",), ("phones",), ("words",))


def changed(clips: list[Held], change: Callable) -> list[Held]:
    return [Held(clip.speaker, change(clip.read().samples)) for clip in clips]


def narrow(samples: np.ndarray) -> Audio:
    return Audio(soxr.resample(samples, RATE, 8000), 8000)


def tables(title: str, speech: Path, models: dict[str, Model], speakers: dict) -> None:
    rows = defaultdict(list)
    for name, model in models.items():
        probes = sets.clips(speech, name, "probe")
        conditions = {
            "as recorded": (speakers[name], probes, None),
            "probes cut to 1.5 s": (
                speakers[name],
                changed(probes, lambda x: Audio(x[: 3 * RATE // 2], RATE)),
                None,
            ),
            "fixed:4": (speakers[name], probes, "fixed:4"),
            "all through 8 kHz": (speakers[name, "narrow"], changed(probes, narrow), None),
        }
        for condition, (enrolled, clips, decimate) in conditions.items():
            result = evaluate(model, enrolled, clips, options=QueryOptions(decimate=decimate), jobs=1)
            homes = result.households
            if condition == "as recorded":
                rows["rank-1"].append(100 * result.rank("shortlist"))
                rows["rank-1, scoring everybody"].append(100 * result.rank("everybody"))
                rows["rank-1, bits alone"].append(100 * result.rank("bits"))
            rows[f"named, {condition}"].append(" / ".join(f"{100 * h.named:.1f}" for h in homes.values()))
            rows[f"strangers, {condition}"].append(
                " / ".join(f"{100 * h.strangers:.1f}" for h in homes.values())
            )
    sets.header(f"{title}; households of 1 / 5 / 20", list(models))
    for label in sorted(rows, key=lambda label: label.split(",")[0] != "rank-1"):
        sets.row(label, rows[label])


def crowd(speech: Path, model: Model, speakers: list) -> None:
    probes = sets.clips(speech, "crowd", "probe")
    result = evaluate(model, speakers, probes, households=(), jobs=1)
    halves = [
        evaluate(model, speakers[i::2], probes, households=(), jobs=1).gallery.strangers for i in (0, 1)
    ]
    print(
        f"\ncrowd: rank-1 {result.rank('shortlist'):.2%}, scoring everybody {result.rank('everybody'):.2%}, ",
        end="",
    )
    print(f"named {result.gallery.named:.1%}; strangers with half of it enrolled {np.mean(halves):.2%}")
    index, rng, time_s = Index.of(model, speakers), np.random.default_rng(0), np.arange(4 * RATE) / RATE
    steady = [0 * time_s, *(np.sin(2 * np.pi * hz * time_s) for hz in (50, 120, 220, 440, 1000, 3000))]
    steady += [rng.normal(size=len(time_s)), rng.normal(size=len(time_s)).cumsum(), time_s * 110 % 1]
    made = [Audio(x * gate, RATE) for x in steady for gate in (1, np.sin(9 * time_s) > 0, np.sin(9 * time_s))]
    for label, sounds in (
        ("not-speech", map(read, recordings_in(speech / "not-speech"))),
        ("tones and noises", made),
    ):
        found = [query.analyse(model, audio) for audio in sounds]
        statuses = [(query.search(index, one) if isinstance(one, Probe) else one).status for one in found]
        print(f"{label}:", {status: statuses.count(status) for status in sorted(set(statuses))})


def parts(speech: Path, model: Model, collected: list[trials.Trials]) -> None:
    plain = [group for group in collected if group.condition == "as recorded"]
    sets.header("Rank-1, scoring everybody", sets.SETS)
    for used in (
        ["llr"],
        ["supervector"],
        ["llr", "supervector"],
        ["embedding"],
        ["llr", "embedding"],
        SCORES,
    ):
        weights = model.calibration.weights[: len(SCORES)] * np.isin(SCORES, used)
        best = [(group.evidence[..., : len(SCORES)] @ weights).argmax(axis=1) for group in plain]
        right = [group.same[np.arange(len(b)), b].sum() for group, b in zip(plain, best, strict=True)]
        sets.row(
            " + ".join(used),
            [100 * n / len(sets.clips(speech, s, "probe")) for n, s in zip(right, sets.SETS, strict=True)],
        )
    bare = replace(model, match=replace(model.match, simulated_copies=False))
    results = (
        evaluate(
            bare,
            enrol(bare, sets.clips(speech, s, "enroll"), 1),
            sets.clips(speech, s, "probe"),
            households=(),
            jobs=1,
        )
        for s in sets.SETS
    )
    sets.row("everything but the simulated copies", [100 * result.rank("everybody") for result in results])


def main() -> None:
    args = sets.parser(__doc__).parse_args()
    model, speakers, collected = model_file.load(args.model), {}, []
    for name in sets.SETS:
        clips = sets.clips(args.speech, name, "enroll")
        speakers[name], speakers[name, "narrow"] = (
            list(enrol(model, c, 1)) for c in (clips, changed(clips, narrow))
        )
    tables("As shipped", args.speech, dict.fromkeys(sets.SETS, model), speakers)
    crowd(args.speech, model, [speaker for name in sets.CROWD for speaker in speakers[name]])

    augmenter = Augmenter(args.speech / "augment" / "rooms", args.speech / "augment" / "noise")
    for name in sets.SETS:
        voices = (sets.by_speaker(args.speech, name, part).items() for part in ("enroll", "probe"))
        sides = ({speaker: [audio.samples for audio in own] for speaker, own in side} for side in voices)
        collected += trials.collect(model, trials.SpeakerSet(name, *sides), augmenter, 0, 1)
    parts(args.speech, model, collected)
    models = {}
    for fold in FOLDS:
        calibration = calibrate.fit([group for group in collected if group.speakers not in fold])
        models |= dict.fromkeys(fold, replace(model, calibration=calibration))
    tables("Left out", args.speech, {name: models[name] for name in sets.SETS}, speakers)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
