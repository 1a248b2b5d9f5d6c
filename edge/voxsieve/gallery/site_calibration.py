"""Fits the threshold to one site, from recordings of people who are not enrolled."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from voxsieve.audio.samples import Audio
from voxsieve.errors import AudioError, TooLittleSpeechError
from voxsieve.options import STRANGER_RATE
from voxsieve.results import SiteReport
from voxsieve.search import query
from voxsieve.search.decision import Verdict
from voxsieve.search.index import Index

_CLIP_S = 4
_FEWEST_CLIPS = 3
_ANCHOR_RATE = 0.2  # A few clips show where this share of strangers passes; the model gives the tail beyond.
_CLIPS_TO_TRUST = 60  # With this many, the threshold goes half as far down as they suggest.
_MOST_LOWERED = 1.0  # Strangers who were recorded elsewhere score low, and prove little.
_A_MEMBER = 5.0  # The margin of a recording's middle clip.


def fit(index: Index, recordings: Iterable[Audio]) -> SiteReport:
    verdicts: list[Verdict] = []
    for audio in recordings:
        own = sorted(_verdicts(index, audio), key=lambda verdict: verdict.margin(STRANGER_RATE))
        if not own:
            raise TooLittleSpeechError(f"{audio.label} holds no speech, or too little")
        if (middle := own[len(own) // 2]).margin(STRANGER_RATE) + index.site_offset > _A_MEMBER:
            raise AudioError(
                f"{audio.label} sounds like {middle.names[0]!r}; use only people who are not enrolled"
            )
        verdicts += own
    if len(verdicts) < _FEWEST_CLIPS:
        raise TooLittleSpeechError(
            f"calibration needs at least {_FEWEST_CLIPS * _CLIP_S} s of strangers' speech"
        )

    # How much higher these strangers score than the model expects: in the bulk, and at the very top.
    shift = (
        index.site_offset
        + 0.01
        + max(
            float(np.quantile([verdict.margin(rate) for verdict in verdicts], 1 - rate, method="higher"))
            for rate in (_ANCHOR_RATE, STRANGER_RATE)
        )
    )
    trust = len(verdicts) / (len(verdicts) + _CLIPS_TO_TRUST)
    offset = shift if shift > 0 else max(-_MOST_LOWERED, shift * trust)
    calibration, offsets = index.model.calibration, (index.site_offset, offset)
    strangers = (calibration.stranger_rate(one - shift, STRANGER_RATE) for one in offsets)
    return SiteReport(len(verdicts), offset, *strangers, *map(calibration.member_rate, offsets))


def _verdicts(index: Index, audio: Audio) -> Iterable[Verdict]:
    """The verdict on each clip of a recording."""
    for samples in np.array_split(audio.by_time, max(1, round(audio.seconds / _CLIP_S))):
        with suppress(query.NoProbe):
            yield query.compare(
                index, query.analyse(index.model, Audio(samples, audio.rate, label=audio.label))
            )
