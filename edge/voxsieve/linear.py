"""Small matrix products. BLAS would start threads for them, and cannot read int8 weights."""

import numpy as np

from voxsieve.arrays import Bytes, Floats
from voxsieve.jit import kernel
from voxsieve.simd import LANES, load, splat, store, total


@kernel
def product(left: Floats, right: Floats) -> Floats:
    """`left[:, :len(right)] @ right`. The rows of `right` are padded."""
    last = len(left) - 1
    result = np.empty((len(left) + 3, right.shape[1]), np.float32)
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
    result = np.empty(len(rows), np.float32)
    for i in range(0, len(rows), 4):
        a = b = c = d = splat(0.0)
        for n in range(0, len(vector), LANES):
            x = load(vector, (n,))
            a, b = a + x * load(rows, (i, n)), b + x * load(rows, (i + 1, n))
            c, d = c + x * load(rows, (i + 2, n)), d + x * load(rows, (i + 3, n))
        result[i], result[i + 1], result[i + 2], result[i + 3] = total(a), total(b), total(c), total(d)
    return result
