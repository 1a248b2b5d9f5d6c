"""Brings a model of format version 1 into the present form, as its header and arrays are read.

Version 1 kept many settings in the code. The values here are those of release 0.1.0, and must never change.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxsieve.storage import npz
from voxsieve_models import REFITTED

_VAD = {
    "low_hz": 180.0, "high_hz": 3400.0, "peak_frames": 20, "noise_percentile": 10, "click_db": 18.0,
    "silence_db": -90.0, "steady_db": 5.5, "clear_over_noise_db": 6.0, "clear_under_peak_db": -35.0,
    "faint_over_noise_db": 1.0, "faint_under_peak_db": -45.0, "reach_frames": 20, "faint_share": 0.5,
}  # fmt: skip
_FRONT = {
    "pre_emphasis": 0.97, "delta_reach": 2, "warp_frames": 301, "embedder_low_hz": 40.0,
    "embedder_high_hz": 7600.0, "embedder_half_hops": 3, "vad": _VAD,
}  # fmt: skip
_MATCH = {
    "offset_levels": 23, "probe_mask_share": 0.25, "code_weight": 0.35, "observation_s": 4,
    "copy_share": 0.4, "copy_s": 30.0,
    "rooms": [
        {"decay_s": 0.15, "direct_db": 15.0, "noise_slope": 1.0, "snr_db": 12.0},
        {"decay_s": 0.4, "direct_db": -3.0, "noise_slope": 2.0, "snr_db": 16.0},
        {"decay_s": 0.6, "direct_db": -5.0, "noise_slope": 1.0, "snr_db": 14.0},
    ],
}  # fmt: skip
_EMBEDDER = {
    "stride": 4, "length_step": 24, "most_rows": 504, "pooling_prior": 0.5, "nearest_cohort": 16,
    "least_talker_share": 0.0,
}  # fmt: skip
_DECISION = {
    "least_speech_s": 0.5, "not_speech_cosine": 0.45, "runners_up": 4, "too_close": 0.7,
    "too_close_for_members": 0.2, "enough_frames": 160, "enough_share": 0.5,
}  # fmt: skip
_MEASURES = (
    "speech", "frames", "supervector norm", "occupancy", "cohort score", "treble level", "bass level", "snr",
    "cepstral spread", "delta spread", "ubm fit", "embedding norm",
)  # fmt: skip
_FEATURES = [
    *(
        "llr",
        "supervector",
        "embedding",
        "occupancy overlap",
        "nap cosine",
        "ltas distance",
        "treble distance",
    ),
    *(f"{side} {measure}" for side in ("probe", "speaker") for measure in _MEASURES),
    "order",
]
_RATE_DECADES = np.arange(0, 8.25, 0.25)
_OLD_NAMES = {
    "nap_directions": "channels_directions",
    "nap_scales": "channels_steps",
    "embedder_projection_scales": "embedder_projection_steps",
}


class Migrated:
    """Reads as a model file of the present version does."""

    def __init__(self, old: npz.Source, content: bytes) -> None:
        self._old = old
        self.header: dict[str, Any] = {
            "front": old.header["front"] | _FRONT,
            "match": old.header["match"] | _MATCH,
            "embedder": _EMBEDDER,
        }
        # The model of release 0.1.0 has a decision that was fitted again. Any other keeps its own.
        refitted = REFITTED / f"{zlib.crc32(content):08x}.npz"
        if refitted.exists():
            with np.load(refitted) as members:
                self._arrays: Mapping[str, NDArray[Any]] = dict(members)
            self.header |= npz.parse_header(self._arrays["header"])
        else:
            self._arrays = _decision(old)
            self.header |= {
                "decision": _DECISION,
                "features": _FEATURES,
                "context": [*_FEATURES, "gallery size", "one"],
            }

    def array(self, name: str, dtype: Any, shape: npz.Shape) -> NDArray[Any]:
        if name in self._arrays:
            return self._arrays[name]
        return self._old.array(_OLD_NAMES.get(name, name), dtype, shape)


def _decision(old: npz.Source) -> dict[str, NDArray[Any]]:
    """One test: the linear threshold for a gallery of one, with the stranger rate shared among the speakers.

    Version 1's thresholds for larger galleries fell when the runners-up scored low, which admitted strangers
    who shared a microphone with one member.
    """
    width = len(_FEATURES)
    weights = old.array("calibration_weights", np.float32, (width + 1,))
    alone = old.array("calibration_bars", np.float32, (None, None, 2 * width + 1))[0, 0]
    thresholds = old.array("calibration_thresholds", np.float32, (None, len(_RATE_DECADES)))[0]
    growth = (thresholds[-1] - thresholds[-2]) / (_RATE_DECADES[1] * math.log(10))
    test = [*(weights[:-1] - alone[:width]), -growth, weights[-1] - alone[-1]]
    arrays = {"tests": [test], "rates": 10**-_RATE_DECADES, "thresholds": thresholds}
    return {f"calibration_{name}": np.array(values, np.float32) for name, values in arrays.items()}
