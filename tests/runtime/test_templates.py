"""Bits, the calibration's features and reduced orders against their definitions, on the shipped model."""

from dataclasses import replace

import numpy as np
import pytest

from voxsieve import model_file
from voxsieve.audio.decode import read
from voxsieve.model.calibration import FEATURES
from voxsieve.search import query
from voxsieve.search.index import Index, Speaker
from voxsieve.search.rescoring import rescore
from voxsieve.speakers import bits, enrolment, template
from voxsieve.speakers.lower_order import Reduction


@pytest.fixture(scope="module")
def model():
    return model_file.load("default")


@pytest.fixture(scope="module")
def clips(demo_clips):
    return [read(path) for path in sorted(demo_clips.glob("enroll/john/*"))]


def unpacked(model, words):
    layout = bits.Layout.of(model)
    flags = np.unpackbits(words.view(np.uint8), bitorder="little").astype(bool)
    return np.split(flags, [64 * layout.code_words, 64 * (layout.code_words + layout.bit_words)])


def test_the_printed_prescreen_follows_equations_5_to_9(model, clips):
    model = replace(model, embedder=None, match=replace(model.match, prescreen="printed", reliable_bits=3096))
    heard = [enrolment.analyse(model, clip) for clip in clips]
    observed = np.array([part for one in heard for part in one.observations]).reshape(
        -1, model.population.size
    )
    difference = observed.mean(axis=0) - model.population.ravel()
    reliability = np.abs(difference) / (observed.std(axis=0, ddof=1) + 1e-20)
    speaker = Speaker("john", *enrolment.combine(model, heard))
    _, signs, mask = unpacked(model, speaker.bits)
    np.testing.assert_array_equal(signs, difference >= 0)
    assert mask.sum() == 3096
    assert reliability[mask].min() >= reliability[~mask].max()

    index, probe = Index.of(model, [speaker]), query.analyse(model, clips[0])
    distance = (((probe.supervector >= model.population).ravel() ^ signs) & mask).sum() / 3096
    similarity = index.screen.similarities(probe.bits(index.model), np.arange(1))[0]
    assert similarity == pytest.approx((1 - 2 * distance) * 3096 / len(signs), abs=1e-6)


def test_the_default_bits_keep_the_best_attested_elements(model, clips):
    voiceprint = (heard := enrolment.analyse(model, clips[0])).voiceprint
    code, signs, mask = unpacked(model, enrolment.combine(model, [heard])[1])
    counts = voiceprint.statistics.counts[:, None] + model.match.relevance
    difference = voiceprint.statistics.sums / counts - model.population
    reliability = (np.abs(difference) * np.sqrt(counts)).ravel()
    assert (signs == (difference.ravel() >= 0)).mean() > 0.999
    assert mask.sum() == model.match.reliable_bits
    assert reliability[mask].min() >= reliability[~mask].max() - 1e-5
    assert (code == (model.embedder.planes @ voiceprint.embedding > 0)).mean() > 0.99


def test_the_features_are_what_their_names_say(model, clips):
    templates = enrolment.combine(model, [enrolment.analyse(model, clips[0])])[0]
    probe = query.analyse(model, clips[1])
    found = dict(zip(FEATURES, rescore(probe, templates)[0], strict=True))
    mine, theirs = probe.voiceprint, template.unpack(model, templates[0])
    basis = model.nap.directions * model.nap.scales[:, None]

    def cosine(a, b):
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    def compensated(voiceprint):
        centred = voiceprint.statistics.supervector(model.match.relevance) - model.population
        scaled = (centred * np.sqrt(model.gmm.weights)[:, None]).ravel()
        return scaled - basis.T @ (basis @ scaled)

    expected = {
        "supervector": cosine(compensated(mine), compensated(theirs)),
        "embedding": cosine(mine.embedding, theirs.embedding),
        "occupancy overlap": cosine(np.sqrt(mine.statistics.counts), np.sqrt(theirs.statistics.counts)),
        "ltas distance": np.log(0.1 + np.std(mine.ltas - theirs.ltas)),
        "probe speech": np.log(mine.speech_s),
        "speaker supervector norm": np.log(np.linalg.norm(compensated(theirs))),
        "order": np.log(model.gmm.order),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("order", [16, 100])
def test_merging_keeps_the_mixtures_moments_and_a_speakers_frames(model, clips, order):
    reduction = Reduction.of(model, order)

    def moments(gmm):
        return np.concatenate([gmm.weights @ gmm.means, gmm.weights @ (gmm.variances + gmm.means**2)])

    assert reduction.model.gmm.order == order
    np.testing.assert_allclose(moments(reduction.model.gmm), moments(model.gmm), atol=1e-4)
    full = enrolment.combine(model, [enrolment.analyse(model, clips[0])])[0]
    counts = np.bincount(reduction.groups, full["counts"][0])
    np.testing.assert_allclose(reduction.template(full)["counts"][0], counts, rtol=1e-4)


def test_long_speech_goes_through_the_embedder_in_parts(model, clips):
    logs, speech = model.features.front.log_powers(clips[0].samples)
    bands = model.features.front.bands(logs, speech.frames)
    assert model.embedder(np.tile(bands, (7, 1)))[0] @ model.embedder(bands)[0] > 0.98
