"""Short vectors as values in kernels, with arithmetic that works lane by lane.

LLVM maps them to whatever registers the processor has (AVX-512, AVX2, NEON). Left to itself it vectorises
neither `exp` nor a search for the largest element, and its loops start slowly on rows as short as ours.
A number beside a vector is converted to the vector's element type and repeated.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT32 = ir.IntType(32)
_SAME_BITS = {
    types.float32: types.int32,
    types.int32: types.float32,
    types.float64: types.int64,
    types.int64: types.float64,
}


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


def _comparisons(symbol: str) -> list[Callable[..., Any]]:
    return [
        lambda builder, left, right: builder.fcmp_ordered(symbol, left, right),
        lambda builder, left, right: builder.icmp_signed(symbol, left, right),
    ]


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
_define([operator.lt], *_comparisons("<"), result=types.boolean)  # type: ignore[call-arg,misc]
_define([operator.gt], *_comparisons(">"), result=types.boolean)  # type: ignore[call-arg,misc]
_define([min], *map(_choice, _comparisons("<")))  # where either is NaN, both give the second
_define([max], *map(_choice, _comparisons(">")))


@intrinsic
def offset(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""
    return pointer(pointer, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


def _address(context: Any, builder: Any, lanes: _Lanes, pointer: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [start]), context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, pointer: Any, start: Any, width: Any) -> Any:
    """`pointer[start : start + width]`, for a constant width."""
    lanes = _Lanes(pointer.dtype, width.literal_value)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, lanes, *args[:2]), align=4)

    return lanes(pointer, types.int64, width), lower


@intrinsic
def store(typing: Any, pointer: Any, start: Any, lanes: Any) -> Any:
    """Write a vector from `pointer[start]` on."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, lanes, *args[:2]), align=4)

    return (types.none(pointer, types.int64, lanes), lower) if pointer.dtype == lanes.dtype else None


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
    """The sum of a vector of floats."""
    return _reduction(lanes, ir.IRBuilder.fadd)


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    return _reduction(lanes, _choice(_comparisons(">")[isinstance(lanes.dtype, types.Integer)]))


@intrinsic
def count_bits(typing: Any, lanes: Any) -> Any:
    """How many bits are set in each lane of integers."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        name = f"llvm.ctpop.v{lanes.width}i{lanes.dtype.bitwidth}"
        signature = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

    return lanes(lanes), lower
