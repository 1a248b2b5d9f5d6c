"""Each tuned kernel against a few lines of plain NumPy, on small random models."""

from dataclasses import replace

import numpy as np
import pytest
from numba import njit

from voxsieve import model_file
from voxsieve.arrays import pad_rows, quantise
from voxsieve.errors import OptionError
from voxsieve.frontend.decimation import parse
from voxsieve.kernels import linalg
from voxsieve.kernels.matmul import panels
from voxsieve.model import embedder, extractor
from voxsieve.model.calibration import QUALITY_MEASURES
from voxsieve.model.gmm import Gmm
from voxsieve.model.nap import NapBasis, inner_products
from voxsieve.model.statistics import Statistics
from voxsieve.search import prescreen
from voxsieve.search.llr import llr
from voxsieve.speakers import bits, quality
from voxsieve.speakers.bits import Layout

SHAPES = [(16, 39, 1), (21, 5, 17), (64, 48, 100)]  # Order, dimensions, frames.


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@njit
def kernel_product(left, right):
    return linalg.product(left, right)


def floats(*arrays):
    return [array.astype(np.float32) for array in arrays]


def mixture(rng, order, dimensions, frames):
    size = (order, dimensions)
    gmm = Gmm(
        *floats(rng.dirichlet(np.full(order, 9)), rng.normal(0, 0.4, size), rng.uniform(0.6, 1.5, size))
    )
    return gmm, rng.normal(size=(frames, dimensions))


def log_densities(gmm, x, means=None):
    squares = (x[:, None] - (gmm.means if means is None else means)) ** 2 / gmm.variances
    return np.log(gmm.weights) - 0.5 * (squares + np.log(2 * np.pi * gmm.variances)).sum(axis=2)


@pytest.mark.parametrize("shape", SHAPES)
def test_alignment_keeps_each_frames_best_gaussians(rng, shape):
    gmm, x = mixture(rng, *shape)
    densities = log_densities(gmm, x)
    best = np.argsort(-densities, axis=1)[:, :5]
    kept = np.exp(np.take_along_axis(densities, best, 1))
    alignment = gmm.align(pad_rows(x), 5)
    np.testing.assert_array_equal(alignment.gaussians[:, : len(x)].T, best)
    np.testing.assert_allclose(
        alignment.posteriors[:, : len(x)].T, kept / kept.sum(1, keepdims=True), atol=1e-4
    )
    assert alignment.fit == pytest.approx(densities.max(axis=1).mean(), abs=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_map_adaptation_follows_equations_2_and_3(rng, shape):
    gmm, x = mixture(rng, *shape)
    posteriors = np.exp(log_densities(gmm, x))
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    n = posteriors.sum(axis=0)[:, None]
    adapted = n / (n + 16) * (posteriors.T @ x / n) + 16 / (n + 16) * gmm.means
    parts = [Statistics.of(gmm, gmm.align(pad_rows(part), gmm.order)) for part in np.array_split(x, 2)]
    supervector = (parts[0] + parts[1]).supervector(16)[:, : x.shape[1]]
    np.testing.assert_allclose(gmm.means + supervector * np.sqrt(gmm.variances), adapted, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("speakers", [1, 15, 37])
def test_llr_is_the_mean_log_likelihood_ratio_on_the_best_gaussians(rng, shape, speakers):
    gmm, x = mixture(rng, *shape)
    offsets = pad_rows(rng.integers(-31, 32, (speakers, *gmm.means.shape))).astype(np.int8)
    steps, weights = floats(rng.uniform(0, 0.02, (speakers, gmm.order)), rng.uniform(1, 3, len(x)))
    best = np.argsort(-log_densities(gmm, x), axis=1)[:, :5]

    def likelihood(means):
        on_best = np.take_along_axis(log_densities(gmm, x, means), best, 1)
        return np.average(np.logaddexp.reduce(on_best, axis=1), weights=weights)

    moves = (offsets * steps[..., None])[..., : x.shape[1]] * np.sqrt(gmm.variances)
    expected = [likelihood(gmm.means + move) - likelihood(gmm.means) for move in moves]
    np.testing.assert_allclose(
        llr(gmm, gmm.align(pad_rows(x), 5, weights), offsets, steps), expected, atol=2e-4
    )
    some = np.arange(speakers)[::-2].copy()
    found = llr(gmm, gmm.align(pad_rows(x), 5, weights), offsets, steps, some)
    np.testing.assert_allclose(found, expected[::-2], atol=2e-4)


def test_compensation_removes_the_channel_directions(rng):
    weights, population, probe = floats(rng.dirichlet(np.ones(8)), *rng.normal(size=(2, 8, 16)))
    offsets, (steps,) = rng.integers(-31, 32, (3, 8, 16), np.int8), floats(rng.random((3, 8)))
    channels = NapBasis(*quantise(np.linalg.qr(rng.normal(size=(128, 4)))[0].T))
    basis = channels.directions * channels.scales[:, None]
    mine, *theirs = (
        ((v - population) * np.sqrt(weights)[:, None]).ravel() for v in (probe, *(offsets * steps[..., None]))
    )
    rows = np.array([2, 0, 1])
    scaled, position, length = channels.split(probe, population, weights)
    np.testing.assert_allclose(position, basis @ mine, atol=1e-4)
    assert length == pytest.approx(np.linalg.norm(mine - basis.T @ basis @ mine), rel=1e-3)
    np.testing.assert_allclose(
        inner_products(scaled, population, weights, offsets, steps, rows),
        np.array(theirs)[rows] @ mine,
        atol=1e-3,
    )


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_matrix_products(rng, rows):
    left, right, vector = floats(rng.normal(size=(rows, 15)), rng.normal(size=(12, 32)), rng.normal(size=48))
    np.testing.assert_allclose(kernel_product(left, panels(right)), left[:, :12] @ right, atol=1e-5)
    codes = rng.integers(-127, 128, (4 * rows, 48), np.int8)
    np.testing.assert_allclose(linalg.project(codes, vector), codes @ vector, atol=1e-3)


def test_order_statistics_equal_a_sort(rng):
    (values,) = floats(np.r_[0, 0, 1e-42, 3, 3, 1e30, np.inf, rng.exponential(size=94)])
    assert [linalg.nth_smallest(values, n) for n in range(len(values))] == np.sort(values).tolist()


@pytest.mark.parametrize("length", [5, 64, 200])
def test_bits_are_packed_as_numpy_packs_them(rng, length):
    sides, signs, levels = floats(rng.integers(-2, 3, 128), *rng.integers(-2, 3, (2, length)))
    parts = [np.pad(part, (0, -len(part) % 64)) for part in (sides > 0, signs >= 0, levels >= 1)]
    expected = np.packbits(np.concatenate(parts), bitorder="little")
    assert bits._words(sides, signs, levels, 1.0).tobytes() == expected.tobytes()


@pytest.mark.parametrize("largest", [-7.0, 1e30, -np.inf, np.nan, -np.nan])
@pytest.mark.parametrize("at", [0, 50, 100])
def test_the_peak_is_the_largest_magnitude(rng, largest, at):
    (values,) = floats(rng.normal(size=101))
    values[at], values.flags.writeable = largest, bool(at)
    np.testing.assert_equal(linalg.peak(values), np.abs(values).max())
    assert len(linalg.peak.overloads) == 1  # Read-only samples use the same code.


@pytest.mark.parametrize("weighs_frames", [False, True])
def test_pooling_and_projection(rng, weighs_frames):
    frames, centres, scales, bias = floats(
        rng.normal(0, 2, (9, 48 + weighs_frames)), rng.normal(size=(16, 32)), *rng.random((2, 8))
    )
    projection = rng.integers(-127, 128, (8, 512), np.int8)
    talker = 1 / (1 + np.exp(-frames[:, 48:])) if weighs_frames else np.ones((9, 1))
    shares = talker * np.exp(frames[:, :16]) / np.exp(frames[:, :16]).sum(axis=1, keepdims=True)
    n = shares.sum(axis=0)[:, None]
    pooled = (shares.T @ frames[:, 16:48] - n * centres) / (n + 0.5 * n.mean())
    counts, sums, found = embedder._pool(frames, 16, 32)
    unit, norm = embedder._embedding(counts, sums, 0.5, centres, projection, scales, bias)
    np.testing.assert_allclose(found, talker[:, 0], atol=1e-6)
    np.testing.assert_allclose(unit * np.exp(norm), projection @ pooled.ravel() * scales + bias, atol=0.05)


def test_only_frames_between_two_outputs_of_the_talker_are_kept():
    (talker,) = floats(np.array([0.1, 0.9, 0.8, 0.2]))
    kept, share = extractor._talkers_frames(np.arange(100, 124), talker, (np.arange(24) + 3) // 6, 0.3)
    assert (kept.tolist(), share) == (list(range(109, 115)), pytest.approx(0.5))


def test_the_cohort_score_is_the_mean_of_the_nearest_cosines(rng):
    cohort, (vector,) = rng.integers(-127, 128, (64, 16), np.int8), floats(rng.normal(size=16))
    expected = np.sort(cohort / 127 @ vector / np.linalg.norm(vector))[-16:].mean()
    ones = np.ones(5, np.float32)
    found = quality._measures(1.0, ones, ones, 1.0, vector, cohort, 16, ones, ones)
    assert found[QUALITY_MEASURES.index("cohort score")] == pytest.approx(expected, abs=1e-4)


def filled_screen(rng, layout, speakers):
    rows = rng.integers(0, 2**64, (speakers + 1, layout.words), np.uint64)
    screen = prescreen.Screen(layout, lambda slot: rows[1 + slot].tobytes(), 0.35)
    screen.reserve(speakers)
    screen.put(np.arange(speakers), rows[1:])
    ends = 64 * layout.code_words, 64 * (layout.code_words + layout.bit_words)
    return screen, rows[0], np.hsplit(np.unpackbits(rows.view(np.uint8), axis=1).astype(int), ends)


@pytest.mark.parametrize("code_words", [0, 8])
@pytest.mark.parametrize("masks_up_to", [10, 100])
def test_the_prescreen_counts_masked_agreements(rng, monkeypatch, code_words, masks_up_to):
    monkeypatch.setattr(prescreen, "MASKS_UP_TO", masks_up_to)
    screen, probe, (codes, signs, masks) = filled_screen(rng, Layout(code_words, 37), 50)

    def plain(both):
        agreement = (both * (1 - 2 * (signs[0] ^ signs[1:]))).sum(axis=1) / masks[0].sum()
        return agreement + 0.35 * (1 - 2 * (codes[0] ^ codes[1:])).sum(axis=1) / 512

    masked = plain(masks[0] * masks[1:])
    in_memory = masked if masks_up_to > 50 else plain(masks[0])
    np.testing.assert_allclose(screen.similarities(probe, np.arange(50)), in_memory, atol=1e-6)
    best = np.sort(masked[in_memory.argsort()[-21:]])[-7:]
    np.testing.assert_allclose(np.sort(masked[screen.shortlist(probe, 7)]), best, atol=1e-6)


def test_a_large_gallery_reads_only_the_live_slots_with_the_nearest_codes(rng, monkeypatch):
    monkeypatch.setattr(prescreen, "FINALISTS", 40)
    screen, probe, (codes, _, _) = filled_screen(rng, Layout(8, 3), 1000)
    screen.live[::3] = False
    distances = np.where(screen.live, (codes[0] ^ codes[1:]).sum(axis=1), 9999)
    finalists = screen.nearest_codes(probe[:8], 40)
    np.testing.assert_array_equal(np.sort(distances[finalists]), np.sort(distances)[:40])
    assert set(screen.shortlist(probe, 5)) < set(finalists)
    screen.live[5:] = False
    assert sorted(screen.shortlist(probe, 5)) == [1, 2, 4]


def test_decimation():
    frames, ones = pad_rows(np.arange(12.0)[:, None] // [4, 1e9]), np.ones(2, np.float32)
    frames[:, 2] = np.arange(12)  # Outside the two dimensions that count: it tells the frames apart.

    def kept(text):
        chosen, weights = parse(text)(frames, ones)
        return chosen[:, 2].tolist(), weights if weights is None else weights.tolist()

    assert kept("none") == kept("adaptive:99") == (list(range(12)), None)
    assert kept("fixed:5") == ([0, 5, 10], None)
    assert kept("adaptive:3") == ([2, 6, 10], None)
    assert kept("variable:0.5") == ([0, 4, 8], [1, 1, 1])
    assert kept("variable:1.5") == ([0, 8], pytest.approx([4 / 3, 2 / 3]))


@pytest.mark.parametrize(("found", "scored"), [(50, 50), (300, 96), (1000, 250)])
def test_automatic_decimation_needs_an_embedder(found, scored):
    frames, ones = np.zeros((found, 16), np.float32), np.ones(2, np.float32)
    models = (model := model_file.load("default")), replace(model, embedder=None)
    assert [len(parse(None)(frames, ones, m.enough_frames(found))[0]) for m in models] == [scored, found]


@pytest.mark.parametrize(
    "text", ["", "fixed", "fixed:0", "fixed:1.5", "adaptive:-1", "variable:nan", "half:2"]
)
def test_a_bad_decimation_is_refused(text):
    with pytest.raises(OptionError, match="fixed:N"):
        parse(text)
