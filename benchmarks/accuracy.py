"""Members named and strangers kept out on every set, and what each score contributes.

python benchmarks/accuracy.py SPEECH WIDE [--released CHECKOUT] [--groups SPEAKERS.csv]

The shipped decision has seen these sets. So each figure is also given for a decision fitted without that
set's speakers (`books`, `home` and `rooms` go together, and `phones` with its collection's site). WIDE is the
training set, which gives the fit its babble and its further sites, as in the model card.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import protocols
import sets
from protocols import Figures, Protocols
from voxsieve import Audio, model_file
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE
from voxsieve.audio.sources import recordings_in
from voxsieve.model.calibration import SCORES
from voxsieve.model.model import Model
from voxsieve.options import STRANGER_RATE
from voxsieve_train import build
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.calibration import fit, queries, trials
from voxsieve_train.calibration.conditions import AS_RECORDED
from voxsieve_train.calibration.trials import SpeakerSet, Trials
from voxsieve_train.corpus import Held, read_corpus
from voxsieve_train.evaluation.households import NOBODY
from voxsieve_train.evaluation.identification import evaluate
from voxsieve_train.store import decode

FOLDS = (("books", "home", "rooms"), ("digits",), ("phones", "so"), ("studio",), ("words",))
SITES = ("ar", "ls", "so")


def released(checkout: Path, speech: Path) -> Figures:
    roots = os.pathsep.join(str(checkout / root) for root in ("edge", "tools/train", "models"))
    command = [sys.executable, protocols.__file__, speech]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": roots}))


def collected(speech: Path, voices: Path, model: Model, work: Path) -> list[Trials]:
    def samples(name: str, part: str) -> trials.Clips:
        return {who: [one.samples for one in own] for who, own in sets.by_speaker(speech, name, part).items()}

    augmenter = Augmenter(*(speech / "augment" / kind for kind in ("rooms", "noise", "music", "homes")))
    augmenter.voices = decode(read_corpus(voices), work)
    speaker_sets = [SpeakerSet(name, samples(name, "enroll"), samples(name, "probe")) for name in sets.SETS]
    speaker_sets += [build.site(augmenter.voices, prefix) for prefix in SITES]
    return list(trials.collect(model, speaker_sets, augmenter, 0))


def left_out(model: Model, groups: list[Trials]) -> dict[str, Model]:
    fitted = {fold: replace(model, calibration=fit.fit(trials.leaving_out(groups, fold))) for fold in FOLDS}
    return {name: fitted[fold] for fold in FOLDS for name in fold if name in sets.SETS}


def table(systems: dict[str, Figures]) -> None:
    sets.header(" / ".join(systems), sets.SETS)
    for row in dict.fromkeys(row for figures in reversed(systems.values()) for row in figures):
        values = [[figures.get(row, {}).get(name) for figures in systems.values()] for name in sets.SETS]
        sets.row(row, [" / ".join("-" if v is None else f"{v:.1f}" for v in cell) for cell in values])


def like_voices(
    speech: Path, systems: dict[str, dict[str, Model]], measured: Protocols, groups: list[Trials]
) -> None:
    """Strangers named in households that are drawn as the fit draws them, and among `lookalikes`."""
    found: dict[str, Figures] = {label: defaultdict(dict) for label in systems}
    plain = [group for group in groups if group.condition == AS_RECORDED and group.set_name in sets.SETS]
    for (label, models), group in product(systems.items(), plain):
        for one in queries.draw(group, models[group.set_name].calibration, np.random.default_rng(1)):
            if one.kind != "mixed" and (size := one.strangers.speakers) in (1, 5):
                share = one.strangers.named(STRANGER_RATE).mean()
                found[label][f"{one.kind}: strangers of {size}"][group.set_name] = 100 * share
    table(found)
    speakers, probes = measured.speakers(sets.LOOKALIKES), sets.clips(speech, sets.LOOKALIKES, "probe")
    for label, models in systems.items():
        naming = evaluate(models["phones"], speakers, probes, households=[5], jobs=1).households[5]
        print(f"\nlookalikes, {label}: named {naming.named:.1%}, strangers {naming.strangers:.1%}")


def crowd(speech: Path, model: Model, speakers: list) -> None:
    probes = sets.clips(speech, "crowd", "probe")
    result = evaluate(model, speakers, probes, households=(), jobs=1)
    halves = [evaluate(model, speakers[i::2], probes, households=(), jobs=1).gallery for i in (0, 1)]
    print(f"\ncrowd: rank-1 {result.rank('shortlist'):.2%}, scoring everybody {result.rank('everybody'):.2%}")
    print(f"named {result.gallery.named:.1%}; strangers to half {np.mean([h.strangers for h in halves]):.2%}")
    rng, time_s = np.random.default_rng(0), np.arange(4 * RATE) / RATE
    steady = [0 * time_s, *(np.sin(2 * np.pi * hz * time_s) for hz in (50, 120, 220, 440, 1000, 3000))]
    steady += [rng.normal(size=len(time_s)), rng.normal(size=len(time_s)).cumsum(), time_s * 110 % 1]
    made = [Audio(x * gate, RATE) for x in steady for gate in (1, np.sin(9 * time_s) > 0, np.sin(9 * time_s))]
    everyday = [read(path) for path in recordings_in(speech / "not-speech")]
    for label, sounds in (("not-speech", everyday), ("tones and noises", made)):
        named = evaluate(
            model, speakers, [Held("", one) for one in sounds], households=(), jobs=1
        ).scores.named
        print(f"{label}: {np.sum(named != NOBODY)} of {len(sounds)} named")


def parts(model: Model, groups: list[Trials]) -> None:
    plain = [group for group in groups if group.condition == AS_RECORDED and group.set_name in sets.SETS]
    sets.header("Rank-1, scoring everybody", sets.SETS)
    for used in (["llr"], ["supervector"], ["llr", "supervector"], ["embedding"], SCORES):
        weights = model.calibration.weights[: len(SCORES)] * np.isin(SCORES, used)
        best = [(one.features[:, : one.own, : len(SCORES)] @ weights).argmax(axis=1) for one in plain]
        right = [one.same[np.arange(len(b)), b].mean() for one, b in zip(plain, best, strict=True)]
        sets.row(" + ".join(used), [100 * float(share) for share in right])


def by_group(speech: Path, models: dict[str, Model], measured: Protocols, path: Path) -> None:
    """Each group of a set forms its own households, and its other speakers are the strangers."""
    with path.open(newline="") as file:
        groups = dict(csv.reader(file))
    sets.header("Households of 5", ["speakers", "rank-1", "named", "strangers"])
    for name, model in models.items():
        speakers, probes = measured.speakers(name), sets.clips(speech, name, "probe")
        for group, count in sorted(Counter(groups[s.name] for s in speakers if s.name in groups).items()):
            own = [speaker for speaker in speakers if groups.get(speaker.name) == group]
            asked = [probe for probe in probes if groups.get(probe.speaker) == group]
            result = evaluate(model, own, asked, households=[5], jobs=1)
            shares = result.rank("shortlist"), result.households[5].named, result.households[5].strangers
            sets.row(f"{name}, {group}", [count, *(100 * share for share in shares)])


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--released", type=Path, help="a checkout of 0.1.0, to measure beside this one")
    parser.add_argument("--groups", type=Path, help="rows of a speaker and a group, such as `women`")
    parser.add_argument("wide", type=Path)
    args = parser.parse_args()
    model = model_file.load(args.model)
    with tempfile.TemporaryDirectory() as work:
        groups = collected(args.speech, args.wide, model, Path(work))
    measured = Protocols(args.speech, model)
    systems = {"left out": left_out(model, groups), "as shipped": dict.fromkeys(sets.SETS, model)}
    earlier = {"0.1.0": released(args.released, args.speech)} if args.released else {}
    table(earlier | {label: measured.figures(models) for label, models in systems.items()})
    like_voices(args.speech, systems, measured, groups)
    crowd(args.speech, model, [speaker for name in sets.CROWD for speaker in measured.speakers(name)])
    parts(model, groups)
    if args.groups:
        by_group(args.speech, systems["left out"], measured, args.groups)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
