"""Calibration trials: every probe against every speaker, as recorded and under harder conditions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import soxr
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, Audio
from voxsieve.errors import TooLittleSpeechError
from voxsieve.frontend.decimation import Decimation
from voxsieve.model.model import Model
from voxsieve.search import query
from voxsieve.search.index import Roster, Speaker
from voxsieve.search.query import Effort
from voxsieve.search.rescoring import EVIDENCE, Probe, evidence
from voxsieve.speakers import enrolment
from voxsieve.speakers.lower_order import MIN_ORDER
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.augment.channel import Channel
from voxsieve_train.batch import in_parallel
from voxsieve_train.store import Voice

Clips = Mapping[str, Sequence[Floats]]  # Each speaker's recordings, at RATE.
Change = Callable[[Sequence[Floats]], Sequence[Floats]]
_PROBE = 4 * RATE
_GROUP = 16  # Speakers whose changed recordings are held at once.


@dataclass(frozen=True)
class SpeakerSet:
    """Speakers who were recorded alike, with their speech split into enrolment and probes."""

    name: str
    enroll: Clips
    probe: Clips

    @classmethod
    def of(cls, name: str, voices: Sequence[Voice]) -> "SpeakerSet":
        enroll, probe = {}, {}
        for i, voice in enumerate(voices):
            middle = int(0.6 * voice.length)
            rest = voice.samples(middle, min(voice.length - middle, 2 * _PROBE))
            enroll[str(i)] = [voice.samples(0, min(middle, 20 * RATE))]
            probe[str(i)] = np.array_split(rest, max(1, round(len(rest) / _PROBE)))
        return cls(name, enroll, probe)


@dataclass(frozen=True, eq=False)
class Trials:
    speakers: str  # The set's name.
    condition: str
    evidence: Floats  # (probes, speakers, EVIDENCE)
    same: NDArray[np.bool_]  # (probes, speakers)


def _as_is(clips: Sequence[Floats]) -> Sequence[Floats]:
    return clips


def _cut(seconds: float) -> Change:
    return lambda clips: [clip[: int(seconds * RATE)] for clip in clips]


def _narrow(clips: Sequence[Floats]) -> Sequence[Floats]:
    return [soxr.resample(soxr.resample(clip, RATE, 8000), 8000, RATE) for clip in clips]


def _joined(clips: Sequence[Floats]) -> Sequence[Floats]:
    return [np.concatenate(clips)]


def collect(
    model: Model, speakers: SpeakerSet, augmenter: Augmenter, seed: int, jobs: int = -1
) -> Iterator[Trials]:
    """The set's trials under each condition that a query may meet."""
    rng, plain, order = np.random.default_rng([seed, *speakers.name.encode()]), Effort(), model.gmm.order
    quarter = min(order, max(MIN_ORDER, order // 4))

    def anywhere(clips: Sequence[Floats]) -> Sequence[Floats]:
        return [augmenter.channel(rng)(clip, rng) for clip in clips]

    def through(channel: Channel) -> Change:
        return lambda clips: [channel(clip, rng) for clip in clips]

    shared = through(replace(augmenter.channel(rng), band_hz=None))
    microphone = through(Channel(gains=augmenter.channel(rng).gains))
    enrolments: dict[Change, list[tuple[str, Change, Effort]]] = defaultdict(list)
    enrolments[_as_is] = [
        ("as recorded", _as_is, plain),
        ("1.5 s", _cut(1.5), plain),
        ("0.9 s", _cut(0.9), plain),
        ("long", _joined, plain),
        ("every frame", _as_is, Effort(Decimation())),
        ("fixed:4", _as_is, Effort(Decimation(step=4))),
        ("fixed:10", _as_is, Effort(Decimation(step=10))),
        ("long excerpt", _joined, Effort(Decimation(step=4), audio_s=4.5)),
        ("excerpt", _as_is, Effort(Decimation(step=4), order=quarter, audio_s=1.46)),
        ("short excerpt", _as_is, Effort(Decimation(step=4), order=quarter, audio_s=0.74)),
        ("narrow probes", _narrow, plain),
        ("other rooms", anywhere, plain),
        *((f"order {n}", _as_is, Effort(order=n)) for n in sorted({quarter, MIN_ORDER}) if n < order),
    ]
    enrolments[_narrow] = [("narrow", _narrow, plain)]
    enrolments[shared] = [("one room", shared, plain)]
    enrolments[microphone] = [("one microphone", microphone, plain)]
    enrolments[lambda clips: _cut(5)(_joined(clips))] = [("short enrolment", _as_is, plain)]
    for change, conditions in enrolments.items():
        roster = _enrolled(model, speakers.enroll, change, jobs)
        for condition, probe_change, effort in conditions if roster.size > 1 else ():
            clips = [(name, clip) for name, own in speakers.probe.items() for clip in probe_change(own)]
            yield replace(_compared(roster, clips, effort, jobs), speakers=speakers.name, condition=condition)


def _enrolled(model: Model, clips: Clips, change: Change, jobs: int) -> Roster:
    def enrol(item: tuple[str, Sequence[Floats]]) -> Speaker | None:
        try:
            return Speaker(
                item[0], *enrolment.combine(model, [enrolment.hear(model, Audio(x, RATE)) for x in item[1]])
            )
        except TooLittleSpeechError:
            return None

    items, speakers = list(clips.items()), []
    for start in range(0, len(items), _GROUP):  # In order, since a change may draw random numbers.
        changed = [(name, change(own)) for name, own in items[start : start + _GROUP]]
        speakers += [one for one in in_parallel(enrol, changed, "enrolling", jobs) if one]
    return Roster.of(model, speakers)


def _compared(roster: Roster, clips: Sequence[tuple[str, Floats]], effort: Effort, jobs: int) -> Trials:
    model = roster.at_order(effort.order)
    names, templates = roster.templates(range(roster.size), effort.order)

    def compare(clip: tuple[str, Floats]) -> tuple[Floats, list[bool]] | None:
        probe = query.analyse(model, Audio(clip[1], RATE), effort)
        return (
            (evidence(model, probe, templates), [n == clip[0] for n in names])
            if isinstance(probe, Probe)
            else None
        )

    rows = list(filter(None, in_parallel(compare, clips, "trials", jobs)))
    found = np.array([row[0] for row in rows], np.float32).reshape(-1, len(names), len(EVIDENCE))
    return Trials("", "", found, np.array([row[1] for row in rows], bool).reshape(-1, len(names)))
