"""Real guests, who sit beside the member whom they sound most like."""

from itertools import product

import numpy as np
import pytest

from voxsieve import Audio, Gallery, Listener
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE, to_mono

TURN_S, GAP_S = 3.0, 0.15


@pytest.fixture(scope="module")
def households(speech, tmp_path_factory):
    """For each guest: a gallery of five, its member who is most like them, and the clips of both."""
    root, found = speech / "eval" / "home", []
    names = sorted(path.name for path in (root / "probe").iterdir() if len(list(path.iterdir())) >= 4)[:24]
    clips = {
        name: [to_mono(read(path)) for path in sorted((root / "probe" / name).iterdir())[:4]]
        for name in names
    }
    clips = {name: [clip * np.float32(0.05 / clip.std()) for clip in own] for name, own in clips.items()}
    with Gallery(tmp_path_factory.mktemp("all") / "g", create=True) as everybody:
        analysed = {name: everybody.analyse(sorted((root / "enroll" / name).iterdir())) for name in names}
        vectors = np.array([everybody.embed(Audio(np.concatenate(clips[name]), RATE)) for name in names])
    for guest, cosines in zip(names, vectors @ vectors.T, strict=True):
        members = [names[at] for at in np.argsort(-cosines)[[1, 6, 11, 16, 21]]]
        gallery = Gallery(tmp_path_factory.mktemp(guest) / "g", create=True)
        for name in members:
            gallery.enroll(name, analysed[name], force=True)
        found.append((gallery, members[0], clips[members[0]], clips[guest]))
    yield found
    for gallery, *_ in found:
        gallery.close()


def diarized(gallery, samples):
    return [(turn.start_s, turn.end_s, turn.name) for turn in gallery.diarize(Audio(samples, RATE))]


def listened(gallery, samples):
    return [(one.start_s, one.end_s, one.result.name) for one in Listener(gallery).listen([samples])]


@pytest.mark.parametrize(("follow", "slack"), [(diarized, 2), (listened, 6)])
def test_a_guest_between_a_like_members_turns_is_named_little_more_than_alone(households, follow, slack):
    members = guests = guests_alone = 0
    for gallery, member, own, other in households:
        turns = [clip[: round(TURN_S * RATE)] for pair in zip(own, other, strict=True) for clip in pair]
        found = follow(gallery, np.concatenate([np.pad(turn, (0, round(GAP_S * RATE))) for turn in turns]))
        middles = np.arange(len(turns)) * (TURN_S + GAP_S) + TURN_S / 2
        names = [next((name for start, end, name in found if start <= at < end), None) for at in middles]
        members += names[::2].count(member)
        guests += sum(name is not None for name in names[1::2])
        guests_alone += sum(bool(gallery.identify(Audio(turn, RATE))) for turn in turns[1::2])
    assert guests <= guests_alone + slack and members >= len(households)  # Each of four times as many turns.


def test_a_few_seconds_of_a_member_do_not_carry_a_like_guest(households):
    """A guest who nearly matches alone is left out: no check can tell that clip from the member's."""
    passed = []
    for gallery, member, own, other in households:
        for theirs, at in product(range(4), range(3)):
            guest = np.concatenate(other[at : at + 2])[: 5 * RATE]
            if not gallery.verify(member, Audio(guest, RATE), stranger_rate=0.05):
                clip = np.insert(guest, at * len(guest) // 2, own[theirs][: 3 * RATE])
                passed.append(bool(gallery.verify(member, Audio(clip, RATE))))
    assert len(passed) > 100 and np.mean(passed) <= 0.045
