"""Fits the threshold to one site, from recordings of people who are not enrolled."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from voxsieve.audio.long_recordings import Voice, pieces
from voxsieve.audio.samples import MAX_SECONDS, Audio
from voxsieve.audio.sources import Source, opened
from voxsieve.errors import AudioError, TooLittleSpeechError
from voxsieve.gallery.handle import Handle
from voxsieve.gallery.large_model import Referee
from voxsieve.model.model import Model
from voxsieve.options import STRANGER_RATE
from voxsieve.results import SiteReport
from voxsieve.search import close_calls, query
from voxsieve.search.decision import Verdict
from voxsieve.search.rescoring import Probe
from voxsieve.storage.directory import Site, sha256_of

_CLIP_S = 4
_HELD_S = 30 * _CLIP_S  # Of a recording, in memory at a time.
_FEWEST_CLIPS = 3
_ANCHOR_RATE = 0.2  # A few clips show where this share of strangers passes; the model gives the tail beyond.
_CLIPS_TO_TRUST = 60  # With this many, the threshold goes half as far down as they suggest.
_MOST_LOWERED = 1.0  # Strangers who were recorded elsewhere score low, and prove little.
_SURELY_A_MEMBER = 4.0  # The margin of one clip.
_MOSTLY_A_MEMBER = 1.0  # The margin of most clips. One stranger in a thousand keeps that up.
_STRAY_CLIPS = 2  # With more that pass less surely as one member, it may be a stranger who sounds like them.


@dataclass(frozen=True)
class _Clip:
    recording: int
    label: str
    start_s: float
    counts: bool  # False for a clip that straddles two others, and only serves to find a member's turn.
    name: str  # Of the member that it is most like.
    margin: float  # Without the present calibration, at the default rate.
    anchor_margin: float

    @classmethod
    def of(cls, recording: int, label: str, start_s: float, counts: bool, verdict: Verdict) -> "_Clip":
        margins = (verdict.margin(rate) + verdict.rule.site_offset for rate in (STRANGER_RATE, _ANCHOR_RATE))
        return cls(recording, label, start_s, counts, verdict.names[0], *margins)

    def overlaps(self, other: "_Clip") -> bool:
        return self.recording == other.recording and abs(self.start_s - other.start_s) < 0.7 * _CLIP_S


def calibrate(handle: Handle, recordings: Iterable[Source], channel: int | None) -> SiteReport:
    """The slow work holds no lock."""

    def compare(probe: Probe) -> Verdict:
        with handle.reading(engine):
            return query.compare(engine.index(), probe)

    with handle.reading(engine := handle.engine()):
        engine.index()  # An empty gallery is refused before any audio is read.
        referee = engine.referee()
    report, large_offset = _fit(engine.model, compare, recordings, channel, referee)
    with handle.writing(engine) as store:
        if sha256_of(store.settings.large) != (referee and referee.large.sha256):
            large_offset = None  # It was measured on a large model that the gallery no longer has.
        site = Site(report.offset, engine.model.decision_id, large_offset=large_offset)
        store.settings = replace(store.settings, site=site)
    return report


def _fit(
    model: Model,
    compare: Callable[[Probe], Verdict],
    recordings: Iterable[Source],
    channel: int | None,
    referee: Referee | None,
) -> tuple[SiteReport, float | None]:
    """`compare` puts a probe to the gallery. Beside the report comes the offset for the large model."""
    clips: list[_Clip] = []
    judged: list[_Clip] = []
    for number, source in enumerate(recordings):
        found = len(clips)
        with opened(source, channel, MAX_SECONDS) as voice:
            for start_s, counts, clip, probe in _probes(model, voice):
                verdict = compare(probe)
                present = verdict.rule.site_offset
                clips.append(_Clip.of(number, voice.label, start_s, counts, verdict))
                if counts and referee:
                    second = referee.judged(verdict, referee.large.probe(model, clip))
                    judged.append(_Clip.of(number, voice.label, start_s, counts, second))
        if len(clips) == found:
            raise TooLittleSpeechError(f"{voice.label} holds no speech, or too little")
    members = _members_among(clips)
    members += [clip for clip in _members_among(judged) if not any(map(clip.overlaps, members))]
    shift, offset, count = _offset(clips, members, _MOST_LOWERED)
    calibration, large_offset = model.calibration, None
    if referee and judged:
        caution = 0 if referee.large.scale.known else close_calls.as_margin(calibration, close_calls.CAUTION)
        large_offset = _offset(judged, members, _MOST_LOWERED + caution)[1]
    before, after = (calibration.stranger_rate(one - shift, STRANGER_RATE) for one in (present, offset))
    left_out = tuple(f"{clip.label} at {clip.start_s:.0f} s sounds like {clip.name!r}" for clip in members)
    named = calibration.member_rate(present), calibration.member_rate(offset)
    return SiteReport(count, offset, before, after, *named, left_out), large_offset


def _offset(
    clips: Sequence[_Clip], members: Sequence[_Clip], most_lowered: float
) -> tuple[float, float, int]:
    """How much higher the strangers score than expected, the offset for that, and their clips."""
    strangers = [clip for clip in clips if clip.counts and not any(map(clip.overlaps, members))]
    if len(strangers) < _FEWEST_CLIPS:
        raise TooLittleSpeechError(
            f"calibration needs at least {_FEWEST_CLIPS * _CLIP_S} s of strangers' speech"
        )
    top = np.quantile([clip.margin for clip in strangers], 1 - STRANGER_RATE, method="higher")
    shift = 0.01 + max(_bulk_shift(strangers), float(top))
    trust = len(strangers) / (len(strangers) + _CLIPS_TO_TRUST)
    doubt = any(clip.margin <= _SURELY_A_MEMBER for clip in members)  # It may have been a stranger after all.
    return shift, shift if shift > 0 else 0.0 if doubt else max(-most_lowered, shift * trust), len(strangers)


def _bulk_shift(clips: Sequence[_Clip]) -> float:
    return float(np.quantile([clip.anchor_margin for clip in clips], 1 - _ANCHOR_RATE, method="higher"))


def _members_among(clips: Sequence[_Clip]) -> list[_Clip]:
    """The clips that hold a member's speech: those that would get a name, even at this site's threshold."""
    counted = [clip for clip in clips if clip.counts]
    present = {clip.name for clip in clips if clip.margin > _SURELY_A_MEMBER}
    _refuse_members(counted, present)
    # The site's level of strangers' margins. The highest stay out of it, since they are the ones in question.
    rest = sorted((c for c in counted if c.name not in present or c.margin <= 0), key=lambda c: c.margin)
    lower = rest if present else rest[:-_STRAY_CLIPS]
    level = max(0.0, _bulk_shift(lower)) if len(lower) >= _FEWEST_CLIPS else _SURELY_A_MEMBER
    passing = [clip for clip in clips if clip.margin > min(level, _SURELY_A_MEMBER)]
    often = Counter(clip.name for clip in passing if clip.counts)
    return [clip for clip in passing if clip.name in present or often[clip.name] <= _STRAY_CLIPS]


def _refuse_members(counted: Sequence[_Clip], present: set[str]) -> None:
    """Refuse speech that is too much a member's for the rest to show the strangers' level."""
    sure = [clip for clip in counted if clip.margin > _SURELY_A_MEMBER]
    theirs = [clip for clip in counted if clip.margin > (0 if clip.name in present else _MOSTLY_A_MEMBER)]
    lengths, sure_lengths = (Counter(clip.recording for clip in clips) for clips in (counted, sure))
    whole = [clip for clip in sure if 2 * sure_lengths[clip.recording] > lengths[clip.recording]]
    if 2 * len(theirs) > len(counted) or (whole and len(sure) > _ANCHOR_RATE * len(counted)):
        clip = max(whole or theirs, key=lambda clip: clip.margin)
        hint = "" if present else " (if it is a stranger after all, add as much speech of other strangers)"
        raise AudioError(
            f"{clip.label} sounds like {clip.name!r}; use only people who are not enrolled{hint}"
        )


def _probes(model: Model, voice: Voice) -> Iterator[tuple[float, bool, Audio, Probe]]:
    """Half-overlapping clips that hold speech: the start in seconds, whether it counts, audio, probe."""
    for number, samples in enumerate(pieces(voice.blocks, round(_HELD_S * voice.rate))):
        halves = 2 * max(1, round(len(samples) / voice.rate / _CLIP_S))
        edges = np.linspace(0, len(samples), halves + 1).astype(int).tolist()
        for at in range(halves - 1):
            with suppress(query.NoProbe):
                clip = Audio(samples[edges[at] : edges[at + 2]], voice.rate, label=voice.label)
                yield number * _HELD_S + edges[at] / voice.rate, at % 2 == 0, clip, query.analyse(model, clip)
