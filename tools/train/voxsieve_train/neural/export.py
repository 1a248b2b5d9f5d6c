"""Between the trained network and the runtime's int8 embedder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from voxsieve.arrays import Floats, quantise
from voxsieve.audio import RATE
from voxsieve.embedder import Embedder
from voxsieve.errors import OptionError
from voxsieve.features import FrontEnd
from voxsieve_train.augment import Augmenter
from voxsieve_train.batch import progress
from voxsieve_train.neural import tflite
from voxsieve_train.neural.examples import Examples
from voxsieve_train.neural.layout import EMBEDDING
from voxsieve_train.neural.network import Network
from voxsieve_train.store import Voice

CODE_BITS, COHORT = 512, 512
WHITENING = 0.5  # How far the variation within a voice is evened out, from 0 to 1.
_CLIPPED = 2e-5  # The share of each layer's values that may fall outside its int8 range, at either end.
_VOICES, _PIECES, _PIECE = 1500, 3, 4 * RATE


@torch.no_grad()
def to_embedder(
    network: Network, voices: Sequence[Voice], front: FrontEnd, augmenter: Augmenter, seed: int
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
    plain = Embedder(network_bytes, centres, *quantise(matrix), bias, planes, planes, bias)

    def heard(samples: Floats) -> Floats:
        return front(augmenter.channel(rng)(samples, rng)).bands

    def embeddings(embedder: Embedder, clips: Sequence[Floats]) -> Floats:
        return np.array([embedder(bands)[0] for bands in clips if len(bands) >= 20]).reshape(-1, EMBEDDING)

    # Even out the directions in which one voice varies, and fold that into the projection.
    longest = sorted(voices, key=lambda voice: -voice.length)[:_VOICES]
    within = 1e-6 * np.eye(EMBEDDING)
    for voice in progress(longest, "whitening"):
        group = embeddings(
            plain, [heard(voice.samples(i * voice.length // _PIECES, _PIECE)) for i in range(_PIECES)]
        )
        within += np.cov(group.T) if len(group) > 1 else 0
    share = WHITENING * len(longest) / (len(longest) + EMBEDDING)
    values, vectors = np.linalg.eigh(
        share * within / np.diag(within).mean() + (1 - share) * np.eye(EMBEDDING)
    )
    whitening = (vectors / np.sqrt(values)) @ vectors.T
    codes, steps = quantise(whitening @ matrix)
    final = replace(
        plain, projection=codes, projection_steps=steps, bias=(whitening @ bias).astype(np.float32)
    )

    chosen = (longest[i] for i in np.resize(rng.permutation(len(longest)), 2 * COHORT))
    clips = [heard(voice.samples(int(rng.integers(voice.length)), _PIECE)) for voice in chosen]
    cohort = np.rint(127 * np.resize(embeddings(final, clips), (COHORT, EMBEDDING))).astype(np.int8)
    sounds = embeddings(final, [heard(augmenter.not_speech(rng, _PIECE)) for _ in range(200)]).mean(axis=0)
    # Not scaled to unit length: where the network has not learnt to gather such sounds, this stays short.
    return replace(final, cohort=cohort, not_speech=sounds.astype(np.float32))


@torch.no_grad()
def from_embedder(embedder: Embedder) -> Network:
    """The network with an embedder's weights, for fine-tuning."""
    network = Network()
    weights = [
        *tflite.read(embedder.network.tobytes()),
        (embedder.projection * embedder.projection_steps[:, None], embedder.bias),
    ]
    layers = [*network.layers, network.projection]
    if [matrix.shape for matrix, _ in weights] != [tuple(layer.matrix.shape) for layer in layers]:
        raise OptionError("that model's embedder has another shape than this version trains")
    for layer, (matrix, bias) in zip(layers, weights, strict=True):
        layer.unfold(matrix, bias)
    network.centres.copy_(torch.from_numpy(embedder.centres))
    return network
