"""Dense algebra on vectors too short to repay a BLAS call. Nothing here allocates."""

import math
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from covary._numba.jit import inline_subroutine, subroutine
from covary.arrays import Bools, Floats, Singles


@subroutine
def multiply(a: Floats, b: Floats, out: Floats) -> None:
    for k in range(len(out)):
        out[k] = a[k] * b[k]


@inline_subroutine
def any_set(flags: Bools) -> bool:
    found = False
    for k in range(len(flags)):  # to the end, which is faster than a branch for each
        found |= flags[k]
    return found


@subroutine
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@subroutine
def weighted_dot(a: Floats, b: Floats, weights: Floats) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k] * weights[k]
    return total


@subroutine
def add_scaled(factor: float, vector: Floats, out: Floats) -> None:
    for k in range(len(out)):
        out[k] += factor * vector[k]


def _add_columns(_: Any, vector: Any, matrix: Any, out: Any, done: Any, width: Any) -> Any:
    """`add_product` for as many blocks of `width` columns as fit after those `done`. Returns how many are done then.

    A block's sums stay in vector registers, which numba does not find by itself.
    """
    if not isinstance(width, types.IntegerLiteral) or {vector.layout, matrix.layout, out.layout} != {"C"}:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        v, m, o = (context.make_array(signature.args[k])(context, builder, arguments[k]) for k in range(3))
        rows, columns = cgutils.unpack_tuple(builder, m.shape)
        block, lane, index = ir.VectorType(ir.DoubleType(), width.literal_value), ir.IntType(32), rows.type
        add = partial(builder.fadd, flags=["contract"])

        def place(array: Any, offset: Any) -> Any:
            kind = ir.VectorType(array.data.type.pointee, block.count)
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        def product(row: Any, start: Any) -> Any:
            factor = builder.insert_element(block(None), builder.load(builder.gep(v.data, [row])), lane(0))
            factor = builder.shuffle_vector(factor, factor, ir.VectorType(lane, block.count)(None))
            values = builder.load(place(m, builder.add(builder.mul(row, columns), start)), align=4)
            values = values if values.type == block else builder.fpext(values, block)
            return builder.fmul(values, factor, flags=["contract"])

        stop, fours = builder.and_(columns, index(-block.count)), builder.and_(rows, index(-4))
        with cgutils.for_range_slice(builder, arguments[3], stop, index(block.count)) as (start, _):
            sums = cgutils.alloca_once_value(builder, builder.load(place(o, start), align=8))
            for first, last, step in ((index(0), fours, 4), (fours, rows, 1)):  # so that few additions wait for others
                with cgutils.for_range_slice(builder, first, last, index(step)) as (row, _):
                    terms = [product(builder.add(row, index(k)), start) for k in range(step)]
                    builder.store(add(builder.load(sums), reduce(add, terms)), sums)
            builder.store(builder.load(sums), place(o, start), align=8)
        return stop

    return types.intp(vector, matrix, out, types.intp, width), generate


add_columns: Any = intrinsic(prefer_literal=True)(_add_columns)


@subroutine
def add_product(vector: Floats, matrix: Floats | Singles, out: Floats) -> None:
    """out += vector @ matrix."""
    done = add_columns(vector, matrix, out, 0, 32)
    done = add_columns(vector, matrix, out, done, 16)
    done = add_columns(vector, matrix, out, done, 8)
    done = add_columns(vector, matrix, out, done, 4)
    done = add_columns(vector, matrix, out, done, 2)
    add_columns(vector, matrix, out, done, 1)


@subroutine
def solve_positive(matrix: Floats, vector: Floats, size: int) -> None:
    """Cholesky solve of the leading `size` equations, from the lower triangle. Overwrites both arguments."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j] - dot(matrix[i, :j], matrix[j, :j])
            matrix[i, j] = math.sqrt(max(rest, 1e-12 * matrix[i, i], 1e-300)) if i == j else rest / matrix[j, j]
        vector[i] = (vector[i] - dot(matrix[i, :i], vector[:i])) / matrix[i, i]
    for i in range(size - 1, -1, -1):
        vector[i] /= matrix[i, i]
        add_scaled(-vector[i], matrix[i, :i], vector[:i])
