"""Fits the threshold to one site, from recordings of people who are not enrolled."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from voxsieve.audio.samples import Audio
from voxsieve.errors import AudioError, TooLittleSpeechError
from voxsieve.model.model import Model
from voxsieve.options import STRANGER_RATE
from voxsieve.results import SiteReport
from voxsieve.search import query
from voxsieve.search.decision import Verdict
from voxsieve.search.rescoring import Probe

_CLIP_S = 4
_FEWEST_CLIPS = 3
_ANCHOR_RATE = 0.2  # A few clips show where this share of strangers passes; the model gives the tail beyond.
_CLIPS_TO_TRUST = 60  # With this many, the threshold goes half as far down as they suggest.
_MOST_LOWERED = 1.0  # Strangers who were recorded elsewhere score low, and prove little.
_SURELY_A_MEMBER = 5.0  # A margin.
_MOST_STRAY_CLIPS = 2  # With more that pass less surely as one member, a stranger may sound like them.


@dataclass(frozen=True)
class _Clip:
    recording: int
    label: str
    start_s: float
    name: str  # Of the member that it is most like.
    margin: float  # Without the present calibration, at the default rate.
    anchor_margin: float


def fit(
    model: Model, compare: Callable[[Probe], Verdict], recordings: Iterable[Audio], present: float
) -> SiteReport:
    """`compare` puts a probe to the gallery, whose threshold is now offset by `present`."""
    clips: list[_Clip] = []
    for number, audio in enumerate(recordings):
        found = len(clips)
        for start_s, probe in _probes(model, audio):
            verdict = compare(probe)
            margins = (verdict.margin(rate) + present for rate in (STRANGER_RATE, _ANCHOR_RATE))
            clips.append(_Clip(number, audio.label, start_s, verdict.names[0], *margins))
        if len(clips) == found:
            raise TooLittleSpeechError(f"{audio.label} holds no speech, or too little")
    members = _members_among(clips)
    strangers = [clip for clip in clips if clip not in members]
    if len(strangers) < _FEWEST_CLIPS:
        raise TooLittleSpeechError(
            f"calibration needs at least {_FEWEST_CLIPS * _CLIP_S} s of strangers' speech"
        )

    # How much higher these strangers score than the model expects: in the bulk, and at the very top.
    top = np.quantile([clip.margin for clip in strangers], 1 - STRANGER_RATE, method="higher")
    shift = 0.01 + max(_bulk_shift(strangers), float(top))
    trust = len(strangers) / (len(strangers) + _CLIPS_TO_TRUST)
    offset = shift if shift > 0 else max(-_MOST_LOWERED, shift * trust)
    calibration = model.calibration
    before, after = (calibration.stranger_rate(one - shift, STRANGER_RATE) for one in (present, offset))
    left_out = tuple(
        f"{clip.label} from {clip.start_s:.0f} s sounds like {clip.name!r}"
        for clip in clips
        if clip in members
    )
    named = calibration.member_rate(present), calibration.member_rate(offset)
    return SiteReport(len(strangers), offset, before, after, *named, left_out)


def _bulk_shift(clips: Sequence[_Clip]) -> float:
    return float(np.quantile([clip.anchor_margin for clip in clips], 1 - _ANCHOR_RATE, method="higher"))


def _members_among(clips: Sequence[_Clip]) -> set[_Clip]:
    """The clips that hold a member's speech: those that would get a name, even at this site's threshold."""
    sure = [clip for clip in clips if clip.margin > _SURELY_A_MEMBER]
    for recording, count in Counter(clip.recording for clip in sure).items():
        own = [clip for clip in clips if clip.recording == recording]
        if 2 * count > len(own) and len(sure) > _ANCHOR_RATE * len(clips):
            clip = max(own, key=lambda clip: clip.margin)
            raise AudioError(f"{clip.label} sounds like {clip.name!r}; use only people who are not enrolled")
    # The highest are left out of this estimate, since they are the ones in question.
    lower = sorted((c for c in clips if c not in sure), key=lambda clip: clip.margin)[:-_MOST_STRAY_CLIPS]
    level = max(0.0, _bulk_shift(lower)) if len(lower) >= _FEWEST_CLIPS else _SURELY_A_MEMBER
    passing = [clip for clip in clips if clip.margin > level]
    counts, present = Counter(clip.name for clip in passing), {clip.name for clip in sure}
    members = {*sure, *(c for c in passing if c.name in present or counts[c.name] <= _MOST_STRAY_CLIPS)}
    # A member's turn seldom starts and ends where a clip does.
    return members | {
        neighbour
        for at, clip in enumerate(clips)
        if clip in members
        for neighbour in clips[max(at - 1, 0) : at + 2]
        if (neighbour.recording, neighbour.name) == (clip.recording, clip.name)
    }


def _probes(model: Model, audio: Audio) -> Iterator[tuple[float, Probe]]:
    """Each clip of a recording that holds speech, with its start in seconds."""
    count = max(1, round(audio.seconds / _CLIP_S))
    for at, samples in enumerate(np.array_split(audio.by_time, count)):
        with suppress(query.NoProbe):
            yield (
                at * audio.seconds / count,
                query.analyse(model, Audio(samples, audio.rate, label=audio.label)),
            )
