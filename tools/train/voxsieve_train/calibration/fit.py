"""Fits the decision: the score that ranks speakers, the tests on the best one, and their thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp, softmax

from voxsieve.arrays import Floats
from voxsieve.model.calibration import COMPARISONS, CONTEXT, FEATURES, Calibration
from voxsieve.options import STRANGER_RATE
from voxsieve.search.decision import Verdicts
from voxsieve.settings import DecisionSettings
from voxsieve_train.calibration import linear_tests
from voxsieve_train.calibration.conditions import AS_RECORDED
from voxsieve_train.calibration.queries import Queries, draw
from voxsieve_train.calibration.trials import Trials
from voxsieve_train.corpus import CorpusError

_START = {"llr": 4.0, "supervector": 22.0, "embedding": 20.0}  # What few trials leave the weights near.
_RANKING = (*COMPARISONS, "speaker speech", "speaker supervector norm", "speaker cohort score")
_PAIRS_AT_ZERO = 5e-4  # The share of strangers' comparisons that reach a score of 0.
_RATES = np.array([0.5, 0.2, 0.1, 0.05, 0.02, STRANGER_RATE, 0.001])
# One condition's few hundred probes measure a rate only roughly. So a threshold is one at which this share
# of the conditions stays within this multiple of the rate; on average they admit about half the rate.
_CONDITIONS_HELD, _TOLERANCE = 0.98, 1.15
_LEAST_RISE = 0.5  # Of the threshold, each time that the rate falls by e.
_ENOUGH_SPEAKERS, _ENOUGH_SETS = 400, 3
_WIDTH = len(FEATURES)


def uncalibrated() -> Calibration:
    """Stands in until `fit` has run: its score is the raw LLR, and its thresholds name nobody."""
    weights, limits = np.eye(_WIDTH + 1)[FEATURES.index("llr")], np.repeat([[-1e6], [1e6]], _WIDTH, axis=1)
    arrays = weights, limits, np.zeros((1, len(CONTEXT))), _RATES, 1e3 - np.log(_RATES), [1, 0], np.zeros(101)
    return Calibration(DecisionSettings(), *(np.array(array, np.float32) for array in arrays))


def fit(groups: Sequence[Trials], unseen: bool = True, scoring: Calibration | None = None) -> Calibration:
    """`unseen` says that training heard none of the speakers. With `scoring`, the scores stay as its are."""
    groups = [group for group in groups if group.own > 1 and group.same[:, : group.own].any()]
    plain = [group for group in groups if group.condition == AS_RECORDED]
    if not plain:
        raise CorpusError("calibration needs probes of at least two enrolled speakers")
    rng, speakers = np.random.default_rng(0), sum(group.own for group in plain)
    caution = _ENOUGH_SPEAKERS / speakers  # Fewer speakers support less detail.
    calibration = scoring or _scoring(groups, plain, caution, rng)
    asked = [one for group in groups for one in draw(group, calibration, rng)]
    calibration = replace(
        calibration, tests=linear_tests.fit(asked, calibration, caution), rates=_RATES.astype(np.float32)
    )
    # Speech that is less varied than a real site's, or that training heard, understates the strangers.
    safety = 0.5 * max(0, _ENOUGH_SETS - len(plain)) + 0.3 * max(0, np.log(caution / 4)) + 1.5 * (not unseen)
    thresholds = (
        _thresholds(asked, replace(calibration, thresholds=np.zeros(len(_RATES), np.float32))) + safety
    )
    calibration = replace(calibration, thresholds=thresholds.astype(np.float32))
    return _with_confidence(asked, calibration)


def _scoring(
    groups: Sequence[Trials], plain: Sequence[Trials], caution: float, rng: np.random.Generator
) -> Calibration:
    sample = np.concatenate([rng.choice(group.features.reshape(-1, _WIDTH), 1000) for group in groups])
    limits = np.quantile(sample, [0.001, 0.999], axis=0).astype(np.float32)
    limits[:, : len(COMPARISONS)] = [[-1e6], [1e6]]
    weights = _ranking_weights(groups, sample.std(axis=0), caution)
    strangers = np.concatenate([one.features[:, : one.own][~one.same[:, : one.own]] for one in plain])
    offset = -np.quantile(strangers @ weights, 1 - _PAIRS_AT_ZERO)
    return replace(uncalibrated(), weights=np.append(weights, offset).astype(np.float32), limits=limits)


def _ranking_weights(groups: Sequence[Trials], spread: NDArray, caution: float) -> NDArray:
    """Weights under which each probe's speaker beats the nearest others: a softmax, blind to offsets."""
    start = np.array([_START.get(name, 0.0) for name in FEATURES])
    scale = np.divide(np.isin(FEATURES, _RANKING), spread, out=np.zeros(_WIDTH), where=spread > 1e-4)
    compared, rows = min(12, *(group.own for group in groups)), []
    for group in groups:
        features, same = group.features[:, : group.own], group.same[:, : group.own]
        known = np.flatnonzero(same.any(axis=1))[:: 1 if group.condition == AS_RECORDED else 4]
        nearest = np.where(same[known], -np.inf, -features[known] @ start).argsort(axis=1)[:, :compared]
        rows.append(features[known[:, None], nearest])  # The probe's own speaker is first.
    gaps = np.concatenate(rows)
    gaps, penalty = gaps - gaps[:, :1], 3e-3 * caution

    def objective(change: NDArray) -> tuple[float, NDArray]:
        scores = gaps @ (start + change * scale)
        gradient = softmax(scores, axis=1).ravel() @ gaps.reshape(-1, _WIDTH) * scale / len(gaps)
        return logsumexp(scores, axis=1).mean() + penalty * change @ change / 2, gradient + penalty * change

    return start + linear_tests.minimise(objective, np.zeros(_WIDTH), 80) * scale


def _thresholds(asked: Sequence[Queries], calibration: Calibration) -> NDArray:
    """For each rate, the evidence that keeps strangers out of both `identify` and `verify`."""
    needed = []
    for one in asked:
        verdicts, passing = (
            replace(one.strangers, calibration=calibration),
            _TOLERANCE * one.allowance * _RATES,
        )
        evidence = verdicts.margins(STRANGER_RATE)
        kinds = [np.where(verdicts.clear(), evidence, evidence.min())]
        if 1 < verdicts.speakers <= 5:  # Among more, a stranger is seldom near the one who is claimed.
            claims = [
                np.where(
                    verdicts.contested(rank), evidence.min(), verdicts.claim_margins(rank, STRANGER_RATE)
                )
                for rank in range(verdicts.speakers)
            ]
            kinds.append(np.concatenate(claims))
        needed.append(np.max([np.quantile(kind, 1 - np.minimum(1, passing)) for kind in kinds], axis=0))
    floor = -_LEAST_RISE * np.log(_RATES)
    return np.maximum.accumulate(np.quantile(needed, _CONDITIONS_HELD, axis=0) - floor) + floor


def _with_confidence(asked: Sequence[Queries], calibration: Calibration) -> Calibration:
    def margins(verdicts: Verdicts) -> Floats:
        return replace(verdicts, calibration=calibration).margins(STRANGER_RATE)

    # As many strangers as members. A member who is taken for another counts with the strangers.
    members = [margins(one.members) for one in asked]
    strangers = [np.resize(margins(one.strangers), len(one.right)) for one in asked]
    found = np.concatenate(members + strangers)
    right = np.concatenate([*(one.right for one in asked), np.zeros(len(found) // 2, bool)])
    inputs, signs = np.column_stack([found, np.ones(len(found))]), np.where(right, -1, 1)

    def objective(odds: NDArray) -> tuple[float, NDArray]:
        wrong, change = signs * (inputs @ odds), odds - (1, 0)
        gradient = (expit(wrong) * signs) @ inputs / len(found) + 1e-3 * change
        return np.logaddexp(0, wrong).mean() + 1e-3 * change @ change / 2, gradient

    plain = [own for own, one in zip(members, asked, strict=True) if one.trials.condition == AS_RECORDED]
    return replace(
        calibration,
        odds=linear_tests.minimise(objective, np.array([1.0, 0.0]), 30).astype(np.float32),
        members=np.percentile(np.concatenate(plain), range(101)).astype(np.float32),
    )
