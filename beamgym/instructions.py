"""Two things that numba has no way to say, for the sum over paths. Interpreted, each is the plain function."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

ROWS, COLUMNS = 4, 8
_FLOATS_IN_A_CACHE_LINE = 16
_INT32 = ir.IntType(32)


def prefetch(numbers: NDArray) -> None:
    """Start to load a contiguous float32 array into the cache, without waiting for it."""


def add_tile(total: NDArray, row: int, column: int, weights: NDArray, left: NDArray, right: NDArray) -> None:
    """Add Σᵢ weights[i] · outer(left[i], right[i]) to the tile of `total` that starts at this row and column.

    The sums stay in vector registers: on rows this short, numba's own loops are mostly overhead. All arrays are
    contiguous float32, and `left` and `right` may be longer than `weights`. A tile ends at the edge of `total`.
    """
    rows, columns = slice(row, row + ROWS), slice(column, column + COLUMNS)
    total[rows, columns] += (weights * left[: len(weights), rows].T) @ right[: len(weights), columns]


def _if_suitable(*arrays: Any) -> Any:
    return types.none if all(array.dtype == types.float32 and array.layout == "C" for array in arrays) else None


type_callable(prefetch)(lambda _: lambda numbers: _if_suitable(numbers))
type_callable(add_tile)(
    lambda _: lambda total, row, column, weights, left, right: _if_suitable(total, weights, left, right)
)


@lower_builtin(prefetch, types.Array)
def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    numbers = context.make_array(signature.args[0])(context, builder, values[0])
    whole, for_reading_data_into_level_2 = numbers.nitems.type, map(_INT32, (0, 2, 1))
    with cgutils.for_range_slice(builder, whole(0), numbers.nitems, whole(_FLOATS_IN_A_CACHE_LINE)) as (at, _):
        _call(builder, "prefetch", ir.VoidType(), builder.gep(numbers.data, [at]), *for_reading_data_into_level_2)


@lower_builtin(add_tile, types.Array, types.intp, types.intp, types.Array, types.Array, types.Array)
def _add_tile(context: Any, builder: Any, signature: Any, values: Any) -> None:
    arrays = (context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 3, 4, 5))
    (total, weights, left, right), (row, column) = arrays, values[1:3]
    height, width = cgutils.unpack_tuple(builder, total.shape)
    whole, vector, alignment = row.type, ir.VectorType(ir.FloatType(), COLUMNS), _INT32(4)

    def spread(value: Any) -> Any:
        lanes = ir.VectorType(value.type, COLUMNS)(None)
        for lane in range(COLUMNS):
            lanes = builder.insert_element(lanes, value, whole(lane))
        return lanes

    def address(array: Any, line: Any, length: Any, place: Any) -> Any:
        return builder.gep(array.data, [builder.add(builder.mul(line, length), place)])

    def load(place: Any) -> Any:
        return _call(builder, "masked.load.v8f32", vector, place, alignment, in_columns, vector(None))

    lanes = ir.VectorType(whole, COLUMNS)([*range(COLUMNS)])
    in_columns = builder.icmp_signed("<", lanes, spread(builder.sub(width, column)))
    rows = [builder.add(row, whole(each)) for each in range(ROWS)]
    in_rows = [builder.icmp_signed("<", each, height) for each in rows]
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
    with cgutils.for_range(builder, weights.nitems) as loop:
        weight = builder.load(builder.gep(weights.data, [loop.index]))
        weighted = builder.fmul(load(address(right, loop.index, width, column)), spread(weight))
        for each, is_inside, so_far in zip(rows, in_rows, sums, strict=True):
            factor = builder.load(address(left, loop.index, height, builder.select(is_inside, each, row)))
            product = builder.fmul(weighted, spread(factor), flags=["contract"])
            builder.store(builder.fadd(builder.load(so_far), product, flags=["contract"]), so_far)
    for each, is_inside, so_far in zip(rows, in_rows, sums, strict=True):
        with builder.if_then(is_inside):
            place = address(total, each, width, column)
            after = builder.fadd(load(place), builder.load(so_far))
            _call(builder, "masked.store.v8f32", ir.VoidType(), after, place, alignment, in_columns)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}.p0", fnty=kind), arguments)
