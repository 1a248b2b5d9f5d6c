"""The third stage of the search: a large model's say in what the small ones cannot settle.

The small models' margins count here in decades: one decade more, and a tenth as many strangers reach it.
The large model's evidence counts in cosines, on the scale of CAM++.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.model.calibration import FEATURES, Calibration
from voxsieve.model.large import EMBEDDING, PITCH
from voxsieve.model.large_scale import Scale
from voxsieve.options import STRANGER_RATE
from voxsieve.search.decision import Verdicts

# A call is close with a margin between these two, or with a lead over the runner-up below the third.
_HOPELESS, _SURE, _CLEAR_LEAD = -1.7, 0.11, 0.4
_SURE_OF_A_CHILD = 0.33  # The small models confuse children more often.
_THRESHOLD = 0.37  # For up to five speakers, at the default rate.
_SMALL = 0.095  # For each decade of the small models' margin. The two seldom confuse the same voices.
# For a tenth as many strangers, and for ten times the speakers, beyond what the small models' margin allows.
_PER_DECADE, _PER_DECADE_OF_SPEAKERS = 0.02, 0.03
# Strangers' cosines rise with each of the following, and so the threshold does.
_OTHERS = 0.58  # Of the other members' mean cosine, which is high where all share a set-up.
_ALONE = 0.04  # In place of that, where no other member was compared.
_BANDS, _BAND_COSTS = (0.015, 0.075), (0.0, 0.11)  # From a faint narrow band on both sides to a plain one.
# Large models are trained on adults, and hear children as much alike. An adult's probe may be high, too.
_PITCHES_HZ, _SPEAKER_PITCH_COSTS, _PROBE_PITCH_COSTS = (245, 265), (0.0, 0.11), (0.0, 0.045)
_SPEECH, _MOST_SPEECH_S = 0.015, 3.3  # Of the log of the probe's seconds.
_SNRS, _SNR_COSTS = (4.5, 10.5), (-0.037, 0.053)  # From a noisy probe to a clean one, as the VAD measures it.
_SCORE = 40.0  # Log odds for a cosine of 1.
# Any other model than CAM++ needs a higher cosine. Until it has been calibrated, and has told the reference
# voices apart about as well, it only gets the calls that the small models narrowly refused.
CAUTION, _CAUTION_PER_SPREAD, _TRUSTED_WEIGHT, _UNTRUSTED_HOPELESS = 0.05, 3.0, 0.8, -1.0

_SPEECH_AT, _SNR_AT = FEATURES.index("probe speech"), FEATURES.index("probe snr")


def decade(calibration: Calibration) -> float:
    return max(calibration.threshold(STRANGER_RATE) - calibration.threshold(10 * STRANGER_RATE), 0.1)


def as_margin(calibration: Calibration, cosine: float) -> float:
    """A difference in the large model's evidence, in the units of the small models' margins."""
    return cosine * decade(calibration) / (_SMALL + _PER_DECADE)


@dataclass(frozen=True, eq=False)
class Judge:
    """One large model, at one site."""

    scale: Scale
    site_offset: float | None = None  # In the small models' margin. None before `calibrate` has run with it.

    def is_close(
        self, small: Verdicts, rate: float, members_only: bool, pitches_hz: Floats, rank: int = 0
    ) -> NDArray[np.bool_]:
        """Which queries need the large model. `rank` and `pitches_hz` are of the speaker in question."""
        unit, scores = decade(small.calibration), small.scores
        lead = (scores[:, rank] - np.delete(scores, rank, 1).max(axis=1, initial=-np.inf)) / unit
        if members_only:
            return np.abs(lead) < 2 * _CLEAR_LEAD
        margin = small.margins(rate) / unit + np.minimum(lead, 0)
        if not self._trusted:
            return (margin > _UNTRUSTED_HOPELESS) & ((margin < 0) | ~small.clear())
        sure = np.interp(pitches_hz, _PITCHES_HZ, (_SURE, _SURE_OF_A_CHILD))
        return (margin > _HOPELESS) & ((margin < sure) | (lead < _CLEAR_LEAD))

    @property
    def _trusted(self) -> bool:
        return self.scale.known or (self.site_offset is not None and self.scale.weight > _TRUSTED_WEIGHT)

    def compare(self, heard: Floats, centres: Floats) -> tuple[Floats, Floats]:
        """A probe's cosine with each centre, and what a shared band or children's voices add to that."""
        cosines, band = self.scale.compare(heard[EMBEDDING], centres[:, EMBEDDING])
        child = np.interp(centres[:, PITCH], _PITCHES_HZ, _SPEAKER_PITCH_COSTS)
        child += np.interp(heard[PITCH], _PITCHES_HZ, _PROBE_PITCH_COSTS)
        return cosines, (np.interp(band, _BANDS, _BAND_COSTS) + child).astype(np.float32)

    def __call__(
        self, small: Verdicts, cosines: Floats, costs: Floats, heard_s: float = math.inf
    ) -> "Judged":
        """`cosines` and `costs` are from `compare`, in the shape and order of the small rankings."""
        speech, snr = (small.features[small.rankings[:, :1], at] for at in (_SPEECH_AT, _SNR_AT))
        evidence = (
            cosines
            - costs
            - _OTHERS * (cosines.sum(axis=1, keepdims=True) - cosines) / cosines.shape[1]
            - _ALONE * (cosines.shape[1] == 1)
            - _SPEECH * np.minimum(speech, math.log(min(heard_s, _MOST_SPEECH_S)))
            - np.interp(snr, _SNRS, _SNR_COSTS)
            - _SMALL * (small.scores[:, :1] - small.scores) / decade(small.calibration)
            - _THRESHOLD
            - (0 if self.scale.known else CAUTION + _CAUTION_PER_SPREAD * self.scale.excess_spread)
        )
        scores = small.scores + np.float32(_SCORE * self.scale.weight) * (cosines - np.float32(_THRESHOLD))
        order = (-scores).argsort(kind="stable")
        ranked = np.arange(len(order))[:, None], order
        offset = max(small.site_offset, 0) if self.site_offset is None else self.site_offset
        common = small.calibration, small.features, small.rankings[ranked], scores[ranked], small.speakers
        return Judged(*common, offset, small=small, evidence=evidence[ranked])


@dataclass(frozen=True, eq=False, kw_only=True)
class Judged(Verdicts):
    """The rule of the decision once the large model has been asked. The speakers are ranked afresh."""

    small: Verdicts
    evidence: Floats

    def margins(self, rate: float) -> Floats:
        return self._margins(0, rate, self.speakers)

    def claim_margins(self, rank: int, rate: float) -> Floats:
        return self._margins(rank, rate, 1)

    def _margins(self, rank: int, rate: float, speakers: int) -> Floats:
        """On the scale of the small models' margins, so that confidences and site offsets apply to both."""
        unit = decade(self.calibration)
        small = (self.small.margins(rate) + self.small.site_offset) / unit
        stricter = _PER_DECADE * math.log10(STRANGER_RATE / rate)
        stricter += _PER_DECADE_OF_SPEAKERS * math.log10(max(speakers / 5, 1))
        cosine = self.evidence[:, rank] + _SMALL * small - stricter
        return (cosine * as_margin(self.calibration, 1) - self.site_offset).astype(np.float32)
