"""Between the trained network and the runtime's int8 embedder."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from voxsieve.arrays import Floats, quantise
from voxsieve.audio.samples import RATE
from voxsieve.errors import OptionError
from voxsieve.frontend.features import FrontEnd
from voxsieve.model.embedder import Embedder
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.batch import progress
from voxsieve_train.neural import tflite
from voxsieve_train.neural.examples import Examples
from voxsieve_train.neural.layout import EMBEDDING, SETTINGS
from voxsieve_train.neural.network import Network
from voxsieve_train.store import Voice

CODE_BITS, COHORT = 512, 512
WHITENING = 0.5  # From 0 to 1.
_CLIPPED = 2e-5  # The share of each layer's values that may fall outside its int8 range, at either end.
_VOICES, _PIECE = 1500, 4 * RATE


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@torch.no_grad()
def to_embedder(
    network: Network,
    voices: Sequence[Voice],
    front: FrontEnd,
    augmenter: Augmenter,
    seed: int,
    whiten: bool = True,
) -> Embedder:
    rng = np.random.default_rng(seed)
    bands = torch.from_numpy(Examples(voices, front, augmenter, seed).batch(192, masked=False)[0])
    spans = (
        np.quantile(values.numpy(), [_CLIPPED, 1 - _CLIPPED]) for values in network.eval().activations(bands)
    )
    content = tflite.write([layer.folded() for layer in network.layers], [(low, high) for low, high in spans])
    matrix, bias = network.projection.folded()
    rotations = [
        np.linalg.qr(rng.standard_normal((EMBEDDING, EMBEDDING)))[0]
        for _ in range(-(-CODE_BITS // EMBEDDING))
    ]
    planes = quantise(np.concatenate(rotations)[:CODE_BITS])[0]
    network_bytes, centres = np.frombuffer(content, np.int8), network.centres.numpy().copy()
    plain = Embedder(SETTINGS, network_bytes, centres, *quantise(matrix), bias, planes, planes, bias)

    def heard(samples: Floats) -> Floats:
        logs, speech = front.log_powers(augmenter.channel(rng)(samples, rng))
        return front.bands(logs, speech.frames)

    def embeddings(embedder: Embedder, clips: Iterable[Floats]) -> Floats:
        """At the lengths that the projection gives them."""
        found = (embedder(bands) for bands in clips if len(bands) >= 20)
        return np.array([unit * np.exp(norm) for unit, norm, _ in found])

    # A few directions, such as sex and language, dominate the embeddings and make strangers look alike.
    # Centre them and even those directions out, as far as the number of voices supports, in the projection.
    longest = sorted(voices, key=lambda voice: -voice.length)[:_VOICES]
    chosen = [longest[i] for i in np.resize(rng.permutation(len(longest)), 2 * max(len(longest), COHORT))]
    clips = (heard(v.samples(int(rng.integers(v.length)), _PIECE)) for v in progress(chosen, "whitening"))
    found = embeddings(plain, clips)
    trust = len(longest) / (len(longest) + EMBEDDING)
    covariance = np.cov(found.T) / (found.var(axis=0).mean() + 1e-12)
    share = WHITENING * trust * whiten
    values, vectors = np.linalg.eigh(share * covariance + (1 - share) * np.eye(EMBEDDING))
    whitening, mean = (vectors / np.sqrt(values)) @ vectors.T, trust * found.mean(axis=0)
    codes, scales = quantise(whitening @ matrix)
    final = replace(
        plain, projection=codes, projection_scales=scales, bias=(whitening @ (bias - mean)).astype(np.float32)
    )

    cohort = np.rint(127 * _unit((np.resize(found, (COHORT, EMBEDDING)) - mean) @ whitening)).astype(np.int8)
    sounds = _unit(embeddings(final, (heard(augmenter.not_speech(rng, _PIECE)) for _ in range(200)))).mean(
        axis=0
    )
    # Not scaled to unit length: where the network has not learnt to gather such sounds, this stays short.
    return replace(final, cohort=cohort, not_speech=sounds.astype(np.float32))


@torch.no_grad()
def from_embedder(embedder: Embedder) -> Network:
    """The network with an embedder's weights, for fine-tuning."""
    network = Network()
    weights = [
        *tflite.read(embedder.network.tobytes()),
        (embedder.projection * embedder.projection_scales[:, None], embedder.bias),
    ]
    layers = [*network.layers, network.projection]
    matrix, bias = weights[-2]
    if len(matrix) == sum(embedder.centres.shape):  # It does not weigh frames yet: start with all alike.
        weights[-2] = np.vstack([matrix, 1e-2 * matrix.mean(axis=0)]), np.append(bias, np.float32(1))
    if [matrix.shape for matrix, _ in weights] != [tuple(layer.matrix.shape) for layer in layers]:
        raise OptionError("that model's embedder has another shape than this version trains")
    for layer, (matrix, bias) in zip(layers, weights, strict=True):
        layer.unfold(matrix, bias)
    network.centres.copy_(torch.from_numpy(embedder.centres))
    return network
