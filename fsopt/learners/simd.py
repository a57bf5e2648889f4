"""Explicit SIMD vectors for Numba kernels, with element-wise arithmetic. A *lane* is one vector element.

LLVM maps the vectors to the processor's registers (AVX-512, AVX2, NEON). Its auto-vectoriser is not enough:
it handles neither `exp` nor argmax, and its loops have too much overhead for our short rows. A scalar operand
is cast to the vector's element type and broadcast. A `memory` argument is a C-ordered array or a pointer, and
takes a flat index. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDTH = 16 if "+avx512f" in _FEATURES else 8  # float32 lanes in a register, and the default width

_INT32 = ir.IntType(32)
_BITCAST_TYPES = {
    types.float32: types.int32,
    types.int32: types.float32,
    types.float64: types.int64,
    types.int64: types.float64,
}


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros aligned to a 64-byte cache line, because a vector that spans two lines loads at half speed.

    The operating system allocates a large array's pages only when they are first used.
    """
    size = int(np.prod(shape))
    padded = np.zeros(size + 64, dtype)
    start = -padded.ctypes.data % 64 // padded.itemsize
    return padded[start : start + size].reshape(shape)


def minimum(left: Any, right: Any) -> Any:
    """The element-wise minimum; `right` where either is NaN."""
    raise NotImplementedError("only a Numba kernel can call this function")


def maximum(left: Any, right: Any) -> Any:
    """The element-wise maximum; `right` where either is NaN."""
    raise NotImplementedError("only a Numba kernel can call this function")


class _Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        super().__init__(f"Vector({dtype}, {width})")
        self.dtype, self.width = dtype, width


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: _Vector) -> Any:
    if isinstance(value_type, _Vector):
        return value
    number = context.cast(builder, value, value_type, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.width)(None))


def _overload_binary(functions: list[Any], on_floats: Any, on_ints: Any, result: Any = None) -> None:
    """Overload the binary `functions` for vectors. `on_floats` and `on_ints` emit the LLVM instruction."""

    def common(*operands: Any) -> Any:
        vectors = {operand for operand in operands if isinstance(operand, _Vector)}
        return vectors.pop() if len(vectors) == 1 else None

    def typer(left, right):  # type: ignore[no-untyped-def]  # Numba compares these signatures
        vector = common(left, right)
        return vector and _Vector(result or vector.dtype, vector.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = common(*signature.args)
        operands = (
            _broadcast(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True)
        )
        return (on_floats if isinstance(vector.dtype, types.Float) else on_ints)(builder, *operands)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
            lower_builtin(function, *operands)(lower)


def _with_fma(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _comparisons(symbol: str) -> tuple[Any, Any]:
    return (
        lambda builder, left, right: builder.fcmp_ordered(symbol, left, right),
        lambda builder, left, right: builder.icmp_signed(symbol, left, right),
    )


def _select_by(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(compare(builder, left, right), left, right)


_overload_binary([operator.add, operator.iadd], _with_fma("fadd"), ir.IRBuilder.add)
_overload_binary([operator.sub, operator.isub], _with_fma("fsub"), ir.IRBuilder.sub)
_overload_binary([operator.mul], _with_fma("fmul"), ir.IRBuilder.mul)
_overload_binary([operator.truediv], _with_fma("fdiv"), None)
_overload_binary([operator.and_], None, ir.IRBuilder.and_)
_overload_binary([operator.or_], None, ir.IRBuilder.or_)
_overload_binary([operator.xor], None, ir.IRBuilder.xor)
_overload_binary([operator.lshift], None, ir.IRBuilder.shl)
_overload_binary([operator.rshift], None, ir.IRBuilder.ashr)
_overload_binary([minimum], *map(_select_by, _comparisons("<")))
_overload_binary([maximum], *map(_select_by, _comparisons(">")))
for _symbol, _function in {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt}.items():
    _overload_binary([_function], *_comparisons(_symbol), types.boolean)


@intrinsic
def offset(typing: Any, pointer: Any, count: Any) -> Any:
    """Advance a pointer by `count` elements."""
    return pointer(pointer, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Hint that the memory at `pointer` will soon be read. An invalid address is harmless."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(args[0], ir.IntType(8).as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # to read, in all caches, data

    return types.none(pointer), lower


def _address(context: Any, builder: Any, vector: _Vector, memory: Any, args: Any) -> Any:
    is_array = isinstance(memory, types.Array)
    pointer = context.make_array(memory)(context, builder, args[0]).data if is_array else args[0]
    return builder.bitcast(builder.gep(pointer, [args[1]]), context.get_value_type(vector).as_pointer())


def _is_compatible(memory: Any, vector: _Vector) -> bool:
    return memory.dtype == vector.dtype and getattr(memory, "layout", "C") == "C"


@intrinsic(prefer_literal=True)
def load(typing: Any, memory: Any, start: Any, width: Any = WIDTH) -> Any:
    """Load `memory[start : start + width]` as a vector. `width` must be a compile-time constant."""
    vector = _Vector(memory.dtype, getattr(width, "literal_value", width))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature.return_type, memory, args), align=1)

    return (vector(memory, types.int64, types.int64), lower) if _is_compatible(memory, vector) else None


@intrinsic
def line_length(typing: Any, memory: Any) -> Any:
    """How many elements of `memory` fill a 64-byte cache line, as a compile-time constant."""
    length = types.IntegerLiteral(512 // memory.dtype.bitwidth)
    return length(memory), lambda context, *_: context.get_constant(types.int64, length.literal_value)


@intrinsic
def item(typing: Any, memory: Any, position: Any) -> Any:
    """Load the scalar at a flat index. It is faster than indexing, which checks for negative indices."""
    vector = _Vector(memory.dtype, 1)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, vector, memory, args)
        return builder.load(builder.bitcast(address, context.get_value_type(memory.dtype).as_pointer()))

    return (memory.dtype(memory, types.int64), lower) if _is_compatible(memory, vector) else None


@intrinsic
def store(typing: Any, memory: Any, start: Any, vector: Any) -> Any:
    """Write a vector from `memory[start]` on."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, vector, memory, args), align=1)

    return (types.none(memory, types.int64, vector), lower) if _is_compatible(memory, vector) else None


@intrinsic
def broadcast(typing: Any, number: Any, like: Any) -> Any:
    """Broadcast a scalar to every lane, with the element type of the array or vector `like`."""
    vector = _Vector(like.dtype, getattr(like, "width", WIDTH))
    return vector(number, like), lambda context, builder, _, args: _broadcast(
        context, builder, args[0], number, vector
    )


@intrinsic(prefer_literal=True)
def zeros(typing: Any, dtype: Any, width: Any) -> Any:
    vector = _Vector(dtype.instance_type, width.literal_value)
    return vector(dtype, width), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic(prefer_literal=True)
def accumulators(typing: Any, initial: Any, count: Any) -> Any:
    """An array of `count` copies of a vector. It stays in registers if only fixed-length loops index it."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array = cgutils.alloca_once_value(
            builder, cgutils.pack_array(builder, args[:1] * count.literal_value)
        )
        return cgutils.gep(builder, array, 0, 0)

    return types.CPointer(initial)(initial, count), lower


@intrinsic(prefer_literal=True)
def arange(typing: Any, dtype: Any, width: Any) -> Any:
    vector = _Vector(dtype.instance_type, width.literal_value)
    return vector(dtype, width), lambda context, *_: context.get_value_type(vector)(list(range(vector.width)))


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As `np.where`. `chosen` is a vector, and `otherwise` is a vector or a scalar."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _broadcast(context, builder, args[2], otherwise, chosen))

    return chosen(condition, chosen, otherwise), lower


@intrinsic(prefer_literal=True)
def strided(typing: Any, vector: Any, start: Any, step: Any) -> Any:
    """`vector[start::step]`, for a constant start and step."""
    return _shuffle(vector, list(range(start.literal_value, vector.width, step.literal_value)), start, step)


def _shuffle(vector: _Vector, chosen: list[int], *other_types: Any) -> Any:
    """The signature and code generator of a shuffle that takes the `chosen` lanes of the first argument."""
    positions = ir.VectorType(_INT32, len(chosen))(chosen)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.shuffle_vector(args[0], args[0], positions)

    return _Vector(vector.dtype, len(chosen))(vector, *other_types), lower


@intrinsic(prefer_literal=True)
def repeat(typing: Any, vector: Any, times: Any) -> Any:
    """As `np.repeat`, for a constant `times`: a, a, b, b."""
    return _shuffle(vector, np.arange(vector.width).repeat(times.literal_value).tolist(), times)


@intrinsic(prefer_literal=True)
def cycle(typing: Any, vector: Any, times: Any) -> Any:
    """As `np.tile`, for a constant `times`: a, b, a, b."""
    return _shuffle(vector, list(range(vector.width)) * times.literal_value, times)


@intrinsic
def interleave(typing: Any, first: Any, second: Any) -> Any:
    """Interleave two int16 vectors, so that each int32 lane holds one pair for `dot_pairs`."""
    width, result = first.width, _Vector(types.int32, first.width)
    positions = ir.VectorType(_INT32, 2 * width)([i // 2 + i % 2 * width for i in range(2 * width)])

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(builder.shuffle_vector(*args, positions), context.get_value_type(result))

    return result(first, second), lower


@intrinsic
def dot_pairs(typing: Any, left: Any, right: Any) -> Any:
    """In each lane, the dot product of two pairs of int16 (x86's `pmaddwd`)."""
    count = 2 * left.width
    narrow, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(_INT32, count)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        products = builder.mul(*(builder.sext(builder.bitcast(arg, narrow), wide) for arg in args))
        halves = (ir.VectorType(_INT32, left.width)(list(range(start, count, 2))) for start in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))

    return left(left, right), lower


@intrinsic
def bitcast(typing: Any, vector: Any) -> Any:
    """Reinterpret floats as integers, or the reverse. This keeps the order of positive floats."""
    result = _Vector(_BITCAST_TYPES[vector.dtype], vector.width)
    return result(vector), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Convert the values to float32 or float64."""
    result = _Vector(dtype.instance_type, vector.width)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        resize = builder.fpext if result.dtype == types.float64 else builder.fptrunc
        emit = resize if isinstance(vector.dtype, types.Float) else builder.sitofp
        return emit(args[0], context.get_value_type(result))

    return result(vector, dtype), lower


def _reduction(vector: _Vector, combine: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            halves = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
            value = combine(builder, *(builder.shuffle_vector(value, value, part) for part in halves))
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), lower


@intrinsic
def reduce_sum(typing: Any, vector: Any) -> Any:
    return _reduction(
        vector, ir.IRBuilder.fadd if isinstance(vector.dtype, types.Float) else ir.IRBuilder.add
    )


@intrinsic
def reduce_max(typing: Any, vector: Any) -> Any:
    return _reduction(vector, _select_by(_comparisons(">")[isinstance(vector.dtype, types.Integer)]))


@intrinsic
def any_lane(typing: Any, condition: Any) -> Any:
    """Whether `condition` holds in some lane."""
    bits = ir.IntType(condition.width)
    return types.boolean(condition), lambda context, builder, _, args: builder.icmp_unsigned(
        "!=", builder.bitcast(args[0], bits), bits(0)
    )


@intrinsic
def movemask(typing: Any, condition: Any) -> Any:
    """Pack up to 64 boolean lanes into the bits of an integer, with lane 0 as the lowest bit."""
    return types.int64(condition), lambda context, builder, _, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(condition.width)), ir.IntType(64)
    )


def _llvm_function(vector: _Vector, name: str, letter: str) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        full_name = f"llvm.{name}.v{vector.width}{letter}{vector.dtype.bitwidth}"
        signature = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(builder.module.declare_intrinsic(full_name, (), signature), args)

    return vector(vector), lower


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    return _llvm_function(vector, "fabs", "f")


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return _llvm_function(vector, "sqrt", "f")


@intrinsic
def popcount(typing: Any, bits: Any) -> Any:
    """Count the set bits in a 64-bit integer, or in each lane of a vector."""
    if isinstance(bits, _Vector):
        return _llvm_function(bits, "ctpop", "i")
    return types.int64(bits), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit in a 64-bit integer."""
    return types.int64(word), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(0))
