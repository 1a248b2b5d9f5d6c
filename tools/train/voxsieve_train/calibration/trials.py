"""Calibration trials: probes against the speakers of their own set, and against some from elsewhere."""

import operator
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, Audio
from voxsieve.errors import TooLittleSpeechError
from voxsieve.model.model import Model
from voxsieve.search import query
from voxsieve.search.index import Index, Speaker
from voxsieve.search.rescoring import rescore
from voxsieve.speakers import enrolment, learning
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.batch import in_parallel
from voxsieve_train.calibration.conditions import (
    AS_RECORDED,
    ORDINARY,
    Change,
    Condition,
    Stakes,
    as_is,
    conditions,
)
from voxsieve_train.store import Voice

Clips = Mapping[str, Sequence[Floats]]  # Each speaker's recordings, at RATE.
_PROBE = 4 * RATE
_GROUP = 16  # Speakers whose changed recordings are held at once.
_SPEAKERS, _PROBES = 56, 4  # A simulated condition draws this many speakers, and this many probes of each.
_MOST_SPEAKERS = 400  # Of a set as it was recorded.
_ELSEWHERE = 8  # Speakers that each set lends to mixed households.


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
            rest = voice.samples(middle, min(voice.length - middle, _PROBES * _PROBE))
            enroll[str(i)] = [voice.samples(0, min(middle, 20 * RATE))]
            probe[str(i)] = np.array_split(rest, max(1, round(len(rest) / _PROBE)))
        return cls(name, enroll, probe)


@dataclass(frozen=True, eq=False)
class Trials:
    """Each probe against each speaker. The set's own speakers come first, then those from elsewhere."""

    set_name: str
    condition: str
    features: Floats  # (probes, speakers, FEATURES)
    same: NDArray[np.bool_]  # (probes, speakers)
    elsewhere: tuple[str, ...]  # The set that each of the last speakers belongs to.
    stakes: Stakes = ORDINARY

    @property
    def own(self) -> int:
        return self.same.shape[1] - len(self.elsewhere)


def leaving_out(groups: Iterable[Trials], sets: Collection[str]) -> list[Trials]:
    """The trials in which no speaker of these sets takes part."""

    def without(one: Trials) -> Trials:
        kept = np.array([True] * one.own + [name not in sets for name in one.elsewhere])
        elsewhere = tuple(name for name in one.elsewhere if name not in sets)
        return replace(
            one, features=one.features.compress(kept, 1), same=one.same[:, kept], elsewhere=elsewhere
        )

    return [without(one) for one in groups if one.set_name not in sets]


def collect(
    model: Model, sets: Sequence[SpeakerSet], augmenter: Augmenter, seed: int, jobs: int = -1
) -> Iterator[Trials]:
    """Each set's trials under each condition that a query may meet."""
    lent = [
        (one.name, speaker)
        for one in sets
        for speaker in _enrolled(model, dict(islice(one.enroll.items(), _ELSEWHERE)), as_is, jobs)
    ]
    for one in sets:
        rng = np.random.default_rng([seed, *one.name.encode()])
        for change, alike in groupby(conditions(augmenter, model.gmm.order, rng), lambda c: c.enrolment):
            names = rng.permutation(list(one.enroll))[: _MOST_SPEAKERS if change is as_is else _SPEAKERS]
            enrolled = _enrolled(model, {name: one.enroll[name] for name in names.tolist()}, change, jobs)
            for condition in alike if len(enrolled) > 1 else ():
                speakers, clips = _drawn(model, enrolled, one.probe, condition, rng)
                others = lent if condition.mixed else []
                index = Index.of(model, [*speakers, *(speaker for _, speaker in others)])
                if found := _compared(index, clips, condition, jobs):
                    yield Trials(
                        one.name, condition.name, *found, tuple(name for name, _ in others), condition.stakes
                    )


def _drawn(
    model: Model, enrolled: Sequence[Speaker], probes: Clips, condition: Condition, rng: np.random.Generator
) -> tuple[list[Speaker], list[tuple[str, Floats]]]:
    """The speakers of one condition, and their probes as it changes them."""
    whole, speakers, clips = condition.name == AS_RECORDED, [], []
    most = _PROBES * (4 if whole else 2 if condition.confirmed else 1)
    for i in rng.permutation(len(enrolled))[: None if whole else _SPEAKERS]:
        speaker = enrolled[i]
        own = probes.get(speaker.name, ())
        changed = condition.probes([own[j] for j in rng.permutation(len(own))[:most]]) if own else ()
        taught = len(changed) // 2 if condition.confirmed else 0
        speakers.append(_confirmed(model, speaker, changed[:taught], condition.confirmed))
        clips += [(speaker.name, clip) for clip in changed[taught:]]
    return speakers, clips


def _confirmed(model: Model, speaker: Speaker, clips: Sequence[Floats], times: int) -> Speaker:
    learnt = []
    for clip in clips:
        with suppress(query.NoProbe):
            learnt.append(query.analyse(model, Audio(clip, RATE)).voiceprint)
    return learning.extended(model, speaker, reduce(operator.add, learnt * times)) if learnt else speaker


def _enrolled(model: Model, clips: Clips, change: Change, jobs: int) -> list[Speaker]:
    def enrol(item: tuple[str, Sequence[Floats]]) -> Speaker | None:
        try:
            analysed = [enrolment.analyse(model, Audio(samples, RATE)) for samples in item[1]]
        except TooLittleSpeechError:
            return None
        return Speaker(item[0], *enrolment.combine(model, analysed))

    items, speakers = list(clips.items()), []
    for start in range(0, len(items), _GROUP):  # In order, since a change may draw random numbers.
        changed = [(name, change(own)) for name, own in items[start : start + _GROUP]]
        speakers += [one for one in in_parallel(enrol, changed, "enrolling", jobs) if one]
    return speakers


def _compared(
    index: Index, clips: Sequence[tuple[str, Floats]], condition: Condition, jobs: int
) -> tuple[Floats, NDArray[np.bool_]] | None:
    names, templates = index.templates(range(index.size), condition.effort.order)

    def compare(clip: tuple[str, Floats]) -> tuple[Floats, list[bool]] | None:
        try:
            probe = query.analyse(index.model, Audio(clip[1], RATE), condition.effort)
        except query.NoProbe:
            return None
        return rescore(probe, templates), [name == clip[0] for name in names]

    rows = list(filter(None, in_parallel(compare, clips, "trials", jobs)))
    return (np.array([row[0] for row in rows]), np.array([row[1] for row in rows])) if rows else None
