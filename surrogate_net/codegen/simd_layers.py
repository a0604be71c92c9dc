"""The vector instructions that only networks need: transposing their rows, and products of small whole numbers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from surrogate_net.codegen.runtime import (
    SimdVector,
    address_of,
    column_of,
    concat,
    converted,
    declared,
    has_feature,
    register_lanes,
    shuffle,
    splat,
)

_WORD = ir.IntType(32)
# Added to a float32, this rounds it to a whole number and leaves that in the lowest bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2.0**23, 0x4B400000


def has_byte_products() -> bool:
    """Whether the processor sums products of 8-bit numbers faster than those of 16-bit ones."""
    return has_feature("avx512vnni") or (has_feature("avxvnni") and register_lanes("float32") == 8)


@intrinsic(prefer_literal=True)
def transpose(_: Any, source: Any, start: Any, stride: Any, rows: Any, target: Any, place: Any, pitch: Any) -> Any:
    """target[place + pitch·c + r] = source[start + stride·r + c], for 128 bits of columns. `rows` is a power of 2."""
    count, piece = rows.literal_value, 128 // source.dtype.bitwidth

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        starts = [builder.add(args[1], args[1].type(r * stride.literal_value)) for r in range(count)]
        for c, column in enumerate(
            [column_of(context, builder, source, args[0], starts, c, piece) for c in range(piece)]
        ):
            index = builder.add(args[5], args[5].type(c * pitch.literal_value))
            builder.store(column, address_of(context, builder, target, args[4], index, count), align=1)

    return types.void(source, types.intp, stride, rows, target, types.intp, pitch), lower


@intrinsic
def store_rows(_: Any, table: Any, row: Any, columns: Any) -> Any:
    """Store a tuple of a few vectors as the columns of a flattened table, from this row on."""
    width, lanes = len(columns), columns[0].lanes
    group = min(lanes, register_lanes(str(table.dtype)))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = [builder.extract_value(args[2], c) for c in range(width)]
        for first in range(0, lanes, group):
            parts = [shuffle(builder, vector, range(first, first + group)) for vector in vectors]
            joined = concat(builder, parts + parts[:1] * ((1 << (width - 1).bit_length()) - width))
            rows = shuffle(builder, joined, [group * c + m for m in range(group) for c in range(width)])
            index = builder.mul(builder.add(args[1], args[1].type(first)), args[1].type(width))
            builder.store(rows, address_of(context, builder, table, args[0], index, group * width), align=1)

    return types.void(table, types.intp, columns), lower


@intrinsic
def level(_: Any, vector: Any) -> Any:
    """The nearest whole numbers, as int32. One below 0, above 2**22 or NaN gives a result with a bit above those."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = converted(context, builder, args[0], vector, SimdVector(types.float32, vector.lanes))
        rounded = builder.fadd(narrow, splat(builder, ir.FloatType()(_ROUNDER), vector.lanes))
        bits = builder.bitcast(rounded, ir.VectorType(_WORD, vector.lanes))
        return builder.xor(bits, splat(builder, _WORD(_ROUNDER_BITS), vector.lanes))

    return SimdVector(types.int32, vector.lanes)(vector), lower


@intrinsic(prefer_literal=True)
def with_bits(_: Any, words: Any, others: Any, shift: Any) -> Any:
    """words | others << shift, in each lane. A negative shift is to the right."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = splat(builder, _WORD(abs(shift.literal_value)), words.lanes)
        return builder.or_(args[0], (builder.shl if shift.literal_value >= 0 else builder.lshr)(args[1], places))

    return words(words, others, shift), lower


@intrinsic
def as_real(_: Any, whole: Any, like: Any) -> Any:
    """Whole numbers in the precision of the number `like`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], ir.VectorType(context.get_value_type(like), whole.lanes))

    return SimdVector(like, whole.lanes)(whole, like), lower


def _products(builder: Any, sums: Any, levels: Any, weights: Any, per_word: int) -> Any:
    """For one register. LLVM makes `pmaddwd` of the portable form, but not always the single VNNI instruction."""
    count = sums.type.count
    if has_byte_products():
        name = f"llvm.x86.avx512.vpdp{'wssd' if per_word == 2 else 'busd'}.{32 * count}"
        return builder.call(
            declared(builder, ir.FunctionType(sums.type, [sums.type] * 3), name), [sums, levels, weights]
        )
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * count) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(words, narrow), wide) for words in (levels, weights)))
    return builder.add(sums, builder.add(*(shuffle(builder, products, range(n, 2 * count, 2)) for n in (0, 1))))


@intrinsic(prefer_literal=True)
def add_products(_: Any, sums: Any, levels: Any, word: Any, per_word: Any) -> Any:
    """In each lane, the sum plus the products of the levels and of the weights that are packed in a word.

    A word holds two numbers of 16 bits or, if `has_byte_products`, four of 8.
    """
    group = min(sums.lanes, register_lanes("float32"))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        weights, parts = splat(builder, args[2], group), []
        for first in range(0, sums.lanes, group):
            pair = (shuffle(builder, vector, range(first, first + group)) for vector in args[:2])
            parts.append(_products(builder, next(pair), next(pair), weights, per_word.literal_value))
        return concat(builder, parts)

    return sums(sums, levels, types.int32, per_word), lower
