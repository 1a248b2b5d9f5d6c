"""Fits the decision: the score that ranks speakers, the tests on the best one, and their thresholds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from voxsieve.model.calibration import COMPARISONS, CONTEXT, FEATURES, Calibration
from voxsieve.options import STRANGER_RATE
from voxsieve.settings import DecisionSettings
from voxsieve_train.calibration.queries import Queries, draw
from voxsieve_train.calibration.trials import Trials
from voxsieve_train.corpus import CorpusError

_START = {"llr": 4.0, "supervector": 22.0, "embedding": 20.0}  # What few trials leave the weights near.
_RANKING = (*COMPARISONS, "speaker speech", "speaker supervector norm", "speaker cohort score")
_RATES = np.array([0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001])
_WIDTH = len(FEATURES)


def minimise(objective: Callable[[NDArray], tuple[float, NDArray]], start: NDArray) -> NDArray:
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 80}).x


def uncalibrated() -> Calibration:
    """Stands in until `fit` has run: its score is the raw LLR, and its thresholds name nobody."""
    weights, limits = np.eye(_WIDTH + 1)[FEATURES.index("llr")], np.repeat([[-1e6], [1e6]], _WIDTH, axis=1)
    arrays = weights, limits, np.zeros((1, len(CONTEXT))), _RATES, 1e3 - np.log(_RATES), [1, 0], np.zeros(101)
    return Calibration(DecisionSettings(), *(np.array(array, np.float32) for array in arrays))


def fit(groups: Sequence[Trials], unseen: bool = True) -> Calibration:
    groups = [group for group in groups if group.same[:, : group.own].any()]
    if not groups:
        raise CorpusError("calibration needs probes of at least two enrolled speakers")
    weights = np.array([*(_START.get(name, 0.0) for name in FEATURES), 0], np.float32)
    tests = np.pad(weights[:-1], (0, len(CONTEXT) - _WIDTH))[None]
    tests[0, -2] = -1
    calibration = replace(uncalibrated(), weights=weights, tests=tests)
    rng = np.random.default_rng(0)
    asked: list[Queries] = [one for group in groups for one in draw(group, calibration, rng)]
    found = [np.quantile(one.strangers.margins(STRANGER_RATE), 1 - _RATES) for one in asked]
    return replace(
        calibration,
        thresholds=(
            np.max(found, axis=0) + calibration.threshold(STRANGER_RATE) - 0.1 * np.log(_RATES)
        ).astype(np.float32),
    )
