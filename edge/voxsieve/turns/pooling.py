"""Several turns of one voice as one query, from the sums of what was measured of each."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

import numpy as np

from voxsieve.model.extractor import Features
from voxsieve.model.gmm import Alignment
from voxsieve.search.query import Probed
from voxsieve.search.rescoring import Probe
from voxsieve.speakers.voiceprint import QUALITIES

_MOST_POOLED_S = 20.0  # Of speech. The decision was fitted on no longer clips.


def pooled(turns: Sequence[Probed]) -> Probed:
    """The turns are taken for one voice's, so a match on them is not checked for several voices."""
    probes = [turn.probe for turn in turns]
    model, alignments = probes[0].model, [probe.alignment for probe in probes]
    assert model.embedder
    counts, sums, talker = model.embedder.pool(np.concatenate([probe.embedder_outputs for probe in probes]))
    voiceprint = reduce(operator.add, (probe.voiceprint for probe in probes))
    quality = voiceprint.quality.copy()
    embedding, quality[QUALITIES.index("embedding norm")] = model.embedder.project(counts, sums)
    alignment = Alignment(
        np.concatenate([one.frames for one in alignments]),
        np.concatenate([one.weights for one in alignments]),
        np.hstack([one.gaussians[:, : len(one.frames)] for one in alignments]),
        np.hstack([one.posteriors[:, : len(one.frames)] for one in alignments]),
        float(quality[QUALITIES.index("ubm fit")]) * model.front.dimensions,
    )
    voiceprint = replace(voiceprint, embedding=embedding, quality=quality)
    snr, *spreads, _, norm = quality.tolist()
    features = Features(
        alignment.frames,
        voiceprint.ltas,
        (spreads[0], spreads[1]),
        snr,
        voiceprint.speech_s,
        embedding,
        norm,
        sum(probe.embedder_rows for probe in probes),
        float(talker.mean()),
        probes[0].embedder_outputs[:0],
    )
    probe = Probe.of(model, voiceprint, alignment, features)
    return Probed(
        np.concatenate([turn.samples for turn in turns]), turns[0].rate, probe, label=turns[0].label
    )


def batches(turns: Sequence[Probed]) -> Iterator[list[Probed]]:
    """The turns in order, in even shares that are not too long to pool."""
    seconds = np.array([turn.probe.voiceprint.speech_s for turn in turns])
    count = math.ceil(seconds.sum() / _MOST_POOLED_S)
    shares = ((seconds.cumsum() - seconds / 2) * count // seconds.sum()).tolist()
    for _, batch in groupby(zip(shares, turns, strict=True), key=operator.itemgetter(0)):
        yield [turn for _, turn in batch]
