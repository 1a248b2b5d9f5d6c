"""EM and the mixture's scores against scikit-learn."""

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from voxsieve.arrays import pad_rows
from voxsieve_train import em


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    return rng.normal(0, 2, (12, 10))[rng.integers(12, size=40000)] + rng.normal(size=(40000, 10))


def fitted(frames, order, iterations=3, **options):
    return list(em.fit(pad_rows(frames), frames.shape[1], order, iterations, **{"seed": 0, **options}))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("order", [16, 21])
def test_an_iteration_and_the_posteriors_equal_scikit_learns(frames, order):
    start = fitted(frames, order)[-1][0]
    weights = start.weights.astype(float) / start.weights.astype(float).sum()
    initial = {"weights_init": weights, "means_init": start.means, "precisions_init": 1 / start.variances}
    theirs = GaussianMixture(
        order, covariance_type="diag", max_iter=1, reg_covar=0, init_params="random", **initial
    )
    theirs.fit(frames)
    ours, likelihood = em.step(start, pad_rows(frames))
    assert likelihood == pytest.approx(theirs.lower_bound_, abs=1e-4)
    np.testing.assert_allclose(ours.weights, theirs.weights_, atol=1e-5)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=1e-3)
    np.testing.assert_allclose(ours.variances, theirs.covariances_, atol=1e-3)

    alignment, posteriors = ours.align(pad_rows(frames[:64]), order), np.zeros((order, 64))
    np.put_along_axis(posteriors, alignment.gaussians[:, :64], alignment.posteriors[:, :64], 0)
    np.testing.assert_allclose(posteriors.T, theirs.predict_proba(frames[:64]), atol=1e-3)


def test_likelihood_rises_and_the_seed_alone_decides_the_result(frames):
    steps = fitted(frames, 16, 8, jobs=1)
    assert (np.diff([likelihood for _, likelihood in steps[-8:]]) > -1e-5).all()
    np.testing.assert_array_equal(steps[-1][0].means, fitted(frames, 16, 8, jobs=2)[-1][0].means)
    assert not np.array_equal(steps[-1][0].means, fitted(frames, 16, 8, seed=1)[-1][0].means)


def test_variances_have_a_floor(frames):
    stuck = np.where(np.arange(len(frames))[:, None] % 2, frames, 9.0)
    assert (fitted(stuck, 16)[-1][0].variances >= 0.999 * em.VARIANCE_FLOOR * stuck.var(axis=0)).all()
