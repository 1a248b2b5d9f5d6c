"""Fits the linear tests: name as many members as can be, while every condition keeps its strangers out.

The loss is a logistic regression's, on the least of the tests. It is minimised a few times over, and each
time the conditions that admit too many strangers gain weight. Nothing starts at random, so a fit repeats.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from voxsieve.arrays import Floats
from voxsieve.model.calibration import CONTEXT, SCORES, Calibration
from voxsieve.options import STRANGER_RATE
from voxsieve_train.calibration.queries import Queries

_ROUNDS, _STEPS = 5, 10
_PENALTY = 1e-3  # On each weight's distance from its start, in deviations of its input.
_STRANGER_WEIGHT = 40.0  # Of a stranger who is named, beside a member who is not.
_LEAST_BOOST, _MOST_BOOST = 0.3, 8.0  # Of one condition's strangers.
_HARD_SHARE = 0.06  # The best-scoring strangers, who are sampled more densely.
_HARD, _EASY, _MEMBERS = 120, 40, 60  # Queries that each condition and size gives.
# Whatever the trials suggest, more of these is never less evidence, or never more. Alike channels and alike
# words lift a stranger's scores.
_RISING = (*SCORES, "ltas distance", "treble distance")
_FALLING = (*(f"runners-up {score}" for score in SCORES), "nap cosine", "occupancy overlap", "gallery size")
_WRONG_SIGN_PENALTY = 0.3
_LEAST_PER_LOG_SIZE = 0.3  # The fit sees at most 50 speakers, and its tests must hold for thousands.
# One side's measures also tell one corpus from another, and so mislead on a set-up like none in the fit.
# All tests are held to weigh them alike. These did harm even so, and get no weight.
_ONE_SIDED = np.char.startswith(CONTEXT, "probe") | np.char.startswith(CONTEXT, "speaker")
_DISAGREEMENT_PENALTY = 0.1
_USED = np.array([not name.endswith(("snr", "delta spread", "talker share")) for name in CONTEXT])
_OF_RUNNERS_UP = np.char.startswith(CONTEXT, "runners-up")
_SCORES = slice(len(SCORES))


def minimise(objective: Callable[[NDArray], tuple[float, NDArray]], start: NDArray, steps: int) -> NDArray:
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": steps}).x


def _starts(calibration: Calibration) -> NDArray:
    """The tests start as the score; the score over the runners-up's; and the embedding alone."""
    weights = calibration.weights[_SCORES] / 2
    tests = np.zeros((3, len(CONTEXT)))
    tests[:2, _SCORES] = weights
    tests[1, [CONTEXT.index(f"runners-up {score}") for score in SCORES]] = -weights / 2
    tests[2, SCORES.index("embedding")] = 3 * weights[SCORES.index("embedding")]
    tests[:, CONTEXT.index("gallery size")] = -1  # Each member's prior odds fall as 1 / N.
    return tests


def _samples(asked: Sequence[Queries]) -> Iterator[tuple[Floats, NDArray, NDArray, NDArray]]:
    """Contexts; the share of its kind that each stands for; its place in `asked`; whether a member's."""
    for place, one in enumerate(asked):
        ranked = (-one.strangers.scores[:, 0]).argsort()
        hard, easy = np.split(ranked[one.strangers.clear()[ranked]], [int(_HARD_SHARE * len(ranked))])
        nameable = np.flatnonzero((one.right & one.members.clear())[:_MEMBERS])
        for verdicts, rows, most, share in (
            (one.strangers, hard, _HARD, 1 / len(ranked) / one.allowance),
            (one.strangers, easy, _EASY, 1 / len(ranked) / one.allowance),
            (one.members, nameable, _MEMBERS, one.importance / _MEMBERS),
        ):
            if len(chosen := rows[:: len(rows) // (most + 1) + 1]):
                contexts = verdicts.calibration.contexts(
                    verdicts.features, verdicts.rankings[chosen], verdicts.speakers
                )
                values = share * len(rows) / len(chosen), place, verdicts is one.members
                yield contexts, *(np.full(len(chosen), value) for value in values)  # type: ignore[misc]


def _whitenings(inputs: Floats, tests: int) -> NDArray:
    """For each test, from the optimiser's values to weights. The first test is blind to the runners-up.

    Runners-up who enrolled elsewhere score low for that alone, and must not lower the threshold.
    """
    covariance, whitenings = (inputs.T @ inputs / len(inputs)).astype(np.float64), []
    for test in range(tests):
        free = _USED if test else _USED & ~_OF_RUNNERS_UP
        values, vectors = np.linalg.eigh(covariance * np.outer(free, free))
        whitenings.append(free[:, None] * (vectors / np.sqrt(values + 0.01)) @ vectors.T)
    return np.array(whitenings)


def _soft_minimum(values: Floats) -> tuple[Floats, Floats]:
    """Of each column, and each value's share in it."""
    least = values.min(axis=0)
    odds = np.exp(2 * (least - values))
    total = odds.sum(axis=0)
    return least - np.log(total) / 2, odds / total


def fit(asked: Sequence[Queries], calibration: Calibration, caution: float) -> Floats:
    """`caution` multiplies the penalty."""
    contexts, shares, places, is_member = map(np.concatenate, zip(*_samples(asked), strict=True))
    mean, spread = contexts.mean(axis=0, dtype=np.float64), contexts.std(axis=0, dtype=np.float64)
    mean[-1], spread[spread < 1e-4] = 0, 1
    inputs = ((contexts - mean) / spread).astype(np.float32)
    columns, start = np.ascontiguousarray(inputs.T), _starts(calibration) * spread
    start[:, -1] = -3
    whitenings, signs = _whitenings(inputs, len(start)), np.where(is_member, -1, 1).astype(np.float32)
    penalty = np.full(len(CONTEXT), _PENALTY * caution)
    penalty[_SCORES], penalty[-1] = penalty[0] / 10, 0
    directions = np.isin(CONTEXT, _RISING) * 1 - np.isin(CONTEXT, _FALLING)
    bounds = -_LEAST_PER_LOG_SIZE * spread * np.isin(CONTEXT, "gallery size")

    def past_bounds(tests: NDArray) -> NDArray:
        return (tests - bounds) * ((tests - bounds) * directions < 0)

    def tests_of(values: NDArray) -> NDArray:
        return start + np.einsum("kij,kj->ki", whitenings, values.reshape(start.shape))

    def objective(values: NDArray) -> tuple[float, NDArray]:
        tests = tests_of(values)
        evidence, parts = _soft_minimum(tests.astype(np.float32) @ columns)
        wrong, change = signs * evidence, tests - start
        loss = np.sum(weights * (np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))), dtype=np.float64)
        gradient = ((parts * (expit(wrong) * signs * weights)) @ inputs).astype(np.float64)
        against, apart = past_bounds(tests), (tests - tests.mean(axis=0)) * _ONE_SIDED
        for strength, excess in (
            (penalty, change),
            (_WRONG_SIGN_PENALTY, against),
            (_DISAGREEMENT_PENALTY, apart),
        ):
            loss += (strength * excess**2).sum() / 2
            gradient += strength * excess
        return loss, np.einsum("kij,ki->kj", whitenings, gradient).ravel()

    values, boosts = np.zeros(start.size), np.ones(len(asked))
    for done in range(_ROUNDS):
        weights = (shares * np.where(is_member, 1, _STRANGER_WEIGHT * boosts[places]) / len(asked)).astype(
            np.float32
        )
        values = minimise(objective, values, _STEPS if done else 3 * _STEPS)
        admitted = expit(3 * _soft_minimum(tests_of(values).astype(np.float32) @ columns)[0]) * ~is_member
        excess = np.bincount(places, shares * admitted, len(asked)) / STRANGER_RATE
        boosts = np.clip(boosts * np.clip(excess, 0.3, 4) ** 0.7, _LEAST_BOOST, _MOST_BOOST)
    tests = tests_of(values)
    tests = (tests - past_bounds(tests)) * _USED / spread
    tests[:, -1] -= tests @ mean
    return tests.astype(np.float32)
