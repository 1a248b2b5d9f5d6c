"""Between the trained network and the runtime's int8 embedder."""

from collections import Counter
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
_MOST_VARIANCE = 1.4  # Of the voices along one direction, over the mean of all directions.
_BALANCE = 0.75  # From 0, where all voices count alike in the whitening, to 1, where all collections do.
_CLIPPED = 2e-5  # The share of each layer's values that may fall outside its int8 range, at either end.
_VOICES, _CHANNELS, _PIECE, _LEAST_FRAMES = 1500, 3, 4 * RATE, 30


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@torch.no_grad()
def to_embedder(
    network: Network,
    voices: Sequence[Voice],
    front: FrontEnd,
    augmenter: Augmenter,
    seed: int,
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

    def embeddings(embedder: Embedder, clips: Iterable[Floats]) -> Floats:
        """Of those that hold speech, at the lengths that the projection gives them."""
        spoken = (one for one in map(front.log_powers, clips) if len(one[1].frames) >= _LEAST_FRAMES)
        found = (embedder(front.bands(logs, speech.frames)) for logs, speech in spoken)
        return np.array([unit * np.exp(norm) for unit, norm, _ in found]).reshape(-1, EMBEDDING)

    def piece(voice: Voice) -> Floats:
        return voice.samples(int(rng.integers(voice.length)), _PIECE)

    def heard(samples: Floats) -> Floats:
        return augmenter.channel(rng, _PIECE)(samples, rng)

    drawn = _balanced(voices, rng)
    found = [
        embeddings(plain, [piece(voice), *(heard(piece(voice)) for _ in range(_CHANNELS))])
        for voice in progress(drawn, "whitening")
    ]
    mean, whitening = _whitening([one for one in found if len(one)], len(set(drawn)))
    codes, scales = quantise(whitening @ matrix)
    final = replace(
        plain, projection=codes, projection_scales=scales, bias=(whitening @ (bias - mean)).astype(np.float32)
    )

    longest = sorted(voices, key=lambda voice: -voice.length)[:_VOICES]
    others = (heard(piece(longest[i])) for i in np.resize(rng.permutation(len(longest)), COHORT))
    cohort = np.rint(127 * _unit(np.resize(embeddings(final, others), (COHORT, EMBEDDING)))).astype(np.int8)
    sounds = embeddings(final, (heard(augmenter.not_speech(rng, _PIECE)) for _ in range(200)))
    # Not scaled to unit length: where the network has not learnt to gather such sounds, this stays short.
    return replace(final, cohort=cohort, not_speech=_unit(sounds).mean(axis=0).astype(np.float32))


def _balanced(voices: Sequence[Voice], rng: np.random.Generator) -> list[Voice]:
    """Voices drawn so that a small collection counts almost as much as a large one."""
    usable = [voice for voice in voices if voice.length >= _PIECE] or voices
    sizes = Counter(voice.collection for voice in usable)
    odds = np.array([sizes[voice.collection] ** -_BALANCE for voice in usable])
    return [usable[i] for i in rng.choice(len(usable), min(_VOICES, 8 * len(usable)), p=odds / odds.sum())]


def _whitening(by_voice: Sequence[Floats], voices: int) -> tuple[Floats, Floats]:
    """A mean, and a matrix that shrinks the directions which many voices share.

    Sex, language and a collection's microphone or words dominate the embeddings, and make strangers look
    alike. Weak directions are not raised, since they are mostly noise. Few `voices` change little.
    """
    trust = voices / (voices + EMBEDDING)
    mean = trust * np.concatenate(by_voice).mean(axis=0)
    centres = _unit(np.array([_unit(own - mean).mean(axis=0) for own in by_voice]))
    variances, vectors = np.linalg.eigh(EMBEDDING * centres.T @ centres / len(centres))
    gains = np.sqrt(np.minimum(1, _MOST_VARIANCE / (trust * variances + 1 - trust)))
    return mean, (vectors * gains) @ vectors.T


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
