"""The rule that names the stretches of a recording, on made-up margins."""

import numpy as np

from voxsieve.settings import DecisionSettings
from voxsieve.turns.naming import Hearing, names
from voxsieve.turns.roster import Speaker

MEMBER = {"a": 6}, *[{"a": 3}] * 4


def named(*voices, members_only=False):
    """Each voice is its pooled margins, and then those of each of its turns, which last 2 s."""
    groups = np.array([group for group, (_, *own) in enumerate(voices) for _ in own])
    margins, pooled = [turn for _, *own in voices for turn in own], [voice[0] for voice in voices]
    weights, turns = np.full(len(groups), 2, np.float32), np.arange(len(groups))
    seconds = np.bincount(groups, weights)
    hearing = Hearing(margins, weights, turns, groups, pooled, seconds, seconds)
    return names(hearing, DecisionSettings(), members_only)


def test_a_near_miss_takes_the_name_of_a_members_voice_and_a_far_one_does_not():
    assert named((*MEMBER, {"a": -1}, {"a": -4})) == [*"aaaaa", None]
    assert named(({"a": -1}, {"a": -1})) == [None]


def test_a_voice_that_just_matches_is_a_guests_where_another_fits_the_member_better():
    like = {"a": 0.5}, *[{"a": 0.7}] * 2
    assert named(like) == [*"aa"]
    assert named(MEMBER, like) == [*"aaaa", None, None]


def test_a_chance_match_gives_way_to_the_rest_of_its_voice():
    assert named(({"a": -3}, {"a": 0.5}, {"a": -5}, {"a": -6})) == [None] * 3


def test_a_voice_that_fits_two_members_alike_gets_neither_name():
    assert named([{"a": 6, "b": 5.9}] * 3) == [None, None]


def test_where_no_stranger_is_expected_the_nearest_member_is_named():
    assert named([{"a": -6, "b": -8}] * 2, ({}, {}), members_only=True) == ["a", None]


def test_stretches_without_a_query_or_with_a_withdrawn_one_get_no_name():
    assert named(({}, {})) == [None]
    assert named((*MEMBER, {"a": -np.inf}))[-1] is None


def test_a_voice_that_was_asked_about_in_short_pieces_needs_no_more_for_having_many():
    speaker, one = Speaker(), np.zeros(1, np.intp)
    for _ in range(30):
        speaker.count({"a": 1}, 2.0)
    margins, weight = [speaker.margins(5)], np.full(1, 2, np.float32)
    hearing = Hearing(margins, weight, one, one, margins, [speaker.query_s], 30 * weight)
    assert speaker.query_s == 2 and names(hearing, DecisionSettings()) == ["a"]
