"""A float32 vector type for numba kernels.

LLVM does not vectorise loops as short as a feature vector, nor keep a block of a matrix product in
registers. Kernels written on this type do both, and lower to AVX-512, AVX2 or pairs of NEON registers.
Nothing here checks bounds: rows that are read as vectors must be `padded` long.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from voxsieve.kernels.jit import CPU_FEATURES, inline

LANES = 16 if "+avx512f" in CPU_FEATURES else 8
SHORT_LANES = 16  # Of the int16 vector, which only adds and subtracts.

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_SHORTS = ir.VectorType(ir.IntType(16), SHORT_LANES)


class _VectorType(types.Type):
    def __init__(self, element: str, lanes: int) -> None:
        super().__init__(name=f"{element}x{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLOATS if vector_type == _vector else _SHORTS)


_vector, _short_vector = _VectorType("float32", LANES), _VectorType("int16", SHORT_LANES)


def address_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `args[0][args[1]]`, where the index is a tuple."""
    array_type, index_type = signature.args[:2]
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    # numba's own view of an array takes several times the instructions, which slows compiling.
    model = context.data_model_manager[array_type]
    data, shape, strides = (model.get(builder, args[0], field) for field in ("data", "shape", "strides"))
    sizes = (cgutils.unpack_tuple(builder, each) for each in (shape, strides))
    return cgutils.get_item_pointer2(context, builder, data, *sizes, array_type.layout, index)


def _read(builder: Any, address: Any, vector: Any = _FLOATS) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTS, order))


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _call(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, args, fastmath=flags)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`LANES` values of a float32, int8 or int16 array, from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args)
        if array.dtype == types.float32:
            return _read(builder, address)
        whole = ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)
        return builder.sitofp(_read(builder, address, whole), _FLOATS)

    known = array.dtype in (types.float32, types.int8, types.int16)
    return (_vector(array, index), generate) if known else None


@intrinsic
def load_shorts(typing: Any, array: Any, index: Any) -> Any:
    """`SHORT_LANES` values of an int16 array, which stay int16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, address_of(context, builder, signature, args), _SHORTS)

    return (_short_vector(array, index), generate) if array.dtype == types.int16 else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector from `array[index]` on. An int16 array takes only whole numbers that fit it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, vector = address_of(context, builder, signature, args), args[2]
        if (array.dtype, value) == (types.int16, _vector):
            vector = builder.fptosi(vector, ir.VectorType(ir.IntType(16), LANES))
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)

    known = array.dtype in (types.float32, types.int16)
    return (types.none(array, index, value), generate) if known else None


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, context.cast(builder, args[0], scalar, types.float32))

    return _vector(scalar), generate


@intrinsic
def everywhere(typing: Any, array: Any, index: Any) -> Any:
    """`splat(array[index])`, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, builder.load(address_of(context, builder, signature, args)))

    return (_vector(array, index), generate) if array.dtype == types.float32 else None


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = ir.FloatType()
        return _call(builder, "vector.reduce.fadd", single, single(-0.0), args[0], flags=("reassoc",))

    return types.float32(vector), generate


@intrinsic
def totals(typing: Any, rows: Any) -> Any:
    """Of a (`LANES`, `LANES`) float32 array: the sum of row `i`, in lane `i`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(rows)(context, builder, args[0]).data
        block = [_read(builder, builder.gep(start, [_INT(i * LANES)])) for i in range(LANES)]
        while half := len(block) // 2:  # Each round leaves half the vectors, and half the lanes to each row.
            orders = [[(i ^ flip) + LANES * bool(i & half) for i in range(LANES)] for flip in (0, half)]
            pairs = zip(block[:half], block[half:], strict=True)
            block = [builder.fadd(*(_shuffle(builder, *pair, order) for order in orders)) for pair in pairs]
        return block[0]

    return _vector(rows), generate


@intrinsic
def where_greater(typing: Any, left: Any, right: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `left > right`, and `other` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return _vector(left, right, chosen, other), generate


@intrinsic
def at_least(typing: Any, left: Any, right: Any) -> Any:
    """A whole number with a bit set for each lane where `left >= right`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(
            builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(LANES)), ir.IntType(64)
        )

    return types.int64(left, right), generate


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    """The number of set bits. Loops over it vectorise to `vpopcntq` and to NEON `cnt`."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def float_of_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.FloatType())

    return types.float32(types.int32), generate


@intrinsic
def bits_of_float(typing: Any, value: Any) -> Any:
    return types.int32(types.float32), lambda context, builder, signature, args: builder.bitcast(*args, _INT)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array[index]`, which may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ask_for(builder, address_of(context, builder, signature, args))

    return types.none(array, index), generate


def ask_for(builder: Any, address: Any) -> None:
    args = builder.bitcast(address, ir.IntType(8).as_pointer()), _INT(0), _INT(3), _INT(1)
    kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), args)


@intrinsic
def transpose(typing: Any, source: Any, index: Any, step: Any, rows: Any, target: Any, at: Any) -> Any:
    """Transpose a block of `LANES` × `LANES` float32 values into the 2-D array `target`, at index `at`.

    Row `i` of the block starts `i * step` values after `source[index]`. Where only `rows` rows exist,
    the last stands in for the missing ones.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = address_of(context, builder, signature, args)
        size = args[3].type
        last = builder.sub(args[3], size(1))
        block = []
        for i in range(LANES):
            row = builder.select(builder.icmp_signed("<", size(i), last), size(i), last)
            block.append(_read(builder, builder.gep(start, [builder.mul(row, args[2])])))
        half = LANES // 2
        zips = [[base + i // 2 + LANES * (i % 2) for i in range(LANES)] for base in (0, half)]
        for _ in range(half.bit_length()):
            block = [_shuffle(builder, block[i], block[i + half], z) for i in range(half) for z in zips]
        corner = address_of(context, builder, types.none(target, at), args[4:])
        width = builder.extract_value(context.make_array(target)(context, builder, args[4]).shape, 1)
        for i, vector in enumerate(block):
            address = builder.gep(corner, [builder.mul(size(i), width)])
            builder.store(vector, builder.bitcast(address, _FLOATS.as_pointer()), align=1)

    return types.none(source, index, types.intp, types.intp, target, at), generate


@intrinsic
def _split(typing: Any, vector: Any) -> Any:
    """(m, e) with `vector = m * 2**e` and m in [1, 2), for positive values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], _INTS)
        exponent = builder.sub(builder.ashr(bits, _INTS([23] * LANES)), _INTS([127] * LANES))
        mantissa = builder.sub(bits, builder.shl(exponent, _INTS([23] * LANES)))
        parts = builder.bitcast(mantissa, _FLOATS), builder.sitofp(exponent, _FLOATS)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_vector, 2)(vector), generate


@intrinsic
def _whole_power(typing: Any, vector: Any) -> Any:
    """(2**k, r) with `vector = k + r` and r in [0, 1), for values within ±126."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = _call(builder, "floor", _FLOATS, args[0])
        biased = builder.add(builder.fptosi(whole, _INTS), _INTS([127] * LANES))
        power = builder.bitcast(builder.shl(biased, _INTS([23] * LANES)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, (power, builder.fsub(args[0], whole)))

    return types.UniTuple(_vector, 2)(vector), generate


def _unary(name: str) -> Any:
    @intrinsic
    def apply(typing: Any, vector: Any) -> Any:
        return _vector(vector), lambda context, builder, signature, args: _call(builder, name, _FLOATS, *args)

    return apply


def _extreme(name: str) -> Any:
    @intrinsic
    def choose(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call(builder, name, _FLOATS, *args, flags=("nnan", "nsz"))

        return _vector(left, right), generate

    return choose


rounded, sqrt = _unary("rint"), _unary("sqrt")
maximum, minimum = _extreme("maxnum"), _extreme("minnum")  # Of values that are not NaN.


def _define(operation: Callable[..., Any], of_floats: str, of_shorts: str = "") -> None:
    known = (_vector, _short_vector) if of_shorts else (_vector,)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if signature.return_type == _short_vector:
            return getattr(builder, of_shorts)(*args)
        return getattr(builder, of_floats)(*args, flags=("contract",))

    type_callable(operation)(lambda context: lambda left, right: left if left == right in known else None)
    lower_builtin(operation, _VectorType, _VectorType)(generate)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@inline
def log(x: Any) -> Any:
    """The natural logarithm of positive values, within 2e-5 (a Chebyshev fit of the mantissa's)."""
    mantissa, exponent = _split(x)
    m = mantissa - splat(1.0)
    high = splat(0.28382318) + m * (splat(-0.1299572) + m * splat(0.029808765))
    return (
        exponent * splat(0.69314718)
        + splat(1.1447098e-05)
        + m * (splat(0.9991664) + m * (splat(-0.48969909) + m * high))
    )


@inline
def exp(x: Any) -> Any:
    """e**x within a relative 1e-5, with x held to ±60."""
    x = maximum(minimum(x, splat(60.0)), splat(-60.0))
    power, r = _whole_power(x * splat(1.44269504))
    high = splat(0.24160436) + r * (splat(0.051744998) + r * splat(0.013670309))
    return power * (splat(1.0000035) + r * (splat(0.69297292) + r * high))
