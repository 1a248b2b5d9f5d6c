"""Channel compensation: supervectors compared without the directions in which one voice varies (NAP)."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Bytes, Floats, Indices
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import project
from voxsieve.kernels.memory import empty
from voxsieve.kernels.simd import LANES, load, splat, store, total


@dataclass(frozen=True, eq=False)
class NapBasis:
    """Orthonormal directions, in the space where a supervector is centred and scaled by √weight."""

    directions: Bytes  # (rank, order × padded dimensions); the rank is a multiple of 4.
    scales: Floats  # (rank,)

    def split(self, supervector: Floats, population: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
        """The scaled supervector, its position along the directions, and the norm of what is left."""
        scaled, square = _scaled(supervector, population, weights)
        position = project(self.directions, scaled.ravel())
        return scaled, position, _remainder(position, self.scales, square)


@kernel
def _scaled(supervector: Floats, population: Floats, weights: Floats) -> tuple[Floats, float]:
    """With its squared norm."""
    scaled = empty(supervector.shape, np.float32)
    square = splat(0.0)
    for g in range(len(scaled)):
        root = splat(np.sqrt(weights[g]))
        for column in range(0, scaled.shape[1], LANES):
            value = (load(supervector, (g, column)) - load(population, (g, column))) * root
            store(scaled, (g, column), value)
            square = square + value * value
    return scaled, total(square)


@kernel
def _remainder(position: Floats, scales: Floats, square: float) -> float:
    """Scale `position` in place, and give the norm that is left without it."""
    left = square
    for i in range(len(position)):
        position[i] *= scales[i]
        left -= position[i] * position[i]
    return np.sqrt(max(left, max(1e-2 * square, 1e-12)))


@kernel
def inner_products(
    scaled: Floats, population: Floats, weights: Floats, offsets: Bytes, scales: Floats, rows: Indices
) -> Floats:
    """The product of a probe's scaled supervector with that of each speaker in `rows`, uncompensated."""
    result = empty((len(rows),), np.float32)
    roots = empty(weights.shape, np.float32)
    common = splat(0.0)
    for g in range(len(scaled)):
        roots[g] = np.sqrt(weights[g])
        for column in range(0, scaled.shape[1], LANES):
            common = common + load(scaled, (g, column)) * load(population, (g, column)) * splat(roots[g])
    for i in range(len(rows)):
        speaker, summed = np.uintp(rows[i]), splat(0.0)
        for g in range(len(scaled)):
            row = splat(0.0)
            for column in range(0, scaled.shape[1], LANES):
                row = row + load(scaled, (g, column)) * load(offsets, (speaker, g, column))
            summed = summed + row * splat(roots[g] * scales[speaker, g])
        result[i] = total(summed - common)
    return result
