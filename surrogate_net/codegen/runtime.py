"""What generated modules import: the decorators that compile them, and SIMD vectors as a numba type.

A vector holds one quantity at several points, one in each lane, and takes part in arithmetic like a number. Loops over
vectors are vectorised by construction, and a vector several registers wide keeps the processor busy through a long
chain of dependent operations. LLVM's own vectoriser guarantees neither.

This file's text is in the key of every cached kernel.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from surrogate_net.codegen.numba_internals import cached, cached_cfunc, jit

# Fused multiply-add is the only liberty taken with arithmetic: guards rely on NaN, and exp on rounding.
_FLAGS = ["contract"]
# An unsigned index spares the test for a negative one.
at = np.uintp


def point(function: Any) -> Any:
    """Compile a function of one point, or of a vector of points, that is inlined in its caller's loop."""
    return jit(function, from_python=False, forceinline=True)


def loop(function: Any) -> Any:
    """Compile a loop that only compiled code calls."""
    return jit(function, from_python=False)


def kernel(function: Any) -> Any:
    """Compile a loop that Python calls. It is cached on disk, and releases the GIL."""
    return cached(jit(function, from_python=True, nogil=True))


def cfunc(signature: str) -> Callable[[Any], Any]:
    """Compile and cache a function with C's calling convention. Compiled code passes its address to `invoke`."""
    return partial(cached_cfunc, signature=signature)


@cache
def has_feature(name: str) -> bool:
    """Whether the processor that numba compiles for has these instructions, by LLVM's name for them."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
    return f"+{name}" in features.split(",")


@cache
def register_lanes(precision: str) -> int:
    """How many values fill one of its vector registers."""
    width = 64 if has_feature("avx512f") else 32 if has_feature("avx") else 16
    return width // np.dtype(precision).itemsize


class SimdVector(types.Type):
    """`lanes` floats or, for a mask, the outcomes of comparing them."""

    def __init__(self, dtype: Any, lanes: int, mask: bool = False) -> None:
        self.dtype, self.lanes, self.mask = dtype, lanes, mask
        super().__init__(f"{'Mask' if mask else 'SimdVector'}({dtype}, {lanes})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        element = ir.IntType(1) if vector.mask else manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _widest(*operands: Any) -> SimdVector | None:
    """The type that the operands are promoted to: plain numbers take a vector's precision, and float64 wins."""
    vectors = [operand for operand in operands if isinstance(operand, SimdVector)]
    return SimdVector(max(vector.dtype for vector in vectors), vectors[0].lanes) if vectors else None


def shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))  # None is all zeros


def concat(builder: Any, parts: list[Any]) -> Any:
    """Vectors of one length, end to end. Their number is a power of two."""
    while len(parts) > 1:
        both = ir.VectorType(ir.IntType(32), 2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [builder.shuffle_vector(a, b, both(list(range(both.count)))) for a, b in pairs]
    return parts[0]


def converted(context: Any, builder: Any, value: Any, given: Any, wanted: SimdVector) -> Any:
    vector = ir.VectorType(context.get_value_type(wanted.dtype), wanted.lanes)
    if not isinstance(given, SimdVector):
        return splat(builder, context.cast(builder, value, given, wanted.dtype), wanted.lanes)
    if given.mask or given.dtype == wanted.dtype:
        return value
    if isinstance(wanted.dtype, types.Integer):
        return builder.fptosi(value, vector)
    return (builder.fpext if wanted.dtype > given.dtype else builder.fptrunc)(value, vector)


def _define(function: Any, emit: Callable[..., Any], arity: int, mask: bool = False) -> Any:
    """Let `function` take vectors, as the instructions that `emit(builder, *vectors)` writes."""

    def result(*operands: Any) -> SimdVector | None:
        vector = _widest(*operands)
        return vector and SimdVector(vector.dtype, vector.lanes, mask)

    # numba reads the number of arguments from the typer's signature.
    typers = {1: lambda a: result(a), 2: lambda a, b: result(a, b), 3: lambda a, b, c: result(a, b, c)}
    type_callable(function)(lambda _: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _widest(*signature.args)
        assert vector is not None
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(converted(context, builder, value, given, vector) for value, given in pairs))

    pairs: list[Any] = [(SimdVector, SimdVector), (SimdVector, types.Number), (types.Number, SimdVector)]
    for signature in pairs if arity == 2 else [(SimdVector, types.Any, types.Any)[:arity]]:
        lower_builtin(function, *signature)(lower)
    return function


def _bits(vector: Any) -> int:
    return 32 if isinstance(vector.type.element, ir.FloatType) else 64


def declared(builder: Any, kind: Any, name: str) -> Any:
    return builder.module.globals.get(name) or ir.Function(builder.module, kind, name)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        full_name = f"llvm.{name}.v{x.type.count}f{_bits(x)}"
        function = declared(builder, ir.FunctionType(x.type, [x.type]), full_name)
        return builder.call(function, [x])

    return emit


def _libm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        result = args[0]
        kind = ir.FunctionType(result.type.element, [result.type.element] * len(args))
        function = declared(builder, kind, name + "f" * (_bits(result) == 32))
        for lane in map(ir.IntType(32), range(result.type.count)):
            value = builder.call(function, [builder.extract_element(arg, lane) for arg in args])
            result = builder.insert_element(result, value, lane)
        return result

    return emit


def _rounding_constant(builder: Any, x: Any) -> Any:
    """Adding this rounds to a whole number and leaves that, with the exponent's bias, in the lowest bits."""
    info = np.finfo(f"float{_bits(x)}")
    return splat(builder, x.type.element(1.5 * 2.0**info.nmant + info.maxexp - 1), x.type.count)


def _nearest(builder: Any, x: Any) -> Any:
    constant = _rounding_constant(builder, x)
    return builder.fsub(builder.fadd(x, constant, flags=_FLAGS), constant)


def _two_to_nearest(builder: Any, x: Any) -> Any:
    whole = ir.VectorType(ir.IntType(_bits(x)), x.type.count)
    places = splat(builder, whole.element(np.finfo(f"float{_bits(x)}").nmant), whole.count)
    shifted = builder.bitcast(builder.fadd(x, _rounding_constant(builder, x), flags=_FLAGS), whole)
    return builder.bitcast(builder.shl(shifted, places), x.type)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _keeping_nan(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` passes on a NaN in its first operand alone. LLVM drops the test of the second if that is a constant."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered("==", b, b), emit(builder, a, b), b)


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where the mask holds, and `b` in the others. Compiled code only."""


def nearest(x: Any) -> Any:
    """The nearest whole number in each lane. Compiled code only."""


def two_to_nearest(x: Any) -> Any:
    """2 to the power of that number. Compiled code only."""


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane, and NaN where either is NaN. Compiled code only."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller in each lane, and NaN where either is NaN. Compiled code only."""


def max_or_first(a: Any, b: Any) -> Any:
    """The larger in each lane, and `a` where either is NaN. Compiled code only."""


def min_or_first(a: Any, b: Any) -> Any:
    """The smaller in each lane, and `a` where either is NaN. Compiled code only."""


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS), 2)
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS), 2)
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS), 2)
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b), 2)
_define(operator.neg, lambda builder, a: builder.fneg(a, flags=_FLAGS), 1)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), 2, mask=True)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), 2, mask=True)
_define(maximum, _keeping_nan(_larger), 2)
_define(minimum, _keeping_nan(_smaller), 2)
_define(max_or_first, _larger, 2)
_define(min_or_first, _smaller, 2)
_define(select, lambda builder, condition, a, b: builder.select(condition, a, b), 3)
_define(nearest, _nearest, 1)
_define(two_to_nearest, _two_to_nearest, 1)
_define(abs, _llvm("fabs"), 1)
_define(math.sqrt, _llvm("sqrt"), 1)
_define(math.floor, _llvm("floor"), 1)
_define(math.pow, _libm("pow"), 2)
for _name in ("exp", "log", "log1p", "sin", "cos", "tanh", "erf"):
    _define(getattr(math, _name), _libm(_name), 1)


def _cast(value: Any, wanted: SimdVector, *others: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return converted(context, builder, args[0], signature.args[0], wanted)

    return wanted(value, *others), lower


@intrinsic
def convert(_: Any, vector: Any, like: Any) -> Any:
    """The vector in the precision of the number `like`."""
    return _cast(vector, SimdVector(like, vector.lanes), like)


@intrinsic(prefer_literal=True)
def broadcast(_: Any, number: Any, lanes: Any) -> Any:
    """A vector with the same number in each lane."""
    return _cast(number, SimdVector(number, lanes.literal_value), lanes)


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    """The address of array[index], as a pointer to a vector. `array` may be a plain pointer."""
    if not isinstance(array.type, ir.PointerType):
        array = cgutils.create_struct_proxy(array_type)(context, builder, array).data
    first = builder.gep(array, [index])
    return builder.bitcast(first, ir.VectorType(context.get_value_type(array_type.dtype), count).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """array[index : index + lanes] as a vector. The caller keeps all of it within the array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, array, args[0], args[1], lanes.literal_value), align=1)

    return SimdVector(array.dtype, lanes.literal_value)(array, types.intp, lanes), lower


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """array[index : index + lanes] = vector, in the array's type."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = converted(context, builder, args[2], vector, SimdVector(array.dtype, vector.lanes))
        builder.store(value, address_of(context, builder, array, args[0], args[1], vector.lanes), align=1)

    return types.void(array, types.intp, vector), lower


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] to be brought into the cache. The index may lie outside the array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(
            address_of(context, builder, array, args[0], args[1], 1), context.get_value_type(types.voidptr)
        )
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = declared(builder, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, into the first cache, as data

    return types.void(array, types.intp), lower


def column_of(context: Any, builder: Any, table: Any, array: Any, starts: list[Any], column: int, width: int) -> Any:
    """One column of the rows that begin at `starts`. The loads and most shuffles are shared by all the columns.

    Rows are read in pieces of 128 bits and transposed within those, since shuffles across them are slow.
    """
    piece, group = 128 // table.dtype.bitwidth, min(len(starts), register_lanes(str(table.dtype)))
    skip = min(column - column % piece, width - piece)

    def read(start: Any) -> Any:
        address = address_of(context, builder, table, array, builder.add(start, start.type(skip)), piece)
        return builder.load(address, align=1)

    registers = []
    for first in range(0, len(starts), group):
        parts = [concat(builder, [read(s) for s in starts[first + n : first + group : piece]]) for n in range(piece)]
        # Keep the even or the odd values of each pair of registers, until one column is left.
        for bit in range(piece.bit_length() - 1):
            halves = range((column - skip) >> bit & 1, piece, 2)
            kept = [base + side + n for base in range(0, group, piece) for side in (0, group) for n in halves]
            mask = ir.VectorType(ir.IntType(32), group)(kept)
            parts = [builder.shuffle_vector(a, b, mask) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        registers += parts
    return concat(builder, registers)


@intrinsic(prefer_literal=True)
def load_column(_: Any, table: Any, row: Any, lanes: Any, column: Any, width: Any) -> Any:
    """One column of `lanes` rows of a flattened table."""
    count, stride, wanted = lanes.literal_value, width.literal_value, column.literal_value
    group = min(count, register_lanes(str(table.dtype)))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.mul(args[1], args[1].type(stride))
        starts = [builder.add(first, first.type(n * stride)) for n in range(count)]
        if stride * table.dtype.bitwidth >= 128:
            return column_of(context, builder, table, args[0], starts, wanted, stride)
        addresses = (address_of(context, builder, table, args[0], start, group * stride) for start in starts[::group])
        picks = range(wanted, group * stride, stride)
        return concat(builder, [shuffle(builder, builder.load(address, align=1), picks) for address in addresses])

    return SimdVector(table.dtype, count)(table, types.intp, lanes, column, width), lower


@intrinsic(prefer_literal=True)
def load_transposed(_: Any, array: Any, first: Any, stride: Any, rows: Any, column: Any) -> Any:
    """One column of the register-wide square tile at array[first]. Lanes past `rows` repeat the last row."""
    lanes = register_lanes(str(array.dtype))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        last = builder.sub(args[3], args[3].type(1))
        held = [builder.select(builder.icmp_signed("<", n, last), n, last) for n in map(last.type, range(lanes))]
        starts = [builder.add(args[1], builder.mul(row, args[2])) for row in held]
        return column_of(context, builder, array, args[0], starts, column.literal_value, lanes)

    return SimdVector(array.dtype, lanes)(array, types.intp, types.intp, types.intp, column), lower


@intrinsic
def invoke(_: Any, address: Any, arguments: Any) -> Any:
    """Call a function that returns nothing, and takes this tuple of whole numbers and addresses."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [builder.extract_value(args[1], n) for n in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.void(types.intp, types.UniTuple(types.intp, len(arguments))), lower


@intrinsic(prefer_literal=True)
def lookup(_: Any, table: Any, column: Any, width: Any, row: Any) -> Any:
    """table[width * row + column] in each lane, for a width of 4 or more. This is far faster than gathers."""
    stride = width.literal_value

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = converted(context, builder, args[3], row, SimdVector(types.int32, row.lanes))
        rows = (builder.extract_element(whole, lane) for lane in map(ir.IntType(32), range(row.lanes)))
        starts = [builder.mul(builder.zext(number, ir.IntType(64)), ir.IntType(64)(stride)) for number in rows]
        return column_of(context, builder, table, args[0], starts, column.literal_value, stride)

    return SimdVector(table.dtype, row.lanes)(table, column, width, row), lower
