"""One block of a matrix product, in float32 or int16, with its sums held in registers throughout."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from voxsieve.arrays import aligned
from voxsieve.kernels.jit import CPU_FEATURES, inline
from voxsieve.kernels.simd import LANES, address_of, ask_for

ROWS, COLUMNS = 6, 16  # The block takes 12 of AVX2's 16 registers, or 24 of NEON's 32.
STEP = 4  # Each row's values are read this many at a time.
_AVX2 = "+avx2" in CPU_FEATURES
_PAIR_PRODUCTS = "llvm.x86.avx2.pmadd.wd"
_AHEAD = 1024  # Values.

_SHORT, _INT, _FLOAT = ir.IntType(16), ir.IntType(32), ir.FloatType()


def panels(matrix: NDArray[Any]) -> NDArray[Any]:
    """A (..., depth, columns) right matrix as `multiply` reads it: one row for each `COLUMNS` columns."""
    count, group = matrix.shape[-1] // COLUMNS, 2 if _AVX2 and matrix.dtype == np.int16 else 1
    result = aligned(matrix.size, matrix.dtype)
    result.reshape(count, -1, COLUMNS, group)[:] = matrix.reshape(-1, group, count, COLUMNS).transpose(
        2, 0, 3, 1
    )
    return result.reshape(count, -1)


@inline
def row_starts(first: int, count: int, width: int) -> tuple[int, ...]:
    """For `multiply`, in a plain matrix of `count` rows. Its last row stands in for those beyond."""
    start, last = first * width, (count - 1) * width
    return (
        start,
        min(start + width, last),
        min(start + 2 * width, last),
        min(start + 3 * width, last),
        min(start + 4 * width, last),
        min(start + 5 * width, last),
    )


def _read(builder: Any, address: Any, offset: int, element: Any, count: int) -> Any:
    pointer = ir.VectorType(element, count).as_pointer()
    return builder.load(builder.bitcast(builder.gep(address, [_INT(offset)]), pointer), align=2)


def _repeated(builder: Any, vector: Any, lane: int, count: int) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, count)([lane] * count))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _avx2_step(builder: Any, rows: list[Any], panel: Any, sums: list[list[Any]], element: Any) -> None:
    """Each value is spread from memory. In int16, one instruction multiplies two neighbours and adds them."""
    kind, group = sums[0][0].allocated_type, 2 if element == _SHORT else 1
    for k in range(0, STEP, group):
        starts = range(k * COLUMNS, (k + group) * COLUMNS, group * kind.count)
        parts = [_read(builder, panel, at, element, group * kind.count) for at in starts]
        if element == _SHORT:  # The embedder's weights are too large to stay in the nearer caches.
            ask_for(builder, builder.gep(panel, [_INT(k * COLUMNS + _AHEAD)]))
        for row, totals in zip(rows, sums, strict=True):
            value = _repeated(builder, _read(builder, row, k, kind.element, 1), 0, kind.count)
            summed = [builder.load(total) for total in totals]
            if element == _SHORT:
                pair = builder.bitcast(value, parts[0].type)
                products = [_call(builder, _PAIR_PRODUCTS, kind, part, pair) for part in parts]
                summed = _pinned(builder, list(map(builder.add, summed, _pinned(builder, products))))
            else:
                summed = [_plus_product(builder, *both, value) for both in zip(summed, parts, strict=True)]
            for result, total in zip(summed, totals, strict=True):
                builder.store(result, total)


def _pinned(builder: Any, two: list[Any]) -> list[Any]:
    """An empty statement that needs both in registers. LLVM would regroup the sums, and run out of those."""
    kinds = [one.type for one in two]
    both = builder.asm(ir.FunctionType(ir.LiteralStructType(kinds), kinds), "", "=x,=x,0,1", two, True)
    return [builder.extract_value(both, n) for n in range(2)]


def _plain_step(builder: Any, rows: list[Any], panel: Any, sums: list[list[Any]], element: Any) -> None:
    """On NEON, each product takes its value from a lane."""
    kind = sums[0][0].allocated_type
    values = [_read(builder, row, 0, element, STEP) for row in rows]
    for k in range(STEP):
        for n in range(len(sums[0])):
            part = _read(builder, panel, k * COLUMNS + n * kind.count, element, kind.count)
            for row, totals in zip(values, sums, strict=True):
                value = _repeated(builder, row, k, kind.count)
                builder.store(_plus_product(builder, builder.load(totals[n]), part, value), totals[n])


def _plus_product(builder: Any, summed: Any, a: Any, b: Any) -> Any:
    if a.type.element == _FLOAT:
        return _call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, summed)
    return builder.add(summed, builder.mul(builder.sext(a, summed.type), builder.sext(b, summed.type)))


@intrinsic
def multiply(
    typing: Any, left: Any, index: Any, starts: Any, runs: Any, right: Any, at: Any, target: Any, to: Any
) -> Any:
    """Write up to `ROWS` rows of `COLUMNS` products into the 2-D float32 array `target`, at index `to`.

    Row `i` of the left matrix begins `starts[i]` values after `left[index]`. It lies in pieces: `runs` holds
    their number, their length, which is a multiple of `STEP`, and the distance from one to the next. The
    right matrix is part of a panel, from `right[at]` on.
    """
    element, kind = (
        (_SHORT, ir.VectorType(_INT, 8))
        if left.dtype == types.int16
        else (_FLOAT, ir.VectorType(_FLOAT, LANES))
    )

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        origin, panel, corner = (
            address_of(context, builder, types.none(*signature.args[n : n + 2]), args[n:]) for n in (0, 4, 6)
        )
        rows = [builder.gep(origin, [start]) for start in cgutils.unpack_tuple(builder, args[2])]
        count, length, distance = cgutils.unpack_tuple(builder, args[3])
        size, columns = count.type, range(0, COLUMNS, kind.count)
        sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in columns] for _ in rows]
        with (
            cgutils.for_range(builder, count) as run,
            cgutils.for_range_slice(builder, size(0), length, size(STEP)) as (k, _),
        ):
            along = builder.add(builder.mul(run.index, distance), k)
            down = builder.mul(builder.add(builder.mul(run.index, length), k), size(COLUMNS))
            moved = [builder.gep(row, [along]) for row in rows], builder.gep(panel, [down])
            (_avx2_step if _AVX2 else _plain_step)(builder, *moved, sums, element)
        width = builder.extract_value(context.make_array(target)(context, builder, args[6]).shape, 1)
        floats = ir.VectorType(_FLOAT, kind.count)
        for i, totals in enumerate(sums):
            for column, total in zip(columns, totals, strict=True):
                address = builder.gep(corner, [builder.add(builder.mul(size(i), width), size(column))])
                value = (
                    builder.load(total) if element == _FLOAT else builder.sitofp(builder.load(total), floats)
                )
                builder.store(value, builder.bitcast(address, floats.as_pointer()), align=4)

    tuples = types.UniTuple(types.intp, len(starts)), types.UniTuple(types.intp, 3)
    return types.none(left, index, *tuples, right, at, target, to), generate
