"""The planner, on made-up costs. Real times belong to the benchmarks."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from voxsieve import Audio, Gallery
from voxsieve.audio.decode import read
from voxsieve.audio.excerpt import excerpt
from voxsieve.budget import costs, planner, profile
from voxsieve.errors import OptionError
from voxsieve.laps import Pace
from voxsieve.options import QueryOptions
from voxsieve.search import query


def made_up_ms(effort, steps, cold=True):
    """Until speech is found, in the embedder, and after it."""
    frames = min(costs.STEP_FRAMES * steps / effort.decimation.step, effort.decimation.most)
    gmm = effort.order / 256 * (0.05 + 0.0005 * frames) + 0.003 * effort.shortlist
    return np.array([0.01 * steps, 0.04 * steps, gmm]) + (0.08 if cold else 0.03)


def made_up_costs(effort):
    def curves(cold):
        before, between, after = np.transpose([made_up_ms(effort, steps, cold) for steps in costs.STEPS])
        return costs.Curves(before + between + after, before, between + after, after, np.zeros(len(after)))

    return costs.Costs(curves(True), curves(False))


def silence(seconds):
    return Audio(np.zeros(int(16000 * seconds), np.int8), 16000)


def planned(budget_ms, seconds, **options):
    plans = planner.Planner(256, lambda audio: made_up_costs)
    return plans.effort(QueryOptions(budget_ms=budget_ms, **options), silence(seconds))


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(ms=0.0)
    fake = SimpleNamespace(thread_time=lambda: now.ms / 1000, monotonic=lambda: now.ms / 1000)
    for module in (costs, planner):
        monkeypatch.setattr(module, "time", fake)
    return now


@pytest.mark.parametrize("seconds", [1, 4, 60])
def test_every_plan_fits_cold_and_frames_go_before_order(seconds):
    floor = planner.floor_ms(QueryOptions(), 256, made_up_costs)
    efforts = [(budget, planned(budget, seconds)) for budget in np.geomspace(floor, 30, 80)]
    for budget, effort in efforts:
        assert (
            made_up_ms(effort, min(100 * seconds, effort.speech_frames) / costs.STEP_FRAMES).sum() <= budget
        )
    assert all(effort.decimation.step > 1 for _, effort in efforts if effort.order < 256)
    first, last = efforts[0][1], efforts[-1][1]
    assert (first.order, first.shortlist) == (64, 8)
    assert (last.order, last.shortlist, last.decimation.step) == (256, 15, 1)
    assert last.audio_s >= seconds


def test_a_long_clip_keeps_time_for_the_check_on_its_majority():
    def dear(effort):
        return costs.Costs(*(c._replace(majority=[0.2] * len(costs.STEPS)) for c in made_up_costs(effort)))

    plans, options = planner.Planner(256, lambda audio: dear), QueryOptions(budget_ms=0.7)
    assert plans.effort(options, silence(4)) == planned(0.7, 4)
    assert plans.effort(options, silence(60)).speech_frames <= planned(0.7, 60).speech_frames - 3 * 36


def test_only_a_query_right_after_another_counts_on_warm_caches(clock):
    plans, frames = planner.Planner(256, lambda audio: made_up_costs), []
    for gap_ms in (0, 0.01, 5):
        clock.ms += gap_ms
        frames.append(plans.effort(QueryOptions(budget_ms=0.6), silence(60)).speech_frames)
        plans.end()
    assert frames[0] == frames[2] < frames[1]


@pytest.mark.parametrize("slowness", [1, 1.5, 3])
@pytest.mark.parametrize("budget_ms", [2, 4])
def test_a_slow_query_does_less_and_ends_in_time(clock, slowness, budget_ms):
    plans = planner.Planner(256, lambda audio: made_up_costs)
    effort, pace = plans.begin(QueryOptions(budget_ms=budget_ms), silence(60))
    clock.ms += slowness * made_up_ms(effort, effort.speech_frames / costs.STEP_FRAMES)[0]
    kept = pace.speech_frames(effort.speech_frames)
    assert (kept == effort.speech_frames) == (slowness == 1)
    _, embedder_ms, rest_ms = slowness * made_up_ms(effort, kept / costs.STEP_FRAMES)
    clock.ms += embedder_ms
    assert clock.ms + rest_ms <= budget_ms
    assert pace.is_late() == (kept == 72)  # With no more speech to give up, it gives up the GMM's frames.
    clock.ms = budget_ms
    assert pace.is_late()


def test_neither_a_plan_nor_a_late_query_goes_below_the_least_speech(clock):
    plans = planner.Planner(256, lambda audio: made_up_costs)
    options = QueryOptions(budget_ms=made_up_costs(planner.rungs(QueryOptions(), 256)[-1]).warm.whole[0])
    effort, pace = plans.begin(options, silence(60))
    clock.ms += 100
    assert effort.speech_frames == pace.speech_frames(1000) == 72


def test_the_query_obeys_its_pace(demo_gallery, demo_clips):
    class Hurried(Pace):
        def speech_frames(self, found):
            return 144

        def is_late(self):
            return True

    engine, clip = demo_gallery._handle.engine(), read(demo_clips / "enroll" / "john" / "1.opus")
    result = query.answer(engine.model, clip, engine.opened, pace=Hurried())
    assert (result.plan.embedder_frames, result.plan.frames, result.candidates[0].name) == (96, 29, "john")
    assert result.speech_s <= 1.44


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


@pytest.mark.parametrize(("budget", "order"), [(20480, 256), (10240, 256), (5000, 64), (400, 16)])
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
