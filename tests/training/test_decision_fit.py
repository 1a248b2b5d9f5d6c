"""The decision's fit, on synthetic trials in which a shared set-up lifts everybody's scores."""

import numpy as np
import pytest

from voxsieve.model.calibration import FEATURES
from voxsieve.search.decision import Verdicts
from voxsieve_train.calibration import fit
from voxsieve_train.calibration.conditions import AS_RECORDED, EVERYDAY
from voxsieve_train.calibration.queries import draw
from voxsieve_train.calibration.trials import Trials, leaving_out

OWN, LENT = 60, 8
LIFTS = {AS_RECORDED: 0.0, "one room": 0.15}


def trials(name, condition, rng, probes=300, likeness=0.0):
    """Speakers whose numbers differ by a multiple of 3 have that `likeness`."""
    same = np.arange(probes)[:, None] % OWN == np.arange(OWN + LENT)
    lift = LIFTS[condition] * (np.arange(OWN + LENT) < OWN)
    features = np.zeros((*same.shape, len(FEATURES)), np.float32)
    kin = np.arange(probes)[:, None] % 3 == np.arange(OWN + LENT) % 3
    for score in range(3):
        features[..., score] = rng.normal(0.25 * same + likeness * kin + lift, 0.08)
    features[..., FEATURES.index("ltas distance")] = rng.normal(-10 * lift, 0.3, same.shape)
    return Trials(name, condition, features, same, ("a", "b") * (LENT // 2), EVERYDAY)


@pytest.fixture(scope="module")
def groups():
    rng = np.random.default_rng(0)
    return [trials(name, condition, rng) for name in "abc" for condition in LIFTS]


@pytest.fixture(scope="module")
def fitted(groups):
    return fit.fit(groups)


def named(calibration, condition, homes, rate=0.01):
    """The shares of new members' and new strangers' probes that get a name."""
    new = trials("new", condition, np.random.default_rng(1), probes=3000)
    rows = (np.arange(len(new.same))[:, None, None] * (OWN + LENT) + homes).reshape(-1, homes.shape[1])
    passed = Verdicts.of(calibration, new.features.reshape(-1, len(FEATURES)), rows, homes.shape[1]).named(
        rate
    )
    members = new.same.ravel()[rows].any(axis=1)
    return passed[members].mean(), passed[~members].mean()


@pytest.mark.parametrize("condition", LIFTS)
@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_new_strangers_stay_within_each_rate(fitted, condition, size):
    homes = np.arange(OWN).reshape(-1, size)
    (members, strangers), (_, more) = (named(fitted, condition, homes, rate) for rate in (0.01, 0.1))
    assert members > 0.8
    assert strangers <= 0.015
    assert strangers < more <= 0.15


def test_members_who_enrolled_elsewhere_open_no_door(fitted):
    homes = np.array([[odd, *range(OWN, OWN + 4)] for odd in range(20)])
    assert named(fitted, "one room", homes)[1] <= 0.03


def test_each_kind_of_household_is_drawn_as_its_name_says(fitted):
    rng, kinds = np.random.default_rng(0), set()
    for one in draw(trials("a", AS_RECORDED, rng, likeness=0.1), fitted, rng):
        kinds.add(one.kind)
        for verdicts, present in ((one.strangers, 0), (one.members, 1)):
            probes, homes = np.divmod(verdicts.rankings, OWN + LENT)
            assert ((probes % OWN == homes).sum(axis=1) == present).all()
            assert ((homes < OWN).sum(axis=1) == (1 if one.kind == "mixed" else verdicts.speakers)).all()
        probes, homes = np.divmod(one.strangers.rankings, OWN + LENT)
        assert (probes % 3 == homes % 3).all() == (one.kind == "alike")
    assert kinds == {"random", "alike", "mixed"}


def test_a_gallery_larger_than_any_in_the_fit_needs_more_evidence(fitted):
    features, ranking = np.full((5, len(FEATURES)), 0.2, np.float32), np.arange(5)[None]
    hundred, thousands = (fitted.margins(features, ranking, size, 0.01)[0] for size in (100, 10_000))
    assert thousands < hundred - 1


def test_a_fit_repeats(groups, fitted):
    again = fit.fit(groups)
    for part in ("weights", "tests", "thresholds", "odds"):
        assert np.array_equal(getattr(again, part), getattr(fitted, part))


def test_speakers_whom_training_heard_raise_the_thresholds(groups, fitted):
    assert (fit.fit(groups, unseen=False).thresholds > fitted.thresholds + 1).all()


def test_a_set_that_is_left_out_lends_no_speakers(groups):
    kept = leaving_out(groups, ["a"])
    assert {(one.set_name, one.elsewhere, one.same.shape[1]) for one in kept} == {
        (name, ("b",) * 4, OWN + 4) for name in "bc"
    }
