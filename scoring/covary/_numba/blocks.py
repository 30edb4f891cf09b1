"""Copying, clearing and viewing blocks of memory. numba's own forms of these take far longer to compile, and to run."""

from typing import TYPE_CHECKING, Any, TypeVar

from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from covary.arrays import Floats, Ints

T = TypeVar("T")


def _is_block(kind: Any) -> bool:
    return isinstance(kind, types.Record) or (isinstance(kind, types.Array) and kind.layout == "C")


def _block(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, Any]:
    """Its address and its number of bytes."""
    if isinstance(kind, types.Record):
        return builder.bitcast(value, cgutils.voidptr_t), cgutils.intp_t(kind.size)
    array, size = context.make_array(kind)(context, builder, value), cgutils.intp_t(kind.dtype.bitwidth // 8)
    return builder.bitcast(array.data, cgutils.voidptr_t), builder.mul(array.nitems, size)


if TYPE_CHECKING:

    def copy(source: T, out: T) -> None:
        """A record, or the start of a contiguous array of numbers: as much as `out` holds."""

    def clear(out: Floats) -> None: ...

    def part(memory: Floats, starts: Ints, k: int, dtype: Any, shape: tuple[int, ...]) -> Any:
        """`memory[starts[k] : starts[k + 1]].view(dtype).reshape(shape)`. It must not outlive the kernel."""

else:

    @intrinsic
    def copy(_, source, out):
        def lower(context, builder, signature, values):
            (start, _), (end, size) = (
                _block(context, builder, *each) for each in zip(signature.args, values, strict=True)
            )
            cgutils.raw_memmove(builder, end, start, size, 1)

        alike = _is_block(source) and _is_block(out) and source.dtype == out.dtype
        return (types.none(source, out), lower) if alike else None

    @intrinsic
    def clear(_, out):
        def lower(context, builder, _, values):
            cgutils.memset(builder, *_block(context, builder, out, values[0]), 0)

        return (types.none(out), lower) if _is_block(out) else None

    @intrinsic
    def part(_, memory, starts, k, dtype, shape):
        kind, word = types.Array(dtype.dtype, len(shape), "C"), cgutils.intp_t

        def lower(context, builder, _, values):
            numbers, edges = (
                context.make_array(t)(context, builder, v) for t, v in zip((memory, starts), values, strict=False)
            )
            start, stop = (builder.load(builder.gep(edges.data, [builder.add(values[2], word(n))])) for n in (0, 1))
            array = context.make_array(kind)(context, builder)
            size = word(context.get_abi_sizeof(array.data.type.pointee))
            given, free = cgutils.unpack_tuple(builder, values[4]), builder.mul(builder.sub(stop, start), word(-8))
            for factor in (size, *given):  # one of which is -1
                free = builder.sdiv(free, factor)
            lengths = [builder.select(builder.icmp_signed("<", n, word(0)), free, n) for n in given]
            strides = [size]
            for length in lengths[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
            data = builder.bitcast(builder.gep(numbers.data, [start]), array.data.type)
            populate_array(array, data, lengths, strides, size, None)
            return array._getvalue()

        fits = _is_block(memory) and _is_block(starts) and (memory.dtype, starts.dtype) == (types.float64, types.intp)
        return (
            (kind(memory, starts, types.intp, dtype, types.UniTuple(types.intp, len(shape))), lower) if fits else None
        )
