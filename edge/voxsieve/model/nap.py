"""Channel compensation: supervectors compared without the directions in which one voice varies (NAP)."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Bytes, Floats
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import project
from voxsieve.kernels.simd import LANES, load, splat, store, total


@dataclass(frozen=True, eq=False)
class NapBasis:
    """Orthonormal directions, in the space where a supervector is centred and scaled by √weight."""

    directions: Bytes  # (rank, order × padded dimensions); the rank is a multiple of 4.
    scales: Floats  # (rank,)

    def split(self, supervector: Floats, population: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
        """The scaled supervector, its position along the directions, and the norm of what is left."""
        return _split(supervector, population, weights, self.directions, self.scales)


@kernel
def _split(
    supervector: Floats, population: Floats, weights: Floats, directions: Bytes, scales: Floats
) -> tuple[Floats, Floats, float]:
    scaled = np.empty_like(supervector)
    square = splat(0.0)
    for g in range(len(scaled)):
        root = splat(np.sqrt(weights[g]))
        for column in range(0, scaled.shape[1], LANES):
            value = (load(supervector, (g, column)) - load(population, (g, column))) * root
            store(scaled, (g, column), value)
            square = square + value * value
    position, left = project(directions, scaled.reshape(-1)), total(square)
    for i in range(len(position)):
        position[i] *= scales[i]
        left -= position[i] * position[i]
    return scaled, position, np.sqrt(max(left, 1e-2 * total(square), 1e-12))


@kernel
def inner_products(
    scaled: Floats, population: Floats, weights: Floats, offsets: Bytes, scales: Floats
) -> Floats:
    """The product of a probe's scaled supervector with each speaker's, before compensation."""
    result = np.empty(len(offsets), np.float32)
    roots = np.sqrt(weights)
    common = splat(0.0)
    for g in range(len(scaled)):
        for column in range(0, scaled.shape[1], LANES):
            common = common + load(scaled, (g, column)) * load(population, (g, column)) * splat(roots[g])
    for speaker in range(len(offsets)):
        summed = splat(0.0)
        for g in range(len(scaled)):
            row = splat(0.0)
            for column in range(0, scaled.shape[1], LANES):
                row = row + load(scaled, (g, column)) * load(offsets, (speaker, g, column))
            summed = summed + row * splat(roots[g] * scales[speaker, g])
        result[speaker] = total(summed - common)
    return result
