"""Which stretches are of one voice: agglomerative clustering under the Gaussian model of `changes`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices
from voxsieve.turns import changes
from voxsieve.turns.track import Track

_BETWEEN_TURNS = 0.05  # The square of what a voice differs by from turn to turn, beside the noise.
_USUAL_WEIGHT = 1.5  # A mean with less weight than this is mostly taken to have the usual length.
_LEAST_SQUARE = 0.05
_WELL_HEARD = 8.0  # A weight: about ten seconds of speech.
_UNHEARD = 5.0  # The weight of the voice that is assumed before any is heard, whose vector is 0.
_FIT = 1.7  # A voice that has been heard says this much more about a cut than the Gaussian model allows.

Bars = Sequence[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Voices:
    """Estimates of speakers' vectors."""

    means: Floats  # (voices, embedding size)
    weights: Floats  # (voices,) each mean's precision.

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice | NDArray | list[int]) -> "Voices":
        return Voices(self.means[rows], self.weights[rows])

    def __add__(self, more: "Voices") -> "Voices":
        return Voices(np.concatenate([self.means, more.means]), np.concatenate([self.weights, more.weights]))

    @classmethod
    def of(cls, track: Track, ends: Indices) -> "Voices":
        """One for each stretch."""
        starts = ends - np.diff(ends, prepend=0)
        seconds: Floats = np.add.reduceat(track.speech_s, starts)
        means = np.divide(np.add.reduceat(track.vectors, starts), seconds[:, None])
        return cls(means, np.reciprocal(1 / seconds + _BETWEEN_TURNS))

    def merged(self, groups: Indices) -> "Voices":
        """One for each group, counted from 0."""
        shares: Floats = (groups == np.arange(groups.max() + 1)[:, None]) * self.weights
        weights = shares.sum(axis=1)
        return Voices(shares @ self.means / weights[:, None], weights)

    def likeness(self, others: "Voices") -> Floats:
        """(these, others): the cosines that the means would have without their noise."""
        return self.means @ others.means.T / (self._lengths()[:, None] * others._lengths())

    def _lengths(self) -> Floats:
        measured = self.weights * (self.means**2).sum(axis=1) - 1
        squares = (measured + _USUAL_WEIGHT * changes.VOICE) / (self.weights + _USUAL_WEIGHT)
        return np.sqrt(np.maximum(squares, _LEAST_SQUARE))


def likeness_to_last(tracks: Sequence[Track]) -> Floats:
    """That of each other track's voice. None may be empty."""
    voices = Voices.of(changes.whitened(Track.joined(tracks)), np.cumsum([len(track) for track in tracks]))
    return voices[-1:].likeness(voices[:-1])[0]


def cluster(voices: Voices, bars: Bars) -> Indices:
    """Each voice's group, counted from 0.

    Each of `bars` is one round of merging. It gives the likeness that two voices need where one has hardly
    been heard, and where both have been heard well.
    """
    count = len(voices)
    voices, groups = Voices(voices.means.copy(), voices.weights.copy()), np.arange(count)
    pairs = voices.likeness(voices)
    np.fill_diagonal(pairs, -np.inf)
    for bar in bars:
        while count:
            needed = np.interp(voices.weights, (0, _WELL_HEARD), bar)
            over = pairs - np.minimum(needed[:, None], needed)
            if over.flat[best := over.argmax()] <= 0:
                break
            kept, gone = sorted(divmod(int(best), count))
            share = voices.weights[gone] / (voices.weights[kept] + voices.weights[gone])
            voices.means[kept] += share * (voices.means[gone] - voices.means[kept])
            voices.weights[kept] += voices.weights[gone]
            groups[groups == gone] = kept
            barred = pairs[kept] == -np.inf  # Itself, and those that are gone.
            alike = voices[kept : kept + 1].likeness(voices)[0]
            pairs[kept] = pairs[:, kept] = np.where(barred, -np.inf, alike)
            pairs[gone] = pairs[:, gone] = -np.inf
    return np.unique(groups, return_inverse=True)[1]


def fits_without_self(track: Track, ends: Indices, groups: Indices, voices: Voices) -> Floats:
    """`changes.fits` for each group of `voices`, of which the last are the track's stretches.

    Each stretch is left out of its own group's mean, which it would always fit.
    """
    whole = voices.merged(groups)
    sums = whole.means * whole.weights[:, None]
    result = changes.fits(track, _expected(sums, whole.weights))
    groups, voices = groups[-len(ends) :], voices[-len(ends) :]
    rest = sums[groups] - voices.means * voices.weights[:, None]
    own = _expected(rest, np.maximum(whole.weights[groups] - voices.weights, 0))
    stretch = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    result[np.arange(len(track)), groups[stretch]] = (
        2 * (track.vectors * own[stretch]).sum(axis=1) - track.speech_s * (own**2).sum(axis=1)[stretch]
    )
    return _FIT * result


def _expected(sums: Floats, weights: Floats) -> Floats:
    """The likeliest vectors of speakers, from the weighted sums of their stretches."""
    return sums / (weights + np.float32(_UNHEARD))[:, None]
