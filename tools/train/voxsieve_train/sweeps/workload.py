"""The first paper's Table 3: the CPU time that a shortlist saves, measured and by the workload formula."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from voxsieve.audio.samples import Audio
from voxsieve.budget.bench import Stopwatch
from voxsieve.model.model import Model
from voxsieve.search import query
from voxsieve.search.index import Index, Speaker
from voxsieve.search.rescoring import Probe
from voxsieve_train.batch import progress
from voxsieve_train.corpus import CorpusError
from voxsieve_train.report.sections import Cell, Table

SHORTLISTS = (5, 10, 15, 30, 50, 75, 100)
SIMULATED = 3000


def predicted(speakers: int, shortlist: int, full: float, quick: float, once: float, bits: float) -> float:
    """The share saved, 1 - W'/W, where W = N·Tc + δ and W' = N·tc + l·Tc + δ + the probe's bits."""
    return 1 - (speakers * quick + min(shortlist, speakers) * full + once + bits) / (speakers * full + once)


def tables(galleries: Sequence[tuple[Model, Sequence[Speaker]]], clips: Sequence[Audio]) -> list[Table]:
    """Each gallery as it is, and with its templates repeated to SIMULATED speakers."""
    saved: list[Sequence[Cell]] = []
    costs: list[Sequence[Cell]] = []
    for model, speakers in progress(galleries, "timing"):
        for size in sorted({len(speakers), max(len(speakers), SIMULATED)}):
            ms = _medians_ms(model, list(islice(cycle(speakers), size)), clips)
            once, whole, full, quick = ms["analyse"], ms["everybody"], ms["score"] / size, ms["screen"] / size
            shares = {
                "Whole query": [1 - (once + ms[str(n)]) / (once + whole) for n in SHORTLISTS],
                "Formula": [predicted(size, n, full, quick, once, ms["bits"]) for n in SHORTLISTS],
                "Search alone": [1 - ms[str(n)] / whole for n in SHORTLISTS],
            }
            gallery = model.gmm.order, str(size) if size == len(speakers) else f"{size} simulated"
            saved += [(*gallery, label, *(100 * share for share in row)) for label, row in shares.items()]
            costs.append(
                (*gallery, 1e3 * full, 1e3 * quick, 1e3 * once, 1e3 * ms["bits"], 1e3 * (once + whole))
            )
    return [
        Table(
            "Table 3: CPU time saved, %",
            ("Gaussians", "Speakers", "Of", *(f"l = {n}" for n in SHORTLISTS)),
            saved,
            "The whole query runs from samples to the decision; the search starts at the probe's statistics.",
        ),
        Table(
            "The formula's terms, CPU µs",
            ("Gaussians", "Speakers", "Tc", "tc", "δ", "Bits", "Query of everybody"),
            costs,
            decimals=3,
        ),
    ]


def _medians_ms(model: Model, speakers: Sequence[Speaker], clips: Sequence[Audio]) -> dict[str, float]:
    index, timed, slots = Index.of(model, speakers), Stopwatch(), list(range(len(speakers)))
    index.templates.capacity = len(slots)  # Both systems find every template in memory.
    index.templates(slots)
    rng = np.random.default_rng(0)

    def search(probe: Probe, shortlist: int) -> None:
        query.decide(query.compare(index, probe, shortlist), probe)

    for clip in clips:
        try:
            probe = query.analyse(model, clip)
        except query.NoProbe:
            continue
        for shortlist in rng.permutation(SHORTLISTS).tolist():  # The first finds the caches cold.
            timed("analyse", query.analyse, model, clip)
            timed(str(shortlist), search, probe, shortlist)
        timed("screen", index.screen.similarities, timed("bits", probe.bits, model), np.array(slots))
        timed("everybody", search, probe, len(slots))
        timed("score", index.rescore, probe, slots)
    if not (medians := timed.medians_ms()):
        raise CorpusError("the probes hold too little speech to be timed")
    return medians
