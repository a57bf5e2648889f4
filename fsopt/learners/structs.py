"""C-style structs, which Python builds and Numba kernels receive as a single pointer.

Numba passes a tuple of arrays as hundreds of machine words and reference-counts each array. That would take
longer than fitting a small model, and would be slow to compile.
"""

from typing import Annotated, Any, ClassVar, get_args

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from fsopt.jit import kernel

# Types of array fields. A kernel sees a raw pointer to the first element, with no shape or length.
Floats = Annotated[Any, types.CPointer(types.float32)]
Doubles = Annotated[Any, types.CPointer(types.float64)]
Ints = Annotated[Any, types.CPointer(types.int64)]
Ints32 = Annotated[Any, types.CPointer(types.int32)]
Bytes = Annotated[Any, types.CPointer(types.uint8)]
Numbers = Annotated[Any, None]  # of the given array's type. Kernels are compiled once for each type

entry_kernel = kernel(_nrt=False, no_cfunc_wrapper=True)  # for Python to call with structs and numbers

# For kernels that only other kernels call. `forceinline` is explicit, or it is inherited from the caller.
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner_kernel = kernel(forceinline=False, **_INNER)
inline_kernel = kernel(forceinline=True, **_INNER)  # for short, hot functions; long ones compile slowly


class Struct:
    """Base class for structs, whose annotated fields kernels can read and write.

    A field is an int, a float, an array or another Struct. Python initialises the fields by keyword, and
    omitted numbers are 0. When a kernel changes a number, the Python attribute keeps its initial value.
    """

    _fields: ClassVar[dict[str, Any]]  # each field's Numba type, or None if its value decides that

    def __init_subclass__(cls) -> None:
        cls._fields = {name: _field_type(hint) for name, hint in cls.__annotations__.items()}

    def __init__(self, **values: Any) -> None:
        fields = {name: kind or _type_of(values[name]) for name, kind in self._fields.items()}
        open_types = [fields[name].name for name, kind in self._fields.items() if kind is None]
        self._numba_type_ = _StructType(f"{self.__module__}.{type(self).__name__}{open_types}", fields)
        self._words = np.zeros(len(fields), np.int64)
        self.address = self._words.ctypes.data
        for position, (name, kind) in enumerate(fields.items()):
            if type(kind) is types.CPointer:
                values[name] = np.ascontiguousarray(values[name], kind.dtype.name)
                self._words[position] = values[name].ctypes.data
            elif type(kind) is _StructType:
                self._words[position] = values[name].address
            else:
                self._words.view(kind.name)[position] = values.get(name, 0)
        vars(self).update(values)  # keeps the arrays alive


def _field_type(hint: Any) -> Any:
    return get_args(hint)[1] if get_args(hint) else {int: types.int64, float: types.float64}.get(hint)


def _type_of(value: "Struct | np.ndarray") -> Any:
    return value._numba_type_ if isinstance(value, Struct) else types.CPointer(from_dtype(value.dtype))


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        super().__init__(name)
        self.fields = fields


register_model(_StructType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.fields.get(name)


@unbox(_StructType)
def _unbox(struct: _StructType, instance: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(instance, "address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(pointer)


def _field_pointer(context: Any, builder: Any, struct: _StructType, base: Any, name: str) -> Any:
    byte = builder.gep(base, [ir.IntType(64)(8 * list(struct.fields).index(name))])
    return builder.bitcast(byte, context.get_value_type(struct.fields[name]).as_pointer())


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, struct: _StructType, base: Any, name: str) -> Any:
    return builder.load(_field_pointer(context, builder, struct, base, name))


@lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, value_type = signature.args
    value = context.cast(builder, args[1], value_type, struct.fields[name])
    builder.store(value, _field_pointer(context, builder, struct, args[0], name))
