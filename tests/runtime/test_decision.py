"""The rule that turns comparisons into a name: on a decision made by hand, and on the shipped one."""

import math
from dataclasses import replace

import numpy as np
import pytest

from voxsieve import Audio, Gallery, model_file
from voxsieve.audio.decode import read
from voxsieve.model.calibration import CONTEXT, FEATURES, Calibration
from voxsieve.search.decision import Verdict
from voxsieve.settings import DecisionSettings

RATES = (0.001, 0.01, 0.1, 0.5)


def row(names, **weights):
    return np.array([weights.get(name.replace(" ", "_").replace("-", "_"), 0) for name in names], np.float32)


# The score is the LLR. It must reach 2 + ln N at the default rate, and as much above the runners-up.
BY_HAND = Calibration(
    DecisionSettings(),
    row([*FEATURES, "one"], llr=1),
    np.array([[-100] * len(FEATURES), [100] * len(FEATURES)], np.float32),
    np.array([row(CONTEXT, llr=1, gallery_size=-1), row(CONTEXT, llr=1, runners_up_llr=-1)]),
    np.array([0.1, 0.01, 0.001], np.float32),
    np.array([1, 2, 3], np.float32),
    np.array([1, 2], np.float32),
    np.linspace(-5, 5, 101, dtype=np.float32),
)


def verdict(*scores, speakers=None, site_offset=0.0):
    features = np.array([row(FEATURES, llr=score) for score in scores])
    return Verdict(BY_HAND, list("abcdefgh"[: len(scores)]), features, speakers or len(scores), site_offset)


def outcome(decision):
    return decision[0] or decision[2]


@pytest.mark.parametrize(("rate", "threshold"), [(0.1, 1), (0.01, 2), (10**-2.5, 2.5), (0.001, 3)])
def test_the_stranger_rate_sets_the_threshold(rate, threshold):
    for score, expected in ((threshold + 0.01, "a"), (threshold - 0.01, "no_match")):
        assert outcome(verdict(score).identify(rate, 5)) == expected
        assert outcome(verdict(score).verify("a", rate)) == expected


def test_the_least_test_counts():
    assert verdict(-9, 4).margin(0.01) == pytest.approx(4 - math.log(2) - 2)  # A low runner-up is no help.
    assert verdict(6, 9).margin(0.01) == pytest.approx(9 - 6 / 2 - 2)


def test_a_short_shortlist_shares_the_rate_among_the_gallery():
    assert verdict(9, speakers=100).margin(0.01) == pytest.approx(verdict(9).margin(0.0001))
    assert verdict(9).margin(0.0001) == pytest.approx(9 - 4)


def test_a_site_offset_moves_the_threshold():
    assert outcome(verdict(2.5, site_offset=1).identify(0.01, 5)) == "no_match"
    assert outcome(verdict(2.5, site_offset=1).verify("a", 0.01)) == "no_match"
    assert outcome(verdict(1.5, site_offset=-1).identify(0.01, 5)) == "a"


def test_each_unknown_has_its_reason():
    assert outcome(verdict(9, 8.5).identify(0.01, 5)) == "too_close"
    assert outcome(verdict(9, 3).verify("b", 0.01)) == "other_member"
    assert outcome(verdict(0, -3).verify("b", 0.01)) == "no_match"
    assert outcome(verdict(9, 8.5).verify("b", 0.01)) == "b"  # One voice under two names.


def test_members_only_names_the_best_unless_two_are_close():
    assert outcome(verdict(-9, -7).identify(0.01, 5, members_only=True)) == "b"
    assert outcome(verdict(-7.1, -7).identify(0.01, 5, members_only=True)) == "too_close"
    assert outcome(verdict(-9, -7).verify("a", 0.01, members_only=True)) == "other_member"


@pytest.mark.parametrize("speakers", [5, 6, 19, 20, 1000])
def test_the_shipped_threshold_is_smooth_in_the_gallerys_size(speakers):
    calibration = model_file.load("default").calibration
    features = np.tile(calibration.limits.mean(axis=0), (5, 1))
    now, later = (
        Verdict(calibration, list("abcde"), features, n).margin(0.01) for n in (speakers, speakers + 1)
    )
    assert -1e-5 <= now - later <= 2 / speakers


@pytest.fixture(scope="module")
def blends(demo_clips):
    """From john's voice to a stranger's, in small steps."""
    john, stranger = (read(demo_clips / path).samples for path in ("enroll/john/1.opus", "stranger/1.opus"))
    length = min(len(john), len(stranger))
    cuts = np.linspace(length, 0, 40).astype(int)
    return [Audio(np.concatenate([john[:cut], stranger[cut:length]]), 16000) for cut in cuts]


def test_a_gallery_follows_the_stranger_rate(demo_gallery, blends):
    for ask in (
        demo_gallery.identify,
        lambda audio, **options: demo_gallery.verify("john", audio, **options),
    ):
        named = [sum(ask(audio, stranger_rate=rate).name == "john" for audio in blends) for rate in RATES]
        assert 0 < named[0] < named[1] < named[2] <= named[3]


def test_calibration_shuts_out_a_stranger_who_passed(tmp_path, demo_clips):
    # A threshold that is too low for this site: just below the weakest of its strangers.
    model, strangers = model_file.load("default"), sorted(demo_clips.glob("stranger/*"))
    for lowered in np.arange(0, 30, 0.5, dtype=np.float32):
        calibration = replace(model.calibration, thresholds=model.calibration.thresholds - lowered)
        content = model_file.to_bytes(replace(model, calibration=calibration))
        with Gallery(tmp_path / f"{lowered}.vox", create=True, model=content) as gallery:
            gallery.enroll("ljspeech", demo_clips / "probe" / "ljspeech")
            if all(map(gallery.identify, strangers)):
                assert gallery.calibrate(strangers).offset > 0
                assert not any(map(gallery.identify, strangers))
                assert gallery.identify(demo_clips / "enroll" / "ljspeech" / "1.opus")
                return
    pytest.fail("no threshold let the strangers in")
