"""Short vectors for kernels, where Numba's own vectoriser gives up.

A `Lanes` value holds WIDTH numbers in registers and works with + - * / < <= and ==. It is one of LLVM's
portable vectors, so the same kernel compiles to AVX-512, AVX2 or NEON. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
WIDTH = 16 if "+avx512f" in _FEATURES else 8

_INT32 = ir.IntType(32)


class Lanes(types.Type):
    """The Numba type of WIDTH floats, or of the booleans that comparing them gives."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = ir.IntType(1) if lanes.dtype == types.boolean else manager[lanes.dtype].get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer to the lanes at the flat position `values[1]` of the array `values[0]`."""
    array, position = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    start = builder.gep(data, [context.cast(builder, values[1], position, types.intp)])
    return builder.bitcast(start, context.get_value_type(Lanes(array.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """WIDTH elements of a C-ordered array, from a flat position on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return (Lanes(array.dtype)(array, position), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    """Overwrite WIDTH elements of a C-ordered array, from a flat position on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return (types.void(array, position, Lanes(array.dtype)), generate) if array.layout == "C" else None


@intrinsic
def spread(_: Any, number: Any, like: Any) -> Any:
    """A number in every lane, in the precision of the array or lanes `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(empty, context.cast(builder, values[0], number, like.dtype), _INT32(0))
        return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, WIDTH), None))

    return Lanes(like.dtype)(number, like), generate


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Lane by lane, `yes` if `condition` holds and else `no`."""
    return yes(condition, yes, yes), lambda context, builder, signature, values: builder.select(*values)


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    """Whether `condition` holds in some lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """A function of two `Lanes` from `emit(builder, a, b)`, which writes its instructions."""

    @intrinsic
    def function(_: Any, a: Any, b: Any) -> Any:
        return (result or a)(a, a), lambda context, builder, signature, values: emit(builder, *values)

    return function


minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(symbol: Any, emit: Callable[[Any, Any, Any], Any], result: Any = None) -> None:
    function = _lanewise(emit, result)

    @overload(symbol)
    def _(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return function(a, b)

        return apply if isinstance(a, Lanes) and a == b else None


_FUSABLE = ["contract"]  # lets a product and a sum become one instruction
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSABLE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSABLE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSABLE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), Lanes(types.boolean))
_define(operator.le, lambda builder, a, b: builder.fcmp_ordered("<=", a, b), Lanes(types.boolean))
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), Lanes(types.boolean))


@intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    """Each lane without its sign."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, vector = f"llvm.fabs.v{WIDTH}f{lanes.dtype.bitwidth}", values[0].type
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector]), name)
        return builder.call(function, values)

    return lanes(lanes), generate
