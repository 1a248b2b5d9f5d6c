"""Fits a bar: what the best of a gallery's speakers scores for a stranger, from the query's context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from voxsieve.options import STRANGER_RATE
from voxsieve.search.decision import RIVALS, TOO_CLOSE
from voxsieve.search.rescoring import EVIDENCE, PAIRWISE
from voxsieve_train.trials import Trials

_QUERIES, _HOUSEHOLDS = 10000, 600  # For each set, condition and size.
_SAMPLED = 300
_SOFTNESS = 0.3  # Of the quantile's corner, as a score.


def minimise(objective: Callable[[NDArray], tuple[float, NDArray]], start: NDArray) -> NDArray:
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 80}).x


@dataclass(frozen=True, eq=False)
class Queries:
    """Probes put to random households of one size, a row for each query."""

    context: NDArray  # What a bar weighs.
    best: NDArray  # The best score.
    clear: NDArray  # Whether it is not too close to the second.
    stranger: NDArray
    right: NDArray

    @classmethod
    def of(
        cls, group: Trials, size: int, weights: NDArray, limits: NDArray, rng: np.random.Generator
    ) -> "Queries":
        evidence = group.evidence.clip(*limits.astype(np.float32))
        all_scores = evidence @ weights[:-1] + weights[-1]
        probes, speakers = group.same.shape
        # A third of the households are of voices alike, as of one sex: their rivals all score high.
        centred = all_scores - all_scores.mean(axis=1, keepdims=True)
        centred -= centred.mean(axis=0)
        order = rng.random((_HOUSEHOLDS, speakers))
        order[::3] += (centred.T @ centred)[rng.integers(speakers, size=_HOUSEHOLDS // 3)] < 0
        count = min(_QUERIES, 4 * probes * speakers)
        probe = rng.integers(probes, size=(count, 1))
        homes = order.argsort(axis=1)[rng.integers(_HOUSEHOLDS, size=count), :size]
        top = np.take_along_axis(homes, (-all_scores[probe, homes]).argsort(axis=1)[:, : 1 + RIVALS], 1)
        scores, rows = all_scores[probe, top], evidence[probe, top]
        rivals = rows[:, 1:].sum(axis=1) / max(1, top.shape[1] - 1)
        return cls(
            np.column_stack([rows[:, 0], rivals, np.ones(count, np.float32)]),
            scores[:, 0],
            scores[:, 0] - scores[:, 1] >= TOO_CLOSE if size > 1 else np.ones(count, bool),
            group.same[probe, homes].sum(axis=1) == 0,
            group.same[probe, top][:, 0],
        )

    def over(self, bar: NDArray, gains: NDArray) -> NDArray:
        """The best score less the bar, or -inf where the query is too close to call."""
        return np.where(self.clear, self.best - _height(self.context @ bar.T, gains), -np.inf)


def _height(units: NDArray, gains: NDArray) -> NDArray:
    return units[:, 0] + np.tanh(units[:, 1:]) @ gains


def fit(
    groups: Sequence[Queries], scale: NDArray, bends: int, penalty: float, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """(bar, gains) by quantile regression. `scale` is one over the spread of each kind of evidence."""
    parts = []
    for index, group in enumerate(groups):  # The top tenth decides the quantile, so it is sampled densely.
        ranked = group.stranger.nonzero()[0][(-group.best[group.stranger]).argsort()]
        for rows in filter(len, np.split(ranked, [len(ranked) // 10])):
            chosen, share = rng.choice(rows, _SAMPLED), np.full(_SAMPLED, len(rows) / len(ranked))
            parts.append((group.context[chosen], group.best[chosen], share, np.full(_SAMPLED, index)))
    context, best, weight, condition = map(np.concatenate, zip(*parts, strict=True))

    # The best speaker's own comparison must not raise the bar; of the rivals, only the comparisons count.
    pairwise = np.isin(EVIDENCE, PAIRWISE)
    scale = np.append(np.concatenate([scale * ~pairwise, scale * pairwise]), 1)
    mean = np.append(context[:, :-1].mean(axis=0), 0)
    used = ((scale > 0) & context.any(axis=0)).nonzero()[0]
    x = ((context - mean) * scale)[:, used].astype(np.float32)

    def unpacked(values: NDArray) -> tuple[NDArray, NDArray]:
        return values[bends:].reshape(1 + bends, -1), values[:bends]

    values = rng.normal(0, 0.1, bends + (1 + bends) * len(used))
    penalties = np.full(len(values), penalty)
    unpacked(values)[0][0], unpacked(penalties)[0][0, -1] = np.eye(len(used))[-1] * np.quantile(best, 0.9), 0

    def objective(values: NDArray) -> tuple[float, NDArray]:
        rows, gains = unpacked(values.astype(np.float32))
        units, share = x @ rows.T, weight / weight.sum() / STRANGER_RATE
        over, bent = best - _height(units, gains), np.tanh(units[:, 1:])
        loss = share @ (_SOFTNESS * np.logaddexp(0, over / _SOFTNESS) - STRANGER_RATE * over)
        slope = (share * (STRANGER_RATE - expit(over / _SOFTNESS))).astype(np.float32)
        through = np.column_stack([slope, slope[:, None] * (1 - bent**2) * gains])
        return loss + penalties @ values**2 / 2, np.append(slope @ bent, through.T @ x) + penalties * values

    # Then once more, with more weight on the conditions that it serves badly.
    rows, gains = unpacked(values := minimise(objective, values))
    passed = weight * expit((best - _height(x @ rows.T, gains)) / _SOFTNESS)
    rates = np.bincount(condition, passed)[condition] / np.bincount(condition, weight)[condition]
    weight = weight * np.clip(rates / STRANGER_RATE, 0.7, 2)
    rows, gains = unpacked(minimise(objective, values))

    bar = np.zeros((1 + bends, len(scale)))
    bar[:, used] = rows * scale[used]
    bar[:, -1] -= bar @ mean
    return bar, gains
