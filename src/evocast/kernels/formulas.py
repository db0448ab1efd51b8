"""Formulas as machine code, on lanes or on single numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from evocast.arithmetic import Formula, Operations
from evocast.kernels.lanes import FLAGS, I32, address, emit_splat

# tanh(x) ≈ x·P(x²) / Q(x²) on ±7: a minimax fit, within 1.1e-6 everywhere and never beyond ±1.
TANH_EDGE = 7.0
TANH_P = (1.0, 0.12321689890304151, 0.0022926608460861527, 3.993673907818195e-06)
TANH_Q = (1.0, 0.4565435200851999, 0.02114981540398765, 0.0001439351659488036)


def operations(builder: Any, kind: Any) -> Operations:
    """Operations that emit LLVM instructions for values of one type: a float, a double, or a vector of either."""
    is_vector = isinstance(kind, ir.VectorType)
    add, multiply, divide = (partial(emit, flags=FLAGS) for emit in (builder.fadd, builder.fmul, builder.fdiv))

    def constant(number: float) -> Any:
        if is_vector:
            return emit_splat(builder, kind.element(number), kind.count)
        return kind(number)

    def call(name: str, x: Any) -> Any:
        suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind]), f"llvm.{name}.{suffix}"
        )
        return builder.call(function, [x])

    def where_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    def polynomial(coefficients: Sequence[float], x: Any) -> Any:
        first = constant(coefficients[0])
        return add(multiply(polynomial(coefficients[1:], x), x), first) if len(coefficients) > 1 else first

    def scaled_tanh(x: Any, scale: float = 1.0) -> Any:
        """scale·tanh(scale·x), the scale folded into the coefficients."""
        low, high = constant(-TANH_EDGE / scale), constant(TANH_EDGE / scale)
        x = where_less(x, low, low, x)
        x = where_less(high, x, high, x)
        square = multiply(x, x)
        above = polynomial([p * scale ** (2 * i + 2) for i, p in enumerate(TANH_P)], square)
        below = polynomial([q * scale ** (2 * i) for i, q in enumerate(TANH_Q)], square)
        return divide(multiply(above, x), below)

    return {
        "constant": constant,
        "add": add,
        "subtract": partial(builder.fsub, flags=FLAGS),
        "multiply": multiply,
        "divide": divide,
        "abs": partial(call, "fabs"),
        "sqrt": partial(call, "sqrt"),
        "tanh": scaled_tanh,
        "sigmoid": lambda x: add(scaled_tanh(x, 0.5), constant(0.5)),
        "where_less": where_less,
    }


def lowered(formula: Formula) -> Any:
    """The formula as a function for kernels to call. All arguments have one type; the results come as a tuple."""

    @intrinsic
    def call(_: Any, *arguments: Any) -> Any:
        results = types.UniTuple(arguments[0], len(formula.results))

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            return context.make_tuple(builder, results, formula.run(operations(builder, given[0].type), *given))

        return results(types.StarArgTuple.from_types([arguments[0]] * len(formula.arguments))), emit

    return call


def lowered_on_tile(formula: Formula, width: int, result_rows: Sequence[int]) -> Any:
    """A function of an array and an offset into it, where a tile begins with one row of `width` for each argument.

    It applies the formula to all columns of the tile at once, and writes each result to its row.
    """

    @intrinsic
    def call(_: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            kind = ir.VectorType(context.get_value_type(array.dtype), width)
            tile = builder.bitcast(address(context, builder, array, *values), kind.as_pointer())
            given = [builder.load(builder.gep(tile, [I32(row)]), align=4) for row in range(len(formula.arguments))]
            for row, result in zip(result_rows, formula.run(operations(builder, kind), *given), strict=True):
                builder.store(result, builder.gep(tile, [I32(row)]), align=4)

        return types.void(array, types.intp), emit

    return call
