"""Fits the decision: the score that ranks speakers, the bar that a stranger reaches, and the thresholds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from voxsieve.decision import RATE_DECADES, RIVALS, TOO_CLOSE, Calibration
from voxsieve.evidence import EVIDENCE, PAIRWISE, SCORES
from voxsieve.options import STRANGER_RATE
from voxsieve_train.batch import progress
from voxsieve_train.corpus import CorpusError
from voxsieve_train.trials import Trials

SIZES = (1, 2, 3, 5, 10, 20, 40)
_START = {"llr": 4.0, "supervector": 22.0, "embedding": 20.0}  # What few trials leave the weights near.
_RANKING = (*PAIRWISE, "speaker speech", "speaker distance", "speaker crowding")
_HOUSEHOLD_TRIALS = 12000  # For each set, condition and size.
_WORST = 1.25  # The worst of many conditions is partly bad luck, so it may reach this multiple of a rate.
_LEAST_SLOPE = 1.8  # Of a threshold, for each tenth of the rate, where the trials run out.
_WIDTH = len(EVIDENCE)


def uncalibrated() -> Calibration:
    """Stands in until `fit` has run: its score is the raw LLR, and its thresholds name nobody."""
    weights = np.eye(_WIDTH + 1)[SCORES.index("llr")]
    limits = np.repeat([[-1e6], [1e6]], _WIDTH, axis=1)
    return _calibration(
        weights, limits, [1], np.zeros((1, 2 * _WIDTH + 1)), [1e3 + RATE_DECADES], [1, 0], np.zeros(101)
    )


def _calibration(*arrays: object) -> Calibration:
    return Calibration(*(np.array(array, np.float32) for array in arrays))


def _minimise(objective: Callable[[NDArray], tuple[float, NDArray]], start: NDArray) -> NDArray:
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 80}).x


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
    weights = _ranking_weights(groups, scale, caution)

    sizes = [size for size in SIZES if size < max(counts.values())]
    bars, tables, margins, right = [], [], np.zeros(0), np.zeros(0)
    for size in progress(sizes, "calibration"):
        homes = [_households(g, size, weights, limits, rng) for g in groups if g.same.shape[1] > size]
        bars.append(_bar(homes, size, np.tile(scale, 2), caution, rng))
        overs = [np.where(home.clear, home.best - home.context @ bars[-1], -np.inf) for home in homes]
        tables.append(_thresholds([over[home.stranger] for over, home in zip(overs, homes, strict=True)]))
        if size <= 5:
            margins = np.concatenate(overs) - np.interp(-np.log10(STRANGER_RATE), RATE_DECADES, tables[-1])
            right, stranger = (
                np.concatenate([getattr(h, name) for h in homes]) for name in ("right", "stranger")
            )

    # One set-up, few speakers, or speakers that training heard: each hides how high strangers can score.
    margin = (len(counts) < 3) * 1.5 + max(0, 2 * np.sqrt(caution) - 4) / 4 + (not unseen) * 2
    members = np.where(right, margins, -np.inf)[~stranger].clip(-50, None) - margin
    odds = _odds(margins - margin, right, stranger)

    # Move the part of the bar that all speakers share into the score, so that scores compare across probes.
    shared = np.append([name.startswith("probe") or name == "order" for name in EVIDENCE], True)
    moved = (
        np.append(bars[0][:_WIDTH], bars[0][-1] + bars[0][:_WIDTH] @ (sample.mean(axis=0) * ~shared[:-1]))
        * shared
    )
    bars = np.array(bars) - np.insert(moved, _WIDTH, np.zeros(_WIDTH))
    percentiles = np.percentile(members, range(101))
    return _calibration(
        np.append(weights, 0) - moved, limits, sizes, bars, np.add(tables, margin), odds, percentiles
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

    return start + _minimise(objective, np.zeros(_WIDTH)) * scale


@dataclass(frozen=True, eq=False)
class _Households:
    """Probes put to random households of one size, a row for each query."""

    context: NDArray  # What a bar weighs.
    best: NDArray  # The best score.
    clear: NDArray  # Whether it is not too close to the second.
    stranger: NDArray
    right: NDArray


def _households(
    group: Trials, size: int, weights: NDArray, limits: NDArray, rng: np.random.Generator
) -> _Households:
    evidence = group.evidence.clip(*limits.astype(np.float32))
    probes, speakers = group.same.shape
    count = min(_HOUSEHOLD_TRIALS, 4 * probes * speakers)
    probe = rng.integers(probes, size=count)[:, None]
    homes = rng.permuted(np.tile(np.arange(speakers), (500, 1)), axis=1)[rng.integers(500, size=count), :size]
    scores = (evidence @ weights)[probe, homes]
    ranking = (-scores).argsort(axis=1)[:, : 1 + RIVALS]
    scores, top = np.take_along_axis(scores, ranking, 1), np.take_along_axis(homes, ranking, 1)
    rows = evidence[probe, top]
    rivals = rows[:, 1:].sum(axis=1) / max(1, top.shape[1] - 1)
    return _Households(
        np.column_stack([rows[:, 0], rivals, np.ones(count, np.float32)]),
        scores[:, 0],
        scores[:, 0] - scores[:, 1] >= TOO_CLOSE if size > 1 else np.ones(count, bool),
        ~group.same[probe, homes].any(axis=1),
        group.same[probe, top][:, 0],
    )


def _bar(
    homes: Sequence[_Households], size: int, scale: NDArray, caution: float, rng: np.random.Generator
) -> NDArray:
    """Quantile regression of strangers' best scores. Conditions that it serves badly get more weight."""
    # The best speaker's own comparison must not raise the bar; of the rivals, only the comparisons count.
    pairwise = np.isin(EVIDENCE, PAIRWISE)
    scale = scale * np.concatenate([~pairwise, pairwise & (size > 1)])
    parts = []
    for index, home in enumerate(homes):  # The top tenth decides the quantile, so it is sampled densely.
        ranked = home.stranger.nonzero()[0][(-home.best[home.stranger]).argsort()]
        for rows in filter(len, np.split(ranked, [len(ranked) // 10])):
            chosen = rng.choice(rows, 400)
            parts.append(
                (
                    home.context[chosen],
                    home.best[chosen],
                    np.full(400, len(rows) / len(ranked)),
                    np.full(400, index),
                )
            )
    context, best, weight, group = map(np.concatenate, zip(*parts, strict=True))
    mean = context[:, :-1].mean(axis=0)
    context[:, :-1] = (context[:, :-1] - mean) * scale
    penalty = np.append(np.full(len(mean), 0.01 * caution), 0)

    def objective(bar: NDArray) -> tuple[float, NDArray]:
        over, share = best - context @ bar.astype(np.float32), weight / weight.sum() / STRANGER_RATE
        loss = share @ (0.3 * np.logaddexp(0, over / 0.3) - STRANGER_RATE * over) + penalty @ bar**2 / 2
        return loss, (share * (STRANGER_RATE - expit(over / 0.3))).astype(
            np.float32
        ) @ context + penalty * bar

    bar = _minimise(objective, np.append(np.zeros(len(mean)), np.quantile(best, 0.9)))
    for _ in range(2):
        rates = np.bincount(group, weight * expit((best - context @ bar) / 0.3)) / np.bincount(group, weight)
        weight = weight * np.clip(rates / STRANGER_RATE, 0.7, 2)[group]
        bar = _minimise(objective, bar)
    return np.append(bar[:-1] * scale, bar[-1] - bar[:-1] @ (mean * scale))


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

    return _minimise(objective, np.array([1.0, 0.0]))
