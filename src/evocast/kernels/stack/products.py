"""Matrix products, a tile of registers at a time.

A stack's matrices are too small, and its products too many, to pay for a call to BLAS each. The left factor is read an
element at a time, so any strides do. The right factor and the result are read in panels of PANEL adjacent columns.
Each element is summed in the same order wherever it lies, so no result depends on what shares its batch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from evocast.kernels.compiling import part
from evocast.kernels.lanes import FLAGS, I32, NATIVE, address, emit_splat, emit_store

PANEL = 2 * NATIVE
TILE = 8 if NATIVE == 16 else 6
"""Rows in a tile. The 12 sums of six, two pieces of a panel, an element and a product fill AVX2's 16 registers."""
HALF_TILE = TILE // 2


def in_panels(matrix: np.ndarray) -> np.ndarray:
    """The matrix as [panel, row, PANEL], flattened, with columns of 0 to fill the last panel."""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % PANEL)))
    return padded.reshape(len(matrix), -1, PANEL).transpose(1, 0, 2).ravel()


@intrinsic
def view(_: Any, array: Any, start: Any, down: Any, across: Any) -> Any:
    """A matrix that begins at array[start]. `down` leads to the next row, `across` to the next column or panel."""
    matrix = types.Tuple([types.CPointer(array.dtype), types.intp, types.intp])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, matrix, [address(context, builder, array, *values[:2]), *values[2:]])

    return matrix(array, types.intp, types.intp, types.intp), emit


def _emit_add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """An int32 is a pair of int16, and a product the sum of two: x86 does that as fast as one product of floats."""
    if total.type.element != I32:
        return builder.fadd(total, builder.fmul(a, b, flags=FLAGS), flags=FLAGS)
    halves, wholes = (ir.VectorType(ir.IntType(bits), 2 * NATIVE) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(x, halves), wholes) for x in (a, b)))
    picks = [ir.Constant(total.type, [*range(first, 2 * NATIVE, 2)]) for first in (0, 1)]
    pairs = builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))
    return builder.add(total, pairs)


@intrinsic(prefer_literal=True)
def tile(_: Any, rows: Any, vectors: Any, a: Any, b: Any, c: Any, place: Any, depth: Any, add: Any) -> Any:
    """A tile of c = a @ b, or of c += a @ b. `place` is (first row, last row, panel); rows past the last repeat it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, right, result, (first, last, panel) = (cgutils.unpack_tuple(builder, value) for value in values[2:6])
        vector, number = ir.VectorType(context.get_value_type(a[0].dtype), NATIVE), first.type

        def at(matrix: list[Any], row: Any, column: Any, piece: int = 0) -> Any:
            offset = builder.add(builder.mul(row, matrix[1]), builder.mul(column, matrix[2]))
            return builder.gep(matrix[0], [builder.add(offset, number(piece * NATIVE))])

        def read(pointer: Any) -> Any:
            return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)

        lines = [builder.add(first, number(i)) for i in range(rows.literal_value)]
        lines = [builder.select(builder.icmp_signed("<", line, last), line, last) for line in lines]
        pieces = range(vectors.literal_value)
        sums = {(i, j): cgutils.alloca_once(builder, vector) for i in range(len(lines)) for j in pieces}
        for total in sums.values():
            builder.store(ir.Constant(vector, None), total)
        with builder.if_then(values[7]):
            for (i, j), total in sums.items():
                builder.store(read(at(result, lines[i], panel, j)), total)
        with cgutils.for_range(builder, values[6]) as loop:
            factors = [read(at(right, loop.index, panel, j)) for j in pieces]
            for i, line in enumerate(lines):
                element = emit_splat(builder, builder.load(at(left, line, loop.index)), NATIVE)
                for j in pieces:
                    builder.store(_emit_add_product(builder, builder.load(sums[i, j]), element, factors[j]), sums[i, j])
        for (i, j), total in sums.items():
            emit_store(builder, at(result, lines[i], panel, j), builder.load(total))

    return types.void(rows, vectors, a, b, c, types.UniTuple(types.intp, 3), types.intp, types.boolean), emit


@part
def multiply(a: Any, b: Any, c: Any, rows: int, columns: int, depth: int, add: bool) -> None:
    """c = a @ b, or c += a @ b, for views. `columns` is a multiple of NATIVE."""
    for panel in range((columns + NATIVE) // PANEL):
        for row in range(0, rows, TILE):
            place = row, rows - 1, panel
            if (panel + 1) * PANEL > columns:
                tile(TILE, 1, a, b, c, place, depth, add)
            elif rows - row > HALF_TILE:
                tile(TILE, 2, a, b, c, place, depth, add)
            else:
                tile(HALF_TILE, 2, a, b, c, place, depth, add)
