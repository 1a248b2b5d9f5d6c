"""Fits the threshold to one site, from recordings of people who are not enrolled."""

from collections.abc import Iterable

import numpy as np

from voxsieve import query
from voxsieve.audio import Audio
from voxsieve.errors import AudioError, TooLittleSpeechError
from voxsieve.evidence import Probe
from voxsieve.options import SHORTLIST, STRANGER_RATE
from voxsieve.results import SiteReport
from voxsieve.roster import Roster

_CLIP_S = 4
_FEWEST_CLIPS = 3
_ANCHOR_RATE = 0.2  # A few clips show where this share of strangers passes; the model gives the tail beyond.
_CLIPS_TO_TRUST = 60  # With this many, the threshold goes half as far down as they suggest.
_MOST_LOWERED = 1.0  # Log odds. Strangers who were recorded elsewhere score low, and prove little.
_A_MEMBER = 6.0  # Log odds above the threshold, in a recording's middle clip.


def fit(roster: Roster, recordings: Iterable[Audio]) -> SiteReport:
    calibration = roster.model.calibration
    threshold = calibration.threshold(STRANGER_RATE, roster.size)
    scores: list[float] = []
    for audio in recordings:
        best = sorted(_best_candidates(roster, audio))
        if not best:
            raise TooLittleSpeechError(f"{audio.label} holds no speech, or too little")
        score, name = best[len(best) // 2]
        if score > threshold + _A_MEMBER:
            raise AudioError(
                f"{audio.label} sounds like {name!r}; calibrate only with people who are not enrolled"
            )
        scores += (score for score, _ in best)
    if len(scores) < _FEWEST_CLIPS:
        raise TooLittleSpeechError(
            f"calibration needs at least {_FEWEST_CLIPS * _CLIP_S} s of strangers' speech"
        )
    shift = max(
        float(np.quantile(scores, 1 - _ANCHOR_RATE)) - calibration.threshold(_ANCHOR_RATE, roster.size),
        float(np.quantile(scores, 1 - STRANGER_RATE, method="higher")) - threshold + 0.01,
    )
    offset = (
        shift if shift > 0 else max(-_MOST_LOWERED, shift * len(scores) / (len(scores) + _CLIPS_TO_TRUST))
    )
    before, after = threshold + roster.site_offset, threshold + offset
    return SiteReport(
        clips=len(scores),
        offset=offset,
        strangers_before=calibration.stranger_rate(before - shift, roster.size),
        strangers_after=calibration.stranger_rate(after - shift, roster.size),
        members_before=calibration.member_rate(before),
        members_after=calibration.member_rate(after),
    )


def _best_candidates(roster: Roster, audio: Audio) -> Iterable[tuple[float, str]]:
    for samples in np.array_split(audio.by_time, max(1, round(audio.seconds / _CLIP_S))):
        probe = query.analyse(roster.model, Audio(samples, audio.rate, label=audio.label))
        if isinstance(probe, Probe):
            first = query.search(roster, probe, SHORTLIST, top=1).candidates[0]
            yield first.score, first.name
