"""How well budgets hold, and what they cost in accuracy, with 338 speakers.

python benchmarks/budget.py SPEECH [--plot FILE.svg]

Clips of other lengths are a speaker's `books` probes, cut or joined and repeated.
"""

import tempfile
import time
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import sets
from voxsieve import Audio, Gallery, model_file
from voxsieve.audio.samples import RATE
from voxsieve.options import QueryOptions
from voxsieve_train.bulk import enrol
from voxsieve_train.corpus import Held
from voxsieve_train.evaluation.identification import evaluate

MULTIPLES = (0.5, 0.75, 1, 2, 4)
SECONDS = (2, 4, 15, 60)


def of_length(probes: list[Held], seconds: int) -> list[Held]:
    made = []
    for speaker, own in groupby(probes, lambda clip: clip.speaker):
        parts = [clip.read().samples for clip in own]
        for first in range(len(parts) if seconds <= 4 else 3):
            joined = np.concatenate(parts[first:] + parts[:first])
            made.append(Held(speaker, Audio(np.resize(joined, seconds * RATE), RATE)))
    return made


def asked(gallery: Gallery, probes: list[Held], **options: object) -> tuple[np.ndarray, float]:
    """Each query's CPU milliseconds, and rank-1 in percent."""
    gallery.warm(**options)
    times, right = [], 0
    for clip in probes:
        start = time.thread_time()
        result = gallery.identify(clip.read(), **options)
        times.append(1000 * (time.thread_time() - start))
        right += [candidate.name for candidate in result.candidates[:1]] == [clip.speaker]
    return np.array(times), 100 * right / len(probes)


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    model = model_file.load(args.model)
    speakers = {name: list(enrol(model, sets.clips(args.speech, name, "enroll"), 1)) for name in sets.SETS}
    crowd = [speaker for name in sets.CROWD for speaker in speakers[name]]
    by_length = {
        seconds: of_length(sets.clips(args.speech, "books", "probe"), seconds) for seconds in SECONDS
    }
    content = model_file.content_of(args.model)
    with (
        tempfile.TemporaryDirectory() as folder,
        sets.gallery_of(Path(folder, "g"), content, crowd) as gallery,
    ):
        floor_ms, default_ms = gallery.bench().floor_ms, float(np.median(asked(gallery, by_length[4])[0]))
        print(f"default query {default_ms:.2f} ms, floor {floor_ms:.2f} ms")
        sets.header("Budget", [*(f"{s} s: p95 / budget, rank-1" for s in SECONDS), "Most strangers, %"])
        curves = []
        for multiple in MULTIPLES:
            budget_ms = multiple * default_ms
            runs = [asked(gallery, probes, budget_ms=budget_ms) for probes in by_length.values()]
            curves.append([rank_1 for _, rank_1 in runs])
            options = QueryOptions(budget_ms=budget_ms)
            trials = [(speakers[name], sets.clips(args.speech, name, "probe")) for name in sets.SETS]
            trials += [(speakers["books"], by_length[seconds]) for seconds in (2, 60)]
            homes = [evaluate(model, *trial, options=options, jobs=1).households for trial in trials]
            strangers = max(naming.strangers for by_size in homes for naming in by_size.values())
            cells = [f"{np.quantile(times, 0.95) / budget_ms:.2f}, {rank_1:.1f}" for times, rank_1 in runs]
            sets.row(f"{multiple} × ({budget_ms:.2f} ms)", [*cells, 100 * strangers])

        sets.header("Gaussians × frames", [f"order {order}" for order in (256, 128, 64, 32)])
        for work in (5120, 10240, 20480, 40960):
            options = (
                {"order": order, "decimate": f"adaptive:{work // order}"} for order in (256, 128, 64, 32)
            )
            sets.row(work, [asked(gallery, by_length[4], **one)[1] for one in options])
    if args.plot:
        axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
        axes.semilogx(MULTIPLES, curves, "o-", label=[f"{seconds} s clips" for seconds in SECONDS])
        axes.set(xlabel="Budget, as a multiple of the default 4 s query's time", ylabel="Rank-1 among 338, %")
        axes.set_xticks(MULTIPLES, map(str, MULTIPLES))
        axes.minorticks_off()
        axes.legend()
        axes.figure.savefig(args.plot, metadata={"Date": None})


if __name__ == "__main__":
    main()
