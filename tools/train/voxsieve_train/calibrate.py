"""Fits the decision: the score that ranks speakers, a bar for each size of gallery, and the thresholds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp, softmax

from voxsieve.options import STRANGER_RATE
from voxsieve.search.decision import RATE_DECADES, Calibration
from voxsieve.search.rescoring import EVIDENCE, PAIRWISE, SCORES
from voxsieve_train import bar
from voxsieve_train.bar import Queries, minimise
from voxsieve_train.batch import progress
from voxsieve_train.corpus import CorpusError
from voxsieve_train.trials import Trials

SIZES = (1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 40)
_BENDS, _PENALTY = 4, 0.01
_START = {"llr": 4.0, "supervector": 22.0, "embedding": 20.0}  # What few trials leave the weights near.
_RANKING = (*PAIRWISE, "speaker speech", "speaker distance", "speaker crowding")
_WORST = 1.35  # The worst of many conditions is partly bad luck, so it may reach this multiple of a rate.
# Large households all hold the same few speakers, so their trials prove less.
_LARGE, _LARGE_SAFETY = 10, 0.7
_LEAST_SLOPE = 1.8  # Of a threshold, for each tenth of the rate, where the trials run out.
_WIDTH = len(EVIDENCE)


def uncalibrated() -> Calibration:
    """Stands in until `fit` has run: its score is the raw LLR, and its thresholds name nobody."""
    weights = np.eye(_WIDTH + 1)[SCORES.index("llr")]
    limits = np.repeat([[-1e6], [1e6]], _WIDTH, axis=1)
    no_bar = np.zeros((1, 1, 2 * _WIDTH + 1)), np.zeros((1, 0))
    return _calibration(weights, limits, [1], *no_bar, [1e3 + RATE_DECADES], [1, 0], np.zeros(101))


def _calibration(*arrays: object) -> Calibration:
    return Calibration(*(np.array(array, np.float32) for array in arrays))


def fit(groups: Sequence[Trials], unseen: bool = True) -> Calibration:
    """`unseen` says that training heard none of the speakers; otherwise the thresholds get a wide margin."""
    groups = [group for group in groups if group.same.any()]
    if not groups:
        raise CorpusError("calibration needs probes of at least two enrolled speakers")
    rng = np.random.default_rng(0)
    counts = {group.speakers: group.same.shape[1] for group in groups}
    sample = np.concatenate([rng.choice(group.evidence.reshape(-1, _WIDTH), 2000) for group in groups])
    limits = np.quantile(sample, [0.001, 0.999], axis=0)
    limits[:, : len(PAIRWISE)] = [[-1e6], [1e6]]
    spread = sample.std(axis=0)
    scale = np.divide(1, spread, out=np.zeros(_WIDTH), where=spread > 1e-4)
    caution = 400 / sum(counts.values())  # Fewer speakers support less detail.
    weights = np.append(_ranking_weights(groups, scale, caution), 0)

    def queries(size: int) -> list[Queries]:
        return [Queries.of(g, size, weights, limits, rng) for g in groups if g.same.shape[1] > size]

    # Take from the score what a straight bar gives all speakers alike, so that scores compare across probes.
    (straight,), _ = bar.fit(queries(1), scale, 0, _PENALTY * caution, rng)
    own = np.array([name.startswith("speaker") for name in EVIDENCE])
    weights -= np.append(
        straight[:_WIDTH] * ~own, straight[-1] + straight[:_WIDTH] @ (sample.mean(axis=0) * own)
    )

    # One set-up, few speakers, or speakers that training heard: each hides how high strangers can score.
    varied = len(counts) >= 3
    safety = (not varied) * 1.5 + max(0, np.sqrt(caution) / 2 - 1) + (not unseen) * 2
    sizes, bars, tables = [size for size in SIZES if size < max(counts.values())], [], []
    for size in progress(sizes, "calibration"):
        asked = queries(size)
        # Without rivals to look at, bends would learn to know the sets, and trust unknown places too much.
        bends = _BENDS * (varied and size > 2)
        rows, gains = bar.fit(asked, scale, bends, _PENALTY * caution, rng)
        bars.append((np.pad(rows, ((0, _BENDS - bends), (0, 0))), np.pad(gains, (0, _BENDS - bends))))
        overs = [one.over(*bars[-1]) for one in asked]
        strangers = [over[one.stranger] for over, one in zip(overs, asked, strict=True)]
        tables.append(safety + (size >= _LARGE) * _LARGE_SAFETY + _thresholds(strangers))
        if size <= 5:  # The last of these stands for a household.
            margins = np.concatenate(overs) - np.interp(-np.log10(STRANGER_RATE), RATE_DECADES, tables[-1])
            right = np.concatenate([one.right for one in asked])
            stranger = np.concatenate([one.stranger for one in asked])
    members = np.percentile(np.where(right, margins, -np.inf)[~stranger].clip(-50, None), range(101))
    return _calibration(
        weights, limits, sizes, *zip(*bars, strict=True), tables, _odds(margins, right, stranger), members
    )


def _ranking_weights(groups: Sequence[Trials], scale: NDArray, caution: float) -> NDArray:
    """Weights under which each probe's speaker beats the nearest others: a softmax, blind to offsets."""
    start = np.array([_START.get(name, 0.0) for name in EVIDENCE])
    scale = scale * np.isin(EVIDENCE, _RANKING)
    others, rows = min(11, *(group.same.shape[1] - 1 for group in groups)), []
    for group in groups:
        known = np.flatnonzero(group.same.any(axis=1))[:: 1 if group.condition == "as recorded" else 4]
        nearest = (-group.evidence[known] @ start - 1e6 * group.same[known]).argsort(axis=1)[:, : 1 + others]
        rows.append(group.evidence[known[:, None], nearest])
    gaps = np.concatenate(rows)
    gaps = gaps - gaps[:, :1]
    penalty = 3e-3 * caution

    def objective(change: NDArray) -> tuple[float, NDArray]:
        scores = gaps @ (start + change * scale)
        gradient = softmax(scores, axis=1).ravel() @ gaps.reshape(-1, _WIDTH) * scale / len(gaps)
        return logsumexp(scores, axis=1).mean() + penalty * change @ change / 2, gradient + penalty * change

    return start + minimise(objective, np.zeros(_WIDTH)) * scale


def _thresholds(strangers: Sequence[NDArray]) -> NDArray:
    """At each rate, what the worst condition needs. The tail follows all the conditions' pooled shape."""
    strangers = [over.clip(-50, None) for over in strangers if len(over)]
    rates = 10**-RATE_DECADES
    common = rates >= STRANGER_RATE * 0.99
    own = np.array([np.quantile(over, 1 - np.minimum(1, _WORST * rates[common])) for over in strangers])
    pooled = np.concatenate([over - quantiles[-1] for over, quantiles in zip(strangers, own, strict=True)])
    slope = max(_LEAST_SLOPE, np.quantile(pooled, 1 - _WORST * STRANGER_RATE / 10))
    tail = own[:, -1].max() + slope * (RATE_DECADES[~common] + np.log10(STRANGER_RATE))
    return np.concatenate([own.max(axis=0), tail])


def _odds(margins: NDArray, right: NDArray, stranger: NDArray) -> NDArray:
    """Logistic regression of being right on the margin, with members and strangers weighted equally."""
    kept = np.isfinite(margins) & (right | stranger)
    x, y = np.column_stack([margins[kept], np.ones(kept.sum())]), right[kept]
    weight = np.where(y, 1 / max(1, y.sum()), 1 / max(1, (~y).sum()))

    def objective(odds: NDArray) -> tuple[float, NDArray]:
        loss = weight @ np.logaddexp(0, np.where(y, -1, 1) * (x @ odds))
        return loss + 1e-3 * odds @ odds / 2, (weight * (expit(x @ odds) - y)) @ x + 1e-3 * odds

    return minimise(objective, np.array([1.0, 0.0]))
