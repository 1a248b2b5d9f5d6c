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
        """The scaled supervector in one row, its position along the directions, and the norm of the rest."""
        return _split(supervector, population, weights, self.directions, self.scales)


@kernel
def _split(
    supervector: Floats, population: Floats, weights: Floats, directions: Bytes, scales: Floats
) -> tuple[Floats, Floats, float]:
    scaled, squares = empty((supervector.size,), np.float32), splat(0.0)
    for g in range(len(supervector)):
        root = splat(np.sqrt(weights[g]))
        for column in range(0, supervector.shape[1], LANES):
            value = (load(supervector, (g, column)) - load(population, (g, column))) * root
            store(scaled, (g * supervector.shape[1] + column,), value)
            squares = squares + value * value
    position = project(directions, scaled)
    left = square = float(total(squares))
    for i in range(len(position)):
        position[i] *= scales[i]
        left -= position[i] * position[i]
    return scaled, position, np.sqrt(max(left, max(1e-2 * square, 1e-12)))


@kernel
def inner_products(
    scaled: Floats, population: Floats, weights: Floats, offsets: Bytes, scales: Floats, rows: Indices
) -> Floats:
    """The product of a probe's scaled supervector with that of each speaker in `rows`, uncompensated."""
    result = empty((len(rows),), np.float32)
    roots = empty(weights.shape, np.float32)
    common = splat(0.0)
    order, width = population.shape
    for g in range(order):
        roots[g] = np.sqrt(weights[g])
        for n in range(0, width, LANES):
            common = common + load(scaled, (g * width + n,)) * load(population, (g, n)) * splat(roots[g])
    for i in range(len(rows)):
        speaker, summed = np.uintp(rows[i]), splat(0.0)
        for g in range(order):
            row = splat(0.0)
            for n in range(0, width, LANES):
                row = row + load(scaled, (g * width + n,)) * load(offsets, (speaker, g, n))
            summed = summed + row * splat(roots[g] * scales[speaker, np.uintp(g)])
        result[i] = total(summed - common)
    return result
