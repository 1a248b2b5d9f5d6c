"""Small sums and matrix products. BLAS would start threads for them, and cannot read int8 weights."""

import numpy as np

from voxsieve.arrays import ALIGN, Bytes, Floats
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.matmul import COLUMNS, ROWS, multiply, row_starts
from voxsieve.kernels.memory import empty
from voxsieve.kernels.simd import LANES, bits_of_float, float_of_bits, load, prefetch, splat, total

_INFINITY_BITS, _UNSIGNED_BITS = 0x7F800000, 0x7FFFFFFF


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
def inner(a: Floats, b: Floats) -> float:
    """`a @ b`, for which NumPy would bring far more code into a cold cache."""
    return float(dot(a, b))


@kernel
def peak(samples: Floats) -> float:
    """`np.abs(samples).max()` in one pass. Without signs, floats sort as their bits do, with NaN last."""
    largest = np.int32(0)
    for i in range(len(samples)):
        bits = np.int32(bits_of_float(samples[i]) & _UNSIGNED_BITS)
        largest = bits if bits > largest else largest
    return float_of_bits(largest)


@kernel
def nth_smallest(values: Floats, n: int) -> float:
    """`np.sort(values)[n]`, for values that are not negative. Those sort as their bits do, which it bisects.

    Counting vectorises and has no branches, so this is quicker than a partition, most of all on NEON.
    """
    below, above, count = -1, _INFINITY_BITS, np.int32(0)
    while above - below > 1 and count != n + 1:
        middle, count = (below + above) // 2, np.int32(0)
        limit = float_of_bits(middle)
        for i in range(len(values)):
            count = np.int32(count + (values[i] <= limit))
        below, above = (below, middle) if count > n else (middle, above)
    found, limit_bits = np.int32(0), np.int32(above)
    for i in range(len(values)):
        bits = bits_of_float(values[i])
        bits = bits if bits <= limit_bits else np.int32(0)
        found = bits if bits > found else found
    return float_of_bits(found)


@inline
def product(left: Floats, right: Floats) -> Floats:
    """`left[:, :depth] @ matrix`, where `right` is `panels(matrix)`. The depth is a multiple of `STEP`."""
    result, runs = (
        empty((len(left) + ROWS, len(right) * COLUMNS), np.float32),
        (1, right.shape[1] // COLUMNS, 0),
    )
    for i in range(0, len(left), ROWS):
        starts = row_starts(i, len(left), left.shape[1])
        for panel in range(len(right)):
            multiply(left, (0, 0), starts, runs, right, (panel, 0), result, (i, panel * COLUMNS))
    return result[: len(left)]


@kernel
def project(rows: Bytes, vector: Floats) -> Floats:
    """`rows @ vector`, for a multiple of four padded int8 rows."""
    result = empty((len(rows),), np.float32)
    for i in range(0, len(rows), 4):
        a = b = c = d = splat(0.0)
        for start in range(0, len(vector), ALIGN):
            prefetch(rows, (i + 4, 4 * start))  # The matrices are too large for the nearer caches.
            for n in range(start, start + ALIGN, LANES):
                x = load(vector, (n,))
                a, b = a + x * load(rows, (i, n)), b + x * load(rows, (i + 1, n))
                c, d = c + x * load(rows, (i + 2, n)), d + x * load(rows, (i + 3, n))
        result[i], result[i + 1], result[i + 2], result[i + 3] = total(a), total(b), total(c), total(d)
    return result
