"""Passing a named tuple of arrays by reference.

numba passes tuples by value, at seven words or more for each array. With dozens of arrays that is most of the cost of
a call, and of compiling one. A reference is a pointer, and its fields read like the tuple's.
"""

from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

T = TypeVar("T")


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"ref({target.instance_class.__name__})")

    @property
    def key(self) -> Any:
        return self.target

    def field(self, name: str) -> Any:
        """Its type. A tuple within the tuple is a reference too."""
        found = self.target[self.target.fields.index(name)]
        return Reference(found) if isinstance(found, types.BaseNamedTuple) else found


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())  # type: ignore[no-untyped-call]


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        return kind.field(name) if name in kind.target.fields else None


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name))
    if isinstance(kind.field(name), Reference):
        return place
    value = builder.load(place)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that it can move out of loops
    return imputils.impl_ret_borrowed(context, builder, kind.field(name), value)


class _Pinned(int):
    """The address of a tuple as numba lays it out. It keeps that memory and the arrays alive."""

    kept: tuple[Any, Any]

    def __new__(cls, value: Any) -> Self:
        words = np.array(_words(value), np.intp)
        self = super().__new__(cls, words.ctypes.data)
        self.kept = value, words
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pinned, self.kept[:1]


def _words(value: Any) -> list[int]:
    """numba's `arystruct_t` for each array. No owner is given, so only kernels that count no references may read it."""
    if isinstance(value, tuple):
        return [word for field in value for word in _words(field)]
    return [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]


def pinned(value: T) -> T:
    """A reference to pass from Python to an `entry_point`, which then need not convert each array on every call."""
    return cast(T, _Pinned(value))


@typeof_impl.register(_Pinned)
def _type_of_pinned(value: _Pinned, _: Any) -> Reference:
    return Reference(numba.typeof(value.kept[0]))


@unbox(Reference)  # type: ignore[untyped-decorator]
def _unbox(kind: Reference, address: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(kind)))


if TYPE_CHECKING:

    def by_reference(value: T) -> T:
        """Only in a kernel, and valid only while that kernel holds the tuple's arrays."""
        return value

else:

    @intrinsic
    def by_reference(_, target):
        def lower(context, builder, signature, arguments):
            place = cgutils.alloca_once_value(builder, arguments[0])
            # An empty instruction that hides where the pointer comes from, so that no load moves before the store.
            barrier = ir.InlineAsm(ir.FunctionType(place.type, [place.type]), "", "=r,0,~{memory}", side_effect=True)
            return builder.call(barrier, [place])

        return Reference(target)(target), lower
