"""Short vectors as values in kernels, with arithmetic that works lane by lane.

LLVM maps them to whatever registers the processor has (AVX-512, AVX2, NEON). Left to itself it vectorises
neither `exp` nor a search for the largest element, and its loops start slowly on rows as short as ours.
A number beside a vector is converted to the vector's element type and repeated. Memory is a C-ordered array
or a pointer, indexed flat; nothing here checks bounds.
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
_SAME_BITS = {
    types.float32: types.int32,
    types.int32: types.float32,
    types.float64: types.int64,
    types.int64: types.float64,
}


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, as lanes that straddle two lines load at half speed.

    The system supplies a large array's pages only as they are used.
    """
    size = int(np.prod(shape))
    spare = np.zeros(size + 64, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size].reshape(shape)


def minimum(left: Any, right: Any) -> Any:
    """Lane by lane; `right` where either is NaN."""
    raise NotImplementedError("for kernels only")


def maximum(left: Any, right: Any) -> Any:
    """Lane by lane; `right` where either is NaN."""
    raise NotImplementedError("for kernels only")


class _Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        super().__init__(f"Lanes({dtype}, {width})")
        self.dtype, self.width = dtype, width


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _spread(context: Any, builder: Any, value: Any, given: Any, lanes: _Lanes) -> Any:
    if isinstance(given, _Lanes):
        return value
    number = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(context.get_value_type(lanes)(ir.Undefined), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, lanes.width)(None))


def _define(functions: list[Any], on_floats: Any, on_ints: Any, result: Any = None) -> None:
    """Give vectors the two-argument `functions`, each of which emits `on_...(builder, left, right)`."""

    def common(*operands: Any) -> Any:
        vectors = {operand for operand in operands if isinstance(operand, _Lanes)}
        return vectors.pop() if len(vectors) == 1 else None

    def typer(left, right):  # type: ignore[no-untyped-def]  # Numba compares these signatures
        lanes = common(left, right)
        return lanes and _Lanes(result or lanes.dtype, lanes.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = common(*signature.args)
        operands = (
            _spread(context, builder, *pair, lanes) for pair in zip(args, signature.args, strict=True)
        )
        return (on_floats if isinstance(lanes.dtype, types.Float) else on_ints)(builder, *operands)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            lower_builtin(function, *operands)(lower)


def _fusable(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _comparisons(symbol: str) -> tuple[Any, Any]:
    return (
        lambda builder, left, right: builder.fcmp_ordered(symbol, left, right),
        lambda builder, left, right: builder.icmp_signed(symbol, left, right),
    )


def _choice(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(compare(builder, left, right), left, right)


_define([operator.add, operator.iadd], _fusable("fadd"), ir.IRBuilder.add)
_define([operator.sub, operator.isub], _fusable("fsub"), ir.IRBuilder.sub)
_define([operator.mul], _fusable("fmul"), ir.IRBuilder.mul)
_define([operator.truediv], _fusable("fdiv"), None)
_define([operator.and_], None, ir.IRBuilder.and_)
_define([operator.or_], None, ir.IRBuilder.or_)
_define([operator.xor], None, ir.IRBuilder.xor)
_define([operator.lshift], None, ir.IRBuilder.shl)
_define([operator.rshift], None, ir.IRBuilder.ashr)
_define([minimum], *map(_choice, _comparisons("<")))
_define([maximum], *map(_choice, _comparisons(">")))
for _symbol, _function in {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt}.items():
    _define([_function], *_comparisons(_symbol), types.boolean)


@intrinsic
def offset(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""
    return pointer(pointer, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Ask for the memory there to be cached, as it will soon be read. Any address is safe."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(args[0], cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # to read, in all caches, data

    return types.none(pointer), lower


def _address(context: Any, builder: Any, lanes: _Lanes, memory: Any, args: Any) -> Any:
    is_array = isinstance(memory, types.Array)
    pointer = context.make_array(memory)(context, builder, args[0]).data if is_array else args[0]
    return builder.bitcast(builder.gep(pointer, [args[1]]), context.get_value_type(lanes).as_pointer())


def _holds(memory: Any, lanes: _Lanes) -> bool:
    return memory.dtype == lanes.dtype and getattr(memory, "layout", "C") == "C"


@intrinsic(prefer_literal=True)
def load(typing: Any, memory: Any, start: Any, width: Any = WIDTH) -> Any:
    """`memory[start : start + width]`, for a constant width."""
    lanes = _Lanes(memory.dtype, getattr(width, "literal_value", width))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature.return_type, memory, args), align=1)

    return (lanes(memory, types.int64, types.int64), lower) if _holds(memory, lanes) else None


@intrinsic
def item(typing: Any, memory: Any, position: Any) -> Any:
    """The number at a flat position. Unlike indexing, it spends no time on negative positions."""
    lanes = _Lanes(memory.dtype, 1)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, lanes, memory, args)
        return builder.load(builder.bitcast(address, context.get_value_type(memory.dtype).as_pointer()))

    return (memory.dtype(memory, types.int64), lower) if _holds(memory, lanes) else None


@intrinsic
def store(typing: Any, memory: Any, start: Any, lanes: Any) -> Any:
    """Write a vector from `memory[start]` on."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, lanes, memory, args), align=1)

    return (types.none(memory, types.int64, lanes), lower) if _holds(memory, lanes) else None


@intrinsic
def spread(typing: Any, number: Any, like: Any) -> Any:
    """A number in every lane, with the element type of the array or vector `like`."""
    lanes = _Lanes(like.dtype, getattr(like, "width", WIDTH))
    return lanes(number, like), lambda context, builder, _, args: _spread(
        context, builder, args[0], number, lanes
    )


@intrinsic(prefer_literal=True)
def zeros(typing: Any, dtype: Any, width: Any) -> Any:
    lanes = _Lanes(dtype.instance_type, width.literal_value)
    return lanes(dtype, width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic(prefer_literal=True)
def arange(typing: Any, dtype: Any, width: Any) -> Any:
    lanes = _Lanes(dtype.instance_type, width.literal_value)
    return lanes(dtype, width), lambda context, *_: context.get_value_type(lanes)(list(range(lanes.width)))


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """The lanes of the vector `chosen` where `condition` holds, else `otherwise`."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _spread(context, builder, args[2], otherwise, chosen))

    return chosen(condition, chosen, otherwise), lower


@intrinsic(prefer_literal=True)
def strided(typing: Any, lanes: Any, start: Any, step: Any) -> Any:
    """`lanes[start::step]`, for a constant start and step."""
    return _shuffled(lanes, list(range(start.literal_value, lanes.width, step.literal_value)), start, step)


def _shuffled(lanes: _Lanes, chosen: list[int], *other_types: Any) -> Any:
    """The signature and the code for a vector of the `chosen` lanes of the first argument."""
    positions = ir.VectorType(_INT32, len(chosen))(chosen)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.shuffle_vector(args[0], args[0], positions)

    return _Lanes(lanes.dtype, len(chosen))(lanes, *other_types), lower


@intrinsic(prefer_literal=True)
def repeat(typing: Any, lanes: Any, times: Any) -> Any:
    """Each lane a constant number of times: a, a, b, b."""
    return _shuffled(lanes, np.arange(lanes.width).repeat(times.literal_value).tolist(), times)


@intrinsic(prefer_literal=True)
def cycle(typing: Any, lanes: Any, times: Any) -> Any:
    """All the lanes a constant number of times: a, b, a, b."""
    return _shuffled(lanes, list(range(lanes.width)) * times.literal_value, times)


@intrinsic
def paired(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors of int16 as one of int32, for `pair_products`."""
    width, result = first.width, _Lanes(types.int32, first.width)
    positions = ir.VectorType(_INT32, 2 * width)([i // 2 + i % 2 * width for i in range(2 * width)])

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(builder.shuffle_vector(*args, positions), context.get_value_type(result))

    return result(first, second), lower


@intrinsic
def pair_products(typing: Any, left: Any, right: Any) -> Any:
    """Lane by lane, the dot product of two pairs of int16. x86 has an instruction for it."""
    count = 2 * left.width
    narrow, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(_INT32, count)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        products = builder.mul(*(builder.sext(builder.bitcast(arg, narrow), wide) for arg in args))
        halves = (ir.VectorType(_INT32, left.width)(list(range(start, count, 2))) for start in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))

    return left(left, right), lower


@intrinsic
def recast(typing: Any, lanes: Any) -> Any:
    """Floats' bits as integers, or the reverse. Positive floats and their bits sort alike."""
    result = _Lanes(_SAME_BITS[lanes.dtype], lanes.width)
    return result(lanes), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@intrinsic
def convert(typing: Any, lanes: Any, dtype: Any) -> Any:
    """The same numbers as float32 or float64."""
    result = _Lanes(dtype.instance_type, lanes.width)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        resize = builder.fpext if result.dtype == types.float64 else builder.fptrunc
        emit = resize if isinstance(lanes.dtype, types.Float) else builder.sitofp
        return emit(args[0], context.get_value_type(result))

    return result(lanes, dtype), lower


def _reduction(lanes: _Lanes, combine: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            halves = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, part) for part in halves))
        return builder.extract_element(vector, _INT32(0))

    return lanes.dtype(lanes), lower


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""
    return _reduction(lanes, ir.IRBuilder.fadd if isinstance(lanes.dtype, types.Float) else ir.IRBuilder.add)


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    return _reduction(lanes, _choice(_comparisons(">")[isinstance(lanes.dtype, types.Integer)]))


@intrinsic
def any_lane(typing: Any, condition: Any) -> Any:
    """Whether `condition` holds in some lane."""
    bits = ir.IntType(condition.width)
    return types.boolean(condition), lambda context, builder, _, args: builder.icmp_unsigned(
        "!=", builder.bitcast(args[0], bits), bits(0)
    )


@intrinsic
def lane_bits(typing: Any, condition: Any) -> Any:
    """An integer with a bit for each of up to 64 lanes, the lowest first, set where `condition` holds."""
    return types.int64(condition), lambda context, builder, _, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(condition.width)), ir.IntType(64)
    )


def _llvm_function(lanes: _Lanes, name: str, letter: str) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        full_name = f"llvm.{name}.v{lanes.width}{letter}{lanes.dtype.bitwidth}"
        signature = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), args)

    return lanes(lanes), lower


@intrinsic
def absolute(typing: Any, lanes: Any) -> Any:
    return _llvm_function(lanes, "fabs", "f")


@intrinsic
def root(typing: Any, lanes: Any) -> Any:
    return _llvm_function(lanes, "sqrt", "f")


@intrinsic
def count_bits(typing: Any, lanes: Any) -> Any:
    """How many bits are set in each lane of integers."""
    return _llvm_function(lanes, "ctpop", "i")
