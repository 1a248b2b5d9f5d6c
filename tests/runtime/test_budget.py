"""The planner, on made-up costs. Real times belong to the benchmarks."""

import re

import numpy as np
import pytest

from voxsieve import Audio, Gallery
from voxsieve.audio.decode import read
from voxsieve.audio.excerpt import excerpt
from voxsieve.budget import planner, profile
from voxsieve.errors import OptionError
from voxsieve.options import QueryOptions


def made_up_ms(effort, seconds):
    gmm = effort.order / 256 * (0.05 + 0.05 * seconds / effort.decimation.step)
    return 0.1 + 0.003 * effort.shortlist + 0.1 * seconds + gmm


def made_up_costs(effort):
    return [made_up_ms(effort, seconds) for seconds in planner.LENGTHS_S]


def planned(budget_ms, seconds, **options):
    plan = planner.for_time(QueryOptions(budget_ms=budget_ms, **options), 256, made_up_costs)
    return plan(Audio(np.zeros(int(16000 * seconds), np.int8), 16000))


@pytest.mark.parametrize("seconds", [1, 4, 60])
def test_every_plan_fits_and_frames_go_before_order(seconds):
    floor = planner.floor_ms(QueryOptions(), 256, made_up_costs)
    efforts = [(budget, planned(budget, seconds)) for budget in np.geomspace(floor, 30, 80)]
    assert all(made_up_ms(effort, min(seconds, effort.audio_s)) <= budget for budget, effort in efforts)
    assert all(effort.decimation.step > 1 for _, effort in efforts if effort.order < 256)
    first, last = efforts[0][1], efforts[-1][1]
    assert (first.order, first.shortlist) == (64, 8)
    assert (last.order, last.shortlist, last.decimation.step) == (256, 15, 1)
    assert last.audio_s >= seconds


def test_the_users_choices_stand():
    effort = planned(0.5, 4, shortlist=20, order=128, decimate="fixed:5")
    assert (effort.shortlist, effort.order, effort.decimation.step) == (20, 128, 5)


def test_a_budget_below_the_floor_states_a_floor_that_works(demo_gallery, demo_clips):
    clip = read(demo_clips / "probe" / "john" / "1.opus")
    with pytest.raises(OptionError, match="floor") as refusal:
        demo_gallery.identify(clip, budget_ms=0.001)
    floor = float(re.search(r"floor of ([\d.]+) ms", str(refusal.value))[1])
    assert demo_gallery.identify(clip, budget_ms=floor).plan.embedder_frames < 200
    assert demo_gallery.identify(clip, budget_ms=1e9) == demo_gallery.identify(clip)


def test_the_profile_is_measured_once_for_a_machine(demo_file, demo_clips, monkeypatch):
    clip = demo_clips / "probe" / "john" / "1.opus"
    with Gallery(demo_file) as gallery:
        first = gallery.identify(clip, budget_ms=1e6)
    monkeypatch.delattr(profile.Profile, "_measure")
    with Gallery(demo_file) as gallery:
        assert gallery.identify(clip, budget_ms=1e6) == first


@pytest.mark.parametrize(("budget", "order"), [(25600, 256), (10240, 256), (5000, 64), (400, 16)])
def test_a_repeatable_budget(demo_gallery, demo_clips, budget, order):
    clip = Audio(np.tile(read(demo_clips / "probe" / "john" / "1.opus").samples, 10), 16000)
    result = demo_gallery.identify(clip, budget_gaussian_frames=budget)
    assert (result.plan.order, result.plan.frames) == (order, budget // order)
    assert result.plan.embedder_frames <= 4 * result.plan.frames
    assert result.candidates[0].name == "john"
    with pytest.raises(OptionError, match="floor of 320"):
        demo_gallery.identify(clip, budget_gaussian_frames=319)


def test_an_excerpt_spreads_over_the_loud_parts():
    time_s = np.arange(60 * 16000) / 16000
    loud = ((time_s > 5) & (time_s < 15)) | (time_s > 50)
    samples = np.sin(3000 * time_s) * np.where(loud, 1, 0.01)
    # The lowest digits are a slow clock, which tells where each piece came from.
    samples = np.round(samples, 3) + time_s / 1e6
    pieces = excerpt(Audio(samples, 16000), 3).samples
    origins = (pieces - np.round(pieces, 3)) * 1e6
    assert 2.9 <= len(origins) / 16000 <= 3
    assert loud[np.rint(origins * 16000).astype(int)].mean() > 0.9
    assert 0.3 < (origins < 30).mean() < 0.7


def test_an_excerpt_finds_a_little_speech_in_a_long_pause(demo_gallery, demo_clips):
    samples = np.random.default_rng(0).normal(0, 1e-3, 60 * 16000)
    speech = read(demo_clips / "probe" / "john" / "1.opus").samples
    samples[500000 : 500000 + len(speech)] += speech
    result = demo_gallery.identify(Audio(samples, 16000), budget_gaussian_frames=25600)
    assert result.name == "john"
    assert result.speech_s > 2
