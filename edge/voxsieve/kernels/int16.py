"""One block of a matrix product of int16 values, with its sums held in registers throughout."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from voxsieve.arrays import Shorts
from voxsieve.kernels.jit import CPU_FEATURES
from voxsieve.kernels.simd import address_of

ROWS, COLUMNS = 6, 16  # The block takes 12 of AVX2's 16 registers, or 24 of NEON's 32.
STEP = 4  # Each row's values are read this many at a time.
_PAIRED = "+avx2" in CPU_FEATURES  # AVX2 multiplies pairs of neighbours, and adds the two products.

_SHORT, _INT = ir.IntType(16), ir.IntType(32)
_SUMS = ir.VectorType(_INT, 8)


def panels(matrix: Shorts) -> Shorts:
    """A (..., depth, columns) matrix as `multiply` reads it: one row for each `COLUMNS` columns."""
    *outer, depth, columns = matrix.shape
    group = 2 if _PAIRED else 1
    split = matrix.reshape(np.prod(outer, dtype=int) * depth // group, group, columns // COLUMNS, COLUMNS)
    return np.ascontiguousarray(split.transpose(2, 0, 3, 1)).reshape(columns // COLUMNS, -1)


def _read(builder: Any, address: Any, offset: int, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(address, [_INT(offset)]), kind.as_pointer()), align=2)


def _repeated(builder: Any, vector: Any, lane: int) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_SUMS, [lane] * 8))


def _paired_step(builder: Any, rows: list[Any], panel: Any, sums: list[Any]) -> None:
    pairs = ir.VectorType(_SHORT, 16)
    kind = ir.FunctionType(_SUMS, [pairs, pairs])
    multiply_add = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.wd")
    for k in range(0, STEP, 2):
        halves = [_read(builder, panel, k * COLUMNS + at, pairs) for at in (0, 16)]
        for i, row in enumerate(rows):
            pair = builder.bitcast(
                _repeated(builder, _read(builder, row, k, ir.VectorType(_INT, 1)), 0), pairs
            )
            for total, half in zip(sums[2 * i :], halves, strict=False):
                summed = builder.add(builder.load(total), builder.call(multiply_add, [half, pair]))
                builder.store(_pinned(builder, summed), total)


def _pinned(builder: Any, vector: Any) -> Any:
    """LLVM would regroup a chain of additions, and then run out of registers."""
    return builder.asm(ir.FunctionType(vector.type, [vector.type]), "", "=x,0", [vector], side_effect=True)


def _plain_step(builder: Any, rows: list[Any], panel: Any, sums: list[Any]) -> None:
    """On NEON, each product is one `smlal` by a lane."""
    values = [_read(builder, row, 0, ir.VectorType(_SHORT, STEP)) for row in rows]
    for k in range(STEP):
        halves = [_read(builder, panel, k * COLUMNS + at, ir.VectorType(_SHORT, 8)) for at in (0, 8)]
        for i, row in enumerate(values):
            value = builder.sext(_repeated(builder, row, k), _SUMS)
            for total, half in zip(sums[2 * i :], halves, strict=False):
                product = builder.mul(builder.sext(half, _SUMS), value)
                builder.store(builder.add(builder.load(total), product), total)


@intrinsic
def multiply(
    typing: Any,
    source: Any,
    index: Any,
    starts: Any,
    first: Any,
    runs: Any,
    right: Any,
    at: Any,
    target: Any,
    to: Any,
) -> Any:
    """Write `ROWS` × `COLUMNS` products, as float32 and row after row, from `target[to]` on.

    Row `i` of the left matrix begins `starts[first + i]` values after `source[index]`. It lies in pieces:
    `runs` holds their number, their length and the distance from one to the next. The right matrix is part of
    a panel, from `right[at]` on.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        origin, offsets, panel, corner = (
            address_of(context, builder, types.none(*signature.args[n : n + 2]), args[n:])
            for n in (0, 2, 5, 7)
        )
        rows = [builder.gep(origin, [builder.load(builder.gep(offsets, [_INT(i)]))]) for i in range(ROWS)]
        count, length, distance = cgutils.unpack_tuple(builder, args[4])
        size = count.type
        sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(2 * ROWS)]
        with (
            cgutils.for_range(builder, count) as run,
            cgutils.for_range_slice(builder, size(0), length, size(STEP)) as (k, _),
        ):
            along = builder.add(builder.mul(run.index, distance), k)
            down = builder.mul(builder.add(builder.mul(run.index, length), k), size(COLUMNS))
            step = _paired_step if _PAIRED else _plain_step
            step(builder, [builder.gep(row, [along]) for row in rows], builder.gep(panel, [down]), sums)
        for n, total in enumerate(sums):
            floats = builder.sitofp(builder.load(total), ir.VectorType(ir.FloatType(), 8))
            address = builder.bitcast(builder.gep(corner, [_INT(8 * n)]), floats.type.as_pointer())
            builder.store(floats, address, align=4)

    return types.none(
        source, index, starts, first, types.UniTuple(types.intp, 3), right, at, target, to
    ), generate
