"""Functions that make arrays. Those that hold one value are never stored unless they are kept."""

import functools
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray
from workbench.frontend.recording import Unsupported
from workbench.frontend.spellings import operands as o
from workbench.frontend.spellings.pointwise import astype
from workbench.frontend.spellings.registry import spelling
from workbench.frontend.spellings.views import shape_only
from workbench.ir.basics import Shape


def _filled(xp: Any, shape: Shape, value: Any, dtype: Any, order: Shape | None) -> LazyArray:
    dtype = o.checked_dtype(dtype)
    if o.is_number(value):
        element = o.build().constant(np.full((), value, dtype), dtype)
    else:
        element = o.fitted(o.node(value, dtype, xp), shape)
    return o.new(o.build().add("copy", [o.build().broadcast(element, shape)], dtype, shape, order), xp)


@spelling("full", makes_arrays=True)
def full(xp: Any, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> LazyArray:
    if order not in ("C", "F"):
        raise Unsupported(f"order={order!r}")
    if dtype is None:
        dtype = fill_value.dtype if o.is_lazy(fill_value) else np.asarray(fill_value).dtype
    shape = shape_only(shape).shape
    return _filled(xp, shape, fill_value, dtype, o.order_for(order, None, len(shape)))


@spelling("full_like")
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: Any = True, shape: Any = None
) -> LazyArray:
    a = o.own(a)
    shape = a.shape if shape is None else shape_only(shape).shape
    return _filled(a._xp, shape, fill_value, a.dtype if dtype is None else dtype, o.order_for(order, a, len(shape)))


def _constant(value: int, /, xp: Any, shape: Any, dtype: Any = None, order: str = "C") -> LazyArray:
    return full(xp, shape, value, np.dtype(dtype), order)


def _constant_like(value: int, /, a: Any, *args: Any, **kwargs: Any) -> LazyArray:
    return full_like(a, value, *args, **kwargs)


for _name, _value in ("zeros", 0), ("ones", 1), ("empty", 0):
    spelling(_name, makes_arrays=True)(functools.partial(_constant, _value))
    spelling(f"{_name}_like")(functools.partial(_constant_like, _value))


@spelling("asarray", "asanyarray", makes_arrays=True)
def asarray(xp: Any, a: Any, dtype: Any = None, order: str | None = None, *, copy: bool | None = None) -> LazyArray:
    if o.own(a)._xp is not xp or copy is False:
        raise Unsupported
    result = astype(a, a.dtype if dtype is None else dtype, order or "K", copy=bool(copy) or a._is_scalar)
    if result is not a:
        result._is_scalar = False
    return result


@spelling("array", makes_arrays=True)
def array(xp: Any, object: Any, dtype: Any = None, *, copy: bool | None = True, order: str = "K") -> LazyArray:
    return asarray(xp, object, dtype, order, copy=copy)
