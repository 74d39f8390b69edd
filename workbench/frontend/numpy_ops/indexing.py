"""Reading through `[]`, `take` and `take_along_axis`."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import selection as keys
from workbench.frontend.numpy_ops.nodes import copied, counting, gathered
from workbench.frontend.numpy_ops.selection import Selection, check_bounds, index_array, select
from workbench.frontend.numpy_ops.views import moveaxis, ravel
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL, INT64


@spelling("getitem")
def getitem(a: Any, key: Any) -> LazyArray:
    key = key if type(key) is tuple else (key,)
    if all(map(keys.is_basic, key)):
        result = keys.basic_view(o.own(a), key)
    elif (selection := select(o.own(a), key)).mask is not None:
        result = _read(selection.by_position())
    elif (selection.rest or keys.has_ellipsis(key) or a._xp is not np) and all(i._is_scalar for i in selection.indices):
        selection.check_bounds()
        return selection.row_view()  # a NumPy integer gives a view, as a Python one does
    else:
        result = _read(selection)
    is_element = not result.shape and not keys.has_ellipsis(key)
    return copied(result._as_node(), np, scalar=True) if is_element and a._xp is np else result


def _read(selection: Selection) -> LazyArray:
    target, rank = selection.target, len(selection.index_shape)
    selection.check_bounds()
    order = o.order_of(o.miniature(target, BOOL)[tuple(map(o.miniature, selection.indices))], target._xp)
    operands = [target._as_node(), *selection.index_nodes()]
    made = o.build().add("gather", operands, target.dtype, selection.index_shape + selection.rest, order)
    result = o.new(made, target._xp)
    if not selection.at or not rank:
        return result
    result = moveaxis(result, range(rank), range(selection.at, selection.at + rank))
    return result if target._xp is np else copied(result._as_node(), target._xp)


@spelling("flatnonzero")
def flatnonzero(a: Any) -> LazyArray:
    return keys.true_positions(o.own(a))


@spelling("take", ".take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> LazyArray:
    xp = o.module(a)
    a, index = o.array(a, xp), index_array(indices, xp)
    if out is not None or mode not in ("raise", "wrap", "clip"):
        raise Unsupported("it has `out=`, or an unknown mode")
    np.take(o.miniature(a), np.zeros(min(index.size, 1), index.dtype), axis)
    a, axis = (ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    n, checked = a.shape[axis], mode == "raise" and xp is np
    if not o.is_lazy(index):
        index = keys.known_index(index.astype(INT64), n, xp) if checked else o.held(index)
    elif checked and index.size and 0 not in a.shape[:axis]:
        check_bounds(index, n)
    positions = o.build().cast(index._as_node(), INT64)
    for op, limit in [("maximum", 0), ("minimum", n - 1)] if mode == "clip" else []:
        positions = o.build().pointwise(op, positions, o.build().constant(limit, INT64))
    return copied(gathered(a._as_node(), axis, positions), xp, scalar=True)


def along_axis(a: LazyArray, indices: Any, axis: Any) -> Selection:
    """The selection that takes `indices` along one axis, and each position in turn along the others."""
    index, axis = o.array(indices, a._xp), normalize_axis_index(axis, a.ndim)
    if index.dtype.kind not in "iu" or index.ndim != a.ndim or index._xp is not a._xp:
        raise Unsupported("the indices are not integers with the array's axes")
    grids = (index if i == axis else o.new(counting(n, a.ndim - 1 - i), a._xp) for i, n in enumerate(a.shape))
    return Selection(a, tuple(grids), 0, (axis,))


@spelling("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> LazyArray:
    if list in (type(arr), type(indices)) or tuple in (type(arr), type(indices)):
        raise Unsupported("it takes arrays only")
    a = o.array(arr)
    return _read(along_axis(ravel(a), indices, 0) if axis is None else along_axis(a, indices, axis))
