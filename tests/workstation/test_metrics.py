import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm
from sklearn.metrics import det_curve, roc_curve, top_k_accuracy_score

from voxsieve_train.evaluation.metrics import Det, cmc, ranks

# Few distinct values, so that ties within and between the two kinds are common.
tied_scores = st.lists(st.integers(-6, 6), min_size=1, max_size=30)


def trials(targets, others):
    return np.array([*targets, *others], np.float32), np.arange(len(targets) + len(others)) < len(targets)


@given(tied_scores, tied_scores)
def test_eer_and_min_dcf_agree_with_scikit_learn(targets, others):
    scores, same = trials(targets, others)
    false_alarms, hits, _ = roc_curve(same, scores)
    steps = np.arange(len(hits))
    crossing = brentq(np.interp, 0, steps[-1], (steps, 1 - hits - false_alarms), xtol=1e-13)
    det = Det.of(scores, same)
    assert det.eer == pytest.approx(np.interp(crossing, steps, false_alarms), abs=1e-9)
    assert det.min_dcf == pytest.approx((0.01 * (1 - hits) + 0.99 * false_alarms).min() / 0.01)


@given(tied_scores, tied_scores)
def test_every_point_of_scikit_learns_det_lies_on_ours(targets, others):
    scores, same = trials(targets, others)
    det, (false_alarms, misses, _) = Det.of(scores, same), det_curve(same, scores)
    # Misses less false alarms rises along the curve, so it serves as the curve's parameter.
    assert np.interp(misses - false_alarms, det.misses - det.false_alarms, det.misses) == pytest.approx(
        misses
    )


def test_eer_of_two_normal_distributions_is_the_textbook_value():
    rng = np.random.default_rng(0)
    det = Det.of(*trials(rng.normal(2, 1, 50_000), rng.normal(0, 1, 50_000)))
    assert det.eer == pytest.approx(norm.cdf(-1), abs=0.003)


def test_a_probe_without_speech_is_a_miss_and_one_kind_of_trial_gives_no_curve():
    assert Det.of(*trials([-np.inf, 2, 3, 4], [0, 1])).min_dcf == 0.25
    assert Det.of(*trials([1, 2], [])) is None


def test_cmc_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores, truth = rng.normal(size=(200, 12)), np.arange(200) % 12
    expected = [top_k_accuracy_score(truth, scores, k=k) for k in (1, 2, 5, 10)]
    assert cmc(ranks(scores, truth), (1, 2, 5, 10)) == pytest.approx(expected)


def test_a_tie_counts_against_the_speaker_and_no_score_is_never_found():
    assert ranks(np.array([[1.0, 1.0], [-np.inf, -np.inf]]), np.array([0, 0])).tolist() == [2, np.inf]
