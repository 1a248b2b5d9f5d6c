"""Fits the decision: the log odds of a match from the evidence, and the threshold for each rate."""

import numpy as np

from voxsieve.decision import RATE_DECADES, Calibration
from voxsieve.evidence import CIRCUMSTANCES, SCORES


def uncalibrated() -> Calibration:
    """Stands in until `fit` has run: its log odds are the raw LLR, and its thresholds name nobody."""
    weights = np.zeros((len(SCORES) + 1, len(CIRCUMSTANCES) + 1), np.float32)
    weights[SCORES.index("llr"), -1] = 1
    limits = np.zeros((2, len(CIRCUMSTANCES)), np.float32)
    return Calibration(weights, limits, (1e3 + RATE_DECADES).astype(np.float32), np.zeros(101, np.float32))
