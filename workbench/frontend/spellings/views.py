"""Transposes, reshapes and other views. Each has the strides that NumPy would give it."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from workbench.frontend.lazy import LazyArray
from workbench.frontend.recording import Unsupported
from workbench.frontend.spellings import operands as o
from workbench.frontend.spellings.registry import spelling
from workbench.ir.basics import Shape
from workbench.ir.layout import Layout


def shape_only(shape: Any) -> Any:
    """An array of this shape that takes no memory, for NumPy to check arguments against."""
    return np.broadcast_to(np.False_, shape)


def _packed(args: tuple[Any, ...]) -> Any:
    """Methods take `(2, 3)` and `2, 3` alike."""
    return args[0] if len(args) == 1 else args


@spelling("transpose", ".T")
def transpose(a: Any, axes: Any = None) -> LazyArray:
    layout = o.own(a)._layout
    axes = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(axes) != a.ndim:
        raise Unsupported("the axes do not match the array")
    if a._is_scalar:
        return o.own(a)
    shape, strides = (tuple(each[axis] for axis in axes) for each in (layout.shape, layout.strides))
    return o.view(a, "transpose", Layout(a.dtype, shape, strides), axes=axes)


@spelling(".transpose")
def transpose_method(a: Any, *axes: Any) -> LazyArray:
    return transpose(a, _packed(axes) if axes else None)


@spelling("swapaxes", ".swapaxes")
def swapaxes(a: Any, axis1: int, axis2: int) -> LazyArray:
    axes = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@spelling("matrix_transpose", "linalg.matrix_transpose", ".mT")
def matrix_transpose(x: Any) -> LazyArray:
    return swapaxes(x, -2, -1)


@spelling("moveaxis")
def moveaxis(a: Any, source: Any, destination: Any) -> LazyArray:
    # Axes of distinct lengths show where NumPy puts each.
    return transpose(a, np.moveaxis(shape_only(range(a.ndim)), source, destination).shape)


@spelling("reshape")
def reshape(a: Any, shape: Any, order: str = "C") -> LazyArray:
    shape = shape_only(o.own(a).shape).reshape(shape).shape
    if order == "F":
        return transpose(reshape(transpose(a), shape[::-1]))
    if order != "C" or (a._is_scalar and not shape):
        raise Unsupported(f"order={order!r}")
    strides = _reshaped_strides(a._layout, shape)
    if strides is None:
        return reshape(copy(a, "C"), shape)
    return o.view(a, "reshape", Layout(a.dtype, shape, strides))


def _reshaped_strides(layout: Layout, shape: Shape) -> tuple[int, ...] | None:
    """None if NumPy would have to copy."""
    if Layout.dense(layout.dtype, layout.shape).steps_like(layout.strides):
        return Layout.dense(layout.dtype, shape).strides
    try:  # these strides lead outside the one element, but a reshape without a copy reads nothing
        return as_strided(np.empty(1, layout.dtype), layout.shape, layout.strides).reshape(shape, copy=False).strides
    except ValueError:
        return None


@spelling(".reshape")
def reshape_method(a: Any, first: Any, *rest: Any, order: str = "C") -> LazyArray:
    return reshape(a, _packed((first, *rest)), order)


@spelling("ravel", ".ravel")
def ravel(a: Any, order: str = "C") -> LazyArray:
    if order not in ("C", "F"):
        raise Unsupported(f"order={order!r}")
    a = transpose(a) if order == "F" else o.own(a)
    return reshape(a if o.is_contiguous(a) else copy(a, "C"), -1)


@spelling(".flatten")
def flatten(a: Any, order: str = "C") -> LazyArray:
    return copy(ravel(a, order))


@spelling("squeeze", ".squeeze")
def squeeze(a: Any, axis: Any = None) -> LazyArray:
    return reshape(a, shape_only(a.shape).squeeze(axis).shape)


@spelling("expand_dims")
def expand_dims(a: Any, axis: Any) -> LazyArray:
    return reshape(a, np.expand_dims(shape_only(a.shape), axis).shape)


@spelling("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> LazyArray:
    layout = o.own(array)._layout
    shape = np.broadcast_to(shape_only(layout.shape), shape).shape
    kept = [stride * (n != 1) for n, stride in zip(layout.shape, layout.strides, strict=True)]
    strides = (0,) * (len(shape) - array.ndim) + tuple(kept)
    return o.view(array, "broadcast", replace(layout, shape=shape, strides=strides), writeable=False)


@spelling("copy")
def copy(a: Any, order: str = "K") -> LazyArray:
    a = o.own(a)
    return o.new(o.build().add("copy", [a._as_node()], a.dtype, a.shape, o.order_for(order, a, a.ndim)), a._xp)


@spelling(".copy")
def copy_method(a: Any, order: str = "C") -> LazyArray:
    return o.own(a) if a._is_scalar else copy(a, order)


for _name in ("shape", "ndim"):
    spelling(_name)(operator.attrgetter(_name))


@spelling("size")
def size(a: Any, axis: Any = None) -> int:
    return int(np.size(shape_only(a.shape), axis))


@spelling("result_type")
def result_type(*operands: Any) -> Any:
    return np.result_type(*(x.dtype if o.is_lazy(x) else x for x in operands))


@spelling("get_array_module")
def get_array_module(*operands: Any) -> Any:
    return next(x for x in operands if o.is_lazy(x) and x._xp is o.module(*operands)).__array_namespace__()
