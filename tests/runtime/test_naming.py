"""The rule that names the stretches of a recording, on made-up voices and margins."""

import numpy as np

from voxsieve.settings import DecisionSettings
from voxsieve.turns.clusters import Voices
from voxsieve.turns.naming import Case, Hearing, names

A, B, C, D, GUEST = np.eye(5, dtype=np.float32)


def hearing(*voices, members=5):
    """Each voice is its pooled margins, and then a vector and margins for each of its turns."""
    groups = np.array([group for group, (_, *own) in enumerate(voices) for _ in own])
    vectors, margins = zip(*(turn for _, *own in voices for turn in own), strict=True)
    stretches = Voices(np.array(vectors), np.full(len(groups), 2, np.float32))
    pooled = [voice[0] for voice in voices]
    return Hearing(
        stretches, margins, np.arange(len(groups)), groups, stretches.merged(groups), pooled, members
    )


def named(*voices, members_only=False):
    return names(hearing(*voices), DecisionSettings(), members_only)


def member(name, vector):
    return {name: 6}, *[(vector, {name: 3})] * 3


def test_a_near_miss_is_named_only_if_it_sounds_like_the_members_other_turns():
    for vector, name in ((A, "a"), (GUEST, None)):
        assert named((*member("a", A), (vector, {"a": -2})), member("b", B))[:4] == [*"aaa", name]


def test_a_guest_who_just_matches_is_refused_where_the_member_has_another_voice():
    assert named(member("a", A), member("b", B), ({"a": 0.5}, *[(GUEST, {"a": 0.3})] * 3))[6:] == [None] * 3


def test_a_chance_match_gives_way_to_the_rest_of_its_voice():
    assert named(({"a": -3}, *((GUEST, {"a": margin}) for margin in (0.5, -5, -6)))) == [None] * 3


def test_a_voice_needs_less_as_the_member_who_is_left():
    voices = member("a", A), member("b", B), member("c", C), ({"d": 0}, (D, {"d": 0}))
    left, among_many = (Case.of(hearing(*voices, members=members)).chances()[-1] for members in (4, 400))
    assert left > among_many


def test_a_voice_that_fits_two_members_alike_gets_neither_name():
    both = {"a": 6, "b": 5.9}
    assert named((both, (A, both), (A, both))) == [None, None]


def test_where_no_stranger_is_expected_the_nearest_member_is_named():
    far = {"a": -6, "b": -8}
    assert named((far, (A, far)), ({}, (B, {})), members_only=True) == ["a", None]


def test_stretches_without_a_query_or_with_a_withdrawn_one_get_no_name():
    assert named(({}, (A, {}))) == [None]
    assert named((*member("a", A), (A, {"a": -np.inf})))[-1] is None
