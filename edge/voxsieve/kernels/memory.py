"""Arrays for kernels, quick to compile: numba builds several functions for each form of `np.empty`."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_ALIGN_BYTES = 64  # A cache line, so that no vector straddles two.


def _allocator(cleared: bool) -> Any:
    @intrinsic
    def allocate(typing: Any, shape: Any, dtype: Any) -> Any:
        array_type = types.Array(dtype.dtype, len(shape), "C")

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            from numba.np.arrayobj import populate_array

            lengths = [
                context.cast(builder, value, kind, types.intp)
                for value, kind in zip(cgutils.unpack_tuple(builder, args[0]), shape, strict=True)
            ]
            item = context.get_data_type(array_type.dtype)
            spans = [context.get_constant(types.intp, context.get_abi_sizeof(item))]
            for length in reversed(lengths):
                spans.insert(0, builder.mul(spans[0], length))
            owner = context.nrt.meminfo_alloc_aligned(builder, spans[0], _ALIGN_BYTES)  # Or MemoryError.
            data = context.nrt.meminfo_data(builder, owner)
            if cleared:
                cgutils.memset(builder, data, spans[0], 0)
            array = context.make_array(array_type)(context, builder)
            data = builder.bitcast(data, item.as_pointer())
            return populate_array(array, data, lengths, spans[1:], spans[-1], owner)._getvalue()

        return array_type(shape, dtype), generate

    return allocate


empty, zeros = _allocator(False), _allocator(True)  # As NumPy's, but the shape is always a tuple.


@intrinsic
def row_of(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` of an argument whose rows are contiguous. numba would not know that, nor vectorise."""
    row_type = types.Array(array.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        from numba.np.arrayobj import populate_array

        whole = context.make_array(array)(context, builder, args[0])
        start = cgutils.get_item_pointer(context, builder, array, whole, [args[1], args[1].type(0)])
        row, length = context.make_array(row_type)(context, builder), builder.extract_value(whole.shape, 1)
        return populate_array(row, start, [length], [whole.itemsize], whole.itemsize, None)._getvalue()

    return row_type(array, types.intp), generate
