"""How well budgets hold, and what they cost in accuracy, with 338 speakers.

python benchmarks/budget.py SPEECH [--plot FILE.svg]

Clips of other lengths are a speaker's `books` probes, cut or joined and repeated. The share of strangers is
the worst over households of each size, in `books`, `digits` and `rooms`.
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
from voxsieve.budget.profile import CacheFlusher
from voxsieve.errors import OptionError
from voxsieve.options import QueryOptions
from voxsieve_train.bulk import enrol
from voxsieve_train.corpus import Held
from voxsieve_train.evaluation.identification import evaluate

MULTIPLES = (0.5, 0.75, 1, 2, 4)
STRANGER_SETS = ("books", "digits", "rooms")
COLD_CLIPS = 60  # Of each length: emptying the caches takes longer than a query.
SECONDS = (2, 4, 15, 60)


def of_length(probes: list[Held], seconds: int) -> list[Held]:
    made = []
    for speaker, own in groupby(probes, lambda clip: clip.speaker):
        parts = [clip.read().samples for clip in own]
        for first in range(len(parts) if seconds <= 4 else 1):
            joined = np.concatenate(parts[first:] + parts[:first])
            made.append(Held(speaker, Audio(np.resize(joined, seconds * RATE), RATE)))
    return made


def asked(
    gallery: Gallery, probes: list[Held], cold: bool = False, **options: object
) -> tuple[np.ndarray, float]:
    """Each query's CPU milliseconds, and rank-1 in percent."""
    gallery.warm(**options)
    times, right, flush = [], 0, CacheFlusher()
    for clip in probes:
        if cold:
            flush()
        start = time.thread_time()
        result = gallery.identify(clip.read(), **options)
        times.append(1000 * (time.thread_time() - start))
        right += [candidate.name for candidate in result.candidates[:1]] == [clip.speaker]
    return np.array(times), 100 * right / len(probes)


def p95(times: np.ndarray) -> float:
    return float(np.quantile(times, 0.95))


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    model = model_file.load(args.model)
    speakers = {name: list(enrol(model, sets.clips(args.speech, name, "enroll"), 1)) for name in sets.CROWD}
    speakers["rooms"] = speakers["books"]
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
        columns = [f"{s} s: p95 / budget, cold and warm; rank-1, warm" for s in SECONDS]
        sets.header("Budget", [*columns, "Most strangers, %"])
        curves = []
        for multiple in MULTIPLES:
            budget_ms = multiple * default_ms
            try:
                runs = [asked(gallery, probes, budget_ms=budget_ms) for probes in by_length.values()]
            except OptionError as refusal:
                print(refusal)
                continue
            few = (probes[:: max(1, len(probes) // COLD_CLIPS)] for probes in by_length.values())
            colds = [asked(gallery, probes, True, budget_ms=budget_ms)[0] for probes in few]
            curves.append([multiple, *(rank_1 for _, rank_1 in runs)])
            options = QueryOptions(budget_ms=budget_ms)
            trials = [(speakers[name], sets.clips(args.speech, name, "probe")) for name in STRANGER_SETS]
            homes = [evaluate(model, *trial, options=options, jobs=1).households for trial in trials]
            strangers = max(naming.strangers for by_size in homes for naming in by_size.values())
            cells = [
                f"{p95(cold) / budget_ms:.2f}, {p95(warm) / budget_ms:.2f}; {rank_1:.1f}"
                for cold, (warm, rank_1) in zip(colds, runs, strict=True)
            ]
            sets.row(f"{multiple} × ({budget_ms:.2f} ms)", [*cells, 100 * strangers])

        sets.header("Gaussians × frames", [f"order {order}" for order in (256, 128, 64, 32)])
        for work in (5120, 10240, 40960):
            options = (
                {"order": order, "decimate": f"adaptive:{work // order}"} for order in (256, 128, 64, 32)
            )
            sets.row(work, [asked(gallery, by_length[4], **one)[1] for one in options])
    if args.plot:
        axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
        points = np.array(curves)
        axes.semilogx(points[:, 0], points[:, 1:], "o-", label=[f"{seconds} s clips" for seconds in SECONDS])
        axes.set(xlabel="Budget, as a multiple of the default 4 s query's time", ylabel="Rank-1 among 338, %")
        axes.set_xticks(MULTIPLES, map(str, MULTIPLES))
        axes.minorticks_off()
        axes.legend()
        axes.figure.savefig(args.plot, metadata={"Date": None})


if __name__ == "__main__":
    main()
