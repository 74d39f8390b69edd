"""Questions about shapes, and the views that rearrange axes. Each has the strides that NumPy would give it."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.nodes import copied, resized
from workbench.frontend.numpy_ops.pointwise import pointwise_order
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import Shape
from workbench.ir.graph import broadcast_shapes
from workbench.ir.layout import Layout
from workbench.ir.sizes import Undecided, is_symbolic

spelling("shape")(lambda a: o.array(a).shape)
spelling("ndim")(lambda a: o.array(a).ndim)
spelling("size")(
    lambda a, axis=None: o.array(a).size if axis is None else np.size(o.shape_only(o.array(a).shape), axis)
)
spelling("iscomplexobj")(lambda x: o.array(x).dtype.kind == "c")
spelling("isrealobj")(lambda x: o.array(x).dtype.kind != "c")
spelling("isscalar")(lambda element: o.own(element)._is_scalar)
spelling("can_cast")(lambda from_, to, casting="safe": np.can_cast(o.own(from_).dtype, to, casting))
spelling("common_type")(lambda *arrays: np.common_type(*(np.empty(0, o.own(x).dtype) for x in arrays)))


def viewable(a: Any) -> LazyArray:
    """An array that a view may be taken of. NumPy makes a new one from a list or a number."""
    if o.is_number(a) or type(a) in (list, tuple):
        made = o.array(a)
        return made if made._node else copied(made._as_node(), np)
    return o.own(a)


def _permute(rearrange: Callable[..., Any], /, a: Any, *args: Any, **kwargs: Any) -> LazyArray:
    layout = (a := viewable(a))._layout
    axes = rearrange(o.shape_only(tuple(range(a.ndim))), *args, **kwargs).shape  # an axis's length is its number
    if a._is_scalar:
        return a
    shape, strides = (tuple(each[axis] for axis in axes) for each in (layout.shape, layout.strides))
    return o.view(a, "transpose", Layout(a.dtype, shape, strides), axes=axes)


transpose = spelling("transpose", "permute_dims", ".T")(functools.partial(_permute, np.transpose))
moveaxis = spelling("moveaxis")(functools.partial(_permute, np.moveaxis))
spelling("rollaxis")(functools.partial(_permute, np.rollaxis))
spelling("swapaxes")(functools.partial(_permute, np.swapaxes))
spelling(".swapaxes")(functools.partial(_permute, np.ndarray.swapaxes))
spelling(".transpose")(functools.partial(_permute, np.ndarray.transpose))
spelling("matrix_transpose", "linalg.matrix_transpose", ".mT")(functools.partial(_permute, np.matrix_transpose))


def _is_fortran(a: LazyArray, order: str | None) -> bool:
    """Whether `order`, which is C, F or A, means Fortran's."""
    if (order := "C" if order is None else str.upper(order)) not in ("C", "F", "A"):
        raise Unsupported(f"order={order!r}")
    return o.order_for(order, a, a.ndim) is not None or order == "F"


@spelling("reshape")
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> LazyArray:
    a = viewable(a)
    shape = _new_shape(a.shape, shape, copy)
    if _is_fortran(a, order):
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    if a._is_scalar and not shape:
        return a
    strides = None if copy else _reshaped_strides(a._layout, shape)
    if strides is not None:
        return o.view(a, "reshape", Layout(a.dtype, shape, strides))
    if copy is not None and not copy:
        raise Unsupported("it cannot avoid a copy")
    return copied(o.build().reshape(a._as_node(), shape), a._xp)


def _new_shape(old: Shape, shape: Any, copy: bool | None) -> Shape:
    lengths = tuple(shape) if type(shape) in (tuple, list) else (shape,)
    if not is_symbolic((old, lengths)):
        return o.shape_only(old).reshape(shape, copy=copy).shape
    size, given = math.prod(old), [n for n in lengths if n != -1]
    if len(given) == len(lengths) - 1:
        rest = list(old)
        for n in filter(is_symbolic, given):
            rest.remove(n)
            symbols.require_at_most(1, n, ValueError, "the length of -1 is ambiguous")
        missing = math.prod(rest) // math.prod(n for n in given if not is_symbolic(n))
        lengths = tuple(missing if n == -1 else n for n in lengths)
    if math.prod(lengths := o.checked_shape(lengths)) != size:
        raise Undecided("the new shape may have another size")
    return lengths


def _reshaped_strides(layout: Layout, shape: Shape) -> tuple[int, ...] | None:
    """The strides of the reshaped view, or None if NumPy would have to copy."""
    if Layout.dense(layout.dtype, layout.shape).steps_like(layout.strides):
        return Layout.dense(layout.dtype, shape).strides
    long = [(n, stride) for n, stride in zip(layout.shape, layout.strides, strict=True) if n != 1]
    if is_symbolic((layout.shape, layout.strides)):
        return _symbolic_strides(long, shape, layout.dtype.itemsize)
    try:  # these strides lead outside the one element, but a reshape without a copy reads nothing
        return as_strided(np.empty(1, layout.dtype), layout.shape, layout.strides).reshape(shape, copy=False).strides
    except ValueError:
        return None


def _symbolic_strides(long: list[tuple[int, int]], shape: Shape, itemsize: int) -> tuple[int, ...] | None:
    """NumPy copies unless the axes that merge step over each other. If a symbolic one has one element, they may."""
    strides: list[int] = []
    while long:
        old, new = next(
            (i, j)
            for i in range(1, len(long) + 1)
            for j in range(1, len(shape) + 1)
            if math.prod(n for n, _ in long[:i]) == math.prod(shape[:j])
        )
        pairs = list(itertools.pairwise(long[:old]))
        if any(outer != n * inner for (_, outer), (n, inner) in pairs):
            is_decided = all(n > 1 for n, _ in long[:old]) and any(a < n * b or a > n * b for (_, a), (n, b) in pairs)
            if not is_decided:
                raise Undecided("whether it is a view depends on a size")
            return None
        strides += [long[old - 1][1] * math.prod(shape[axis + 1 : new]) for axis in range(new)]
        long, shape = long[old:], shape[new:]
    return (*strides, *[itemsize] * len(shape))


@spelling(".reshape")
def reshape_method(a: Any, first: Any, /, *rest: Any, order: str = "C", copy: bool | None = None) -> LazyArray:
    return reshape(a, (first, *rest) if rest else first, order, copy=copy)


@spelling("ravel", ".ravel")
def ravel(a: Any, order: str | None = "C") -> LazyArray:
    a = viewable(a)
    if order in ("K", "k"):
        axes = pointwise_order(a) if a._xp is np else a._layout.order
        a = transpose(a, axes) if axes else a
    elif _is_fortran(a, order):
        a = transpose(a)
    if not o.is_contiguous(a) and is_symbolic(a.shape) and a.ndim > 1:
        raise Undecided("whether it is a view depends on a size")
    return reshape(a, a.size, copy=None if o.is_contiguous(a) else True)


@spelling(".flatten")
def flatten(a: Any, order: str = "C") -> LazyArray:
    return copied(ravel(a, order)._as_node(), a._xp)


@spelling("squeeze", ".squeeze")
def squeeze(a: Any, axis: Any = None) -> LazyArray:
    a = viewable(a)
    return reshape(a, o.shape_only(a.shape).squeeze(axis).shape)


@spelling("expand_dims")
def expand_dims(a: Any, axis: Any) -> LazyArray:
    a = viewable(a)
    places = np.expand_dims(o.shape_only(tuple(range(2, a.ndim + 2))), axis).shape
    return reshape(a, tuple(1 if place == 1 else a.shape[place - 2] for place in places))


def _at_least(function: Callable[..., Any], /, *arrays: Any) -> Any:
    results = []
    for a in map(viewable, arrays):
        shape = function(o.shape_only(a.shape)).shape
        results.append(a if shape == a.shape else reshape(a, shape))
    return results[0] if len(results) == 1 else tuple(results)


for _function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
    spelling(_function.__name__)(functools.partial(_at_least, _function))


def _broadcast(a: LazyArray, shape: Shape, **attrs: Any) -> LazyArray:
    kept = [stride if n != 1 else 0 for n, stride in zip(a.shape, a._layout.strides, strict=True)]
    strides = (0,) * (len(shape) - a.ndim) + tuple(kept)
    return o.view(a, "broadcast", replace(a._layout, shape=shape, strides=strides), writeable=False, **attrs)


@spelling("broadcast_to")
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> LazyArray:
    array = viewable(array)
    if broadcast_shapes(array.shape, shape := o.checked_shape(shape)) != shape:
        raise ValueError("the array cannot be broadcast to this shape")
    return _broadcast(array, shape)


@spelling("broadcast_arrays")
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[LazyArray, ...]:
    arrays = [a[...] if a._is_scalar else a for a in map(viewable, args)]
    shape = broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else _broadcast(a, shape, unlocked=True) for a in arrays)


@spelling("flip")
def flip(m: Any, axis: Any = None) -> Any:
    m = viewable(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


spelling("flipud")(lambda m: flip(m, 0))
spelling("fliplr")(lambda m: flip(m, 1))


@spelling("rot90")
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m, turns = viewable(m), operator.index(k) % 4
    first, second = normalize_axis_tuple(tuple(axes), m.ndim)
    flipped = flip(m, [(), second, (first, second), first][turns])
    return np.swapaxes(flipped, first, second) if turns % 2 else flipped


def diagonal_of(a: Any, offset: int, axis1: int, axis2: int, **attrs: Any) -> LazyArray:
    """A write to it is left to NumPy, which refuses, or to CuPy."""
    planes, offset = moveaxis(a, (axis1, axis2), (-2, -1)), operator.index(offset)
    row, column = max(-offset, 0), max(offset, 0)
    n = max(min(planes.shape[-2] - row, planes.shape[-1] - column), 0)
    square = planes if planes.shape[-2:] == (n, n) else planes[..., row : row + n, column : column + n]
    *outer, down, across = square._layout.strides
    layout = Layout(square.dtype, square.shape[:-1], (*outer, down + across))
    return o.view(square, "diagonal", layout, writeable=False, **attrs)


@spelling("diagonal", ".diagonal")
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> LazyArray:
    return diagonal_of(a, offset, axis1, axis2)


spelling("linalg.diagonal")(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))


@spelling("lib.stride_tricks.sliding_window_view")
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> LazyArray:
    x = viewable(x)
    lengths = [operator.index(n) for n in (window_shape if np.iterable(window_shape) else [window_shape])]
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    if writeable or not lengths:
        raise Unsupported("its windows are writeable")
    for each, n in zip(axes, lengths, strict=True):
        if not 0 <= n <= x.shape[each]:
            raise Unsupported("a window does not fit")
        shape, strides = (*resized(x.shape, each, x.shape[each] - n + 1), n), x._layout.strides
        x = o.view(x, "windows", Layout(x.dtype, shape, (*strides, strides[each])), writeable=False, axis=each)
    return o.own(x)


def _split(evenly: bool, /, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[LazyArray]:
    axis = normalize_axis_index(axis, o.own(ary).ndim)
    if isinstance(indices_or_sections, list | tuple | range):
        cuts = [0, *indices_or_sections, None]
    else:
        sections = operator.index(indices_or_sections)
        length, longer = divmod(ary.shape[axis], sections)
        if sections < 0 or (evenly and longer):
            raise Unsupported("the axis does not divide into so many sections")
        cuts = [i * length + min(i, longer) for i in range(sections + 1)]
    return [ary[(slice(None),) * axis + (slice(*cuts[i : i + 2]),)] for i in range(len(cuts) - 1)]


spelling("array_split")(functools.partial(_split, False))
split = spelling("split")(functools.partial(_split, True))
spelling("hsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(o.own(ary).ndim > 1)))
spelling("vsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(o.own(ary).ndim < 2)))
spelling("dsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))


@spelling("unstack")
def unstack(x: Any, /, *, axis: int = 0) -> tuple[LazyArray, ...]:
    rows = moveaxis(o.own(x), operator.index(axis), 0)
    return tuple(rows[i] for i in range(len(rows)))


@spelling("result_type")
def result_type(*operands: Any) -> Any:
    return np.result_type(*(x.dtype if o.is_lazy(x) else x for x in operands))


@spelling("get_array_module")
def get_array_module(*operands: Any) -> Any:
    return o.module(*operands)
