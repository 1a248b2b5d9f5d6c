"""Small sums and matrix products. BLAS would start threads for them, and cannot read int8 weights."""

import numpy as np

from voxsieve.arrays import Bytes, Floats
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.memory import empty
from voxsieve.kernels.simd import LANES, float_of_bits, load, splat, store, total

_INFINITY_BITS = 0x7F800000


@inline
def sum_of(values: Floats) -> np.float32:
    """For kernels. A cached one that used `values.sum()` would import numba's array library, and SciPy."""
    summed = np.float32(0)
    for i in range(len(values)):
        summed += values[i]
    return summed


@inline
def mean_of(values: Floats) -> np.float32:
    return sum_of(values) / np.float32(max(len(values), 1))


@inline
def dot(a: Floats, b: Floats) -> np.float32:
    summed = np.float32(0)
    for i in range(len(a)):
        summed += a[i] * b[i]
    return summed


@inline
def product_and_cosine(a: Floats, b: Floats) -> tuple[np.float32, float]:
    both = first = second = np.float32(0)
    for i in range(len(a)):
        both, first, second = both + a[i] * b[i], first + a[i] * a[i], second + b[i] * b[i]
    return both, both / np.sqrt(first * second + 1e-20)


@inline
def overlap(a: Floats, b: Floats) -> float:
    """The Bhattacharyya coefficient of two histograms."""
    both = first = second = np.float32(0)
    for i in range(len(a)):
        both, first, second = both + np.sqrt(a[i] * b[i]), first + a[i], second + b[i]
    return both / np.sqrt(first * second + 1e-20)


@kernel
def nth_smallest(values: Floats, n: int) -> float:
    """`np.sort(values)[n]`, for values that are not negative. Those sort as their bits do, which it bisects.

    Counting vectorises and has no branches, so this is quicker than a partition, most of all on NEON.
    """
    below, found = -1, _INFINITY_BITS
    while found - below > 1:
        middle, count = (below + found) // 2, np.int32(0)
        limit = float_of_bits(middle)
        for i in range(len(values)):
            count = np.int32(count + (values[i] <= limit))
        below, found = (below, middle) if count > n else (middle, found)
    return float_of_bits(found)


@kernel
def product(left: Floats, right: Floats) -> Floats:
    """`left[:, :len(right)] @ right`. The rows of `right` are padded."""
    last = len(left) - 1
    result = empty((len(left) + 3, right.shape[1]), np.float32)
    for i in range(0, len(left), 4):
        j, k, m = np.uintp(min(i + 1, last)), np.uintp(min(i + 2, last)), np.uintp(min(i + 3, last))
        for column in range(0, right.shape[1], LANES):
            a = b = c = d = splat(0.0)
            for n in range(len(right)):
                row = load(right, (n, column))
                a, b = a + row * splat(left[np.uintp(i), n]), b + row * splat(left[j, n])
                c, d = c + row * splat(left[k, n]), d + row * splat(left[m, n])
            store(result, (i, column), a)
            store(result, (i + 1, column), b)
            store(result, (i + 2, column), c)
            store(result, (i + 3, column), d)
    return result[: len(left)]


@kernel
def project(rows: Bytes, vector: Floats) -> Floats:
    """`rows @ vector`, for a multiple of four padded int8 rows."""
    result = empty((len(rows),), np.float32)
    for i in range(0, len(rows), 4):
        a = b = c = d = splat(0.0)
        for n in range(0, len(vector), LANES):
            x = load(vector, (n,))
            a, b = a + x * load(rows, (i, n)), b + x * load(rows, (i + 1, n))
            c, d = c + x * load(rows, (i + 2, n)), d + x * load(rows, (i + 3, n))
        result[i], result[i + 1], result[i + 2], result[i + 3] = total(a), total(b), total(c), total(d)
    return result
