"""Writing through `[]`, `fill`, `copyto` and `add.at`."""

import math
import operator
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.creation import eye
from workbench.frontend.numpy_ops.indexing import along_axis
from workbench.frontend.numpy_ops.overlap import refuse_reads_of_new_values
from workbench.frontend.numpy_ops.selection import Selection, basic_view, is_basic, select
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL, Shape
from workbench.ir.graph import base_of, views_to
from workbench.ir.node import Node


def _assigned(value: Any, target: LazyArray, shape: Shape) -> Node:
    """The right-hand side of an assignment to `shape` elements of `target`. `cast_inplace` casts it."""
    is_list = type(value) in (list, tuple, range)
    if o.holds_lazies(value):
        node = o.as_array(target._xp, value, target.dtype)._as_node()
    elif is_list or o.is_number(value):
        converted = np.empty(np.shape(value), target.dtype)
        converted[...] = value  # raises what NumPy's assignment would
        node = o.held(converted)._as_node() if is_list else o.build().constant(converted, target.dtype)
    else:
        node = o.node(value, None, target._xp)
    if node.dtype.kind == "c" and target.dtype.kind not in "bc":
        raise Unsupported("it discards an imaginary part")
    extra = len(node.shape) - len(shape)
    if extra > 0 and shape and not is_list and set(node.shape[:extra]) == {1}:
        node = o.build().reshape(node, node.shape[extra:])
    return o.fitted(node, shape)


@spelling("setitem")
def setitem(a: Any, key: Any, value: Any) -> None:
    key = key if type(key) is tuple else (key,)
    if not o.own(a)._can_be_written:
        raise Unsupported("the array is read-only")
    if len(key) == 1 and o.is_lazy(key[0]) and (key[0].dtype, key[0].shape) == (bool, ()) and o.is_number(value):
        return o.write("masked_fill_", a, _assigned(value, a, ()), o.node(key[0], None, a._xp))
    if not all(map(is_basic, key)):
        selection = select(a, key)
        if selection.mask is None:
            return _put(selection, value)
        if len(key) == 1 and not selection.rest and np.ndim(value) > 1:
            raise Unsupported("a mask of the whole array takes a number or a vector")
        return _put_masked(selection, selection.mask, value)
    recorded = len(o.build().nodes)
    target = a if len(key) == 1 and key[0] is ... else basic_view(a, key)
    if o.is_lazy(value) and value._node and _same_view(value._node, target._as_node()):
        del o.build().nodes[recorded:]  # `x[i] += 1` ends with `x[i] = x[i]`
        return None
    if not target.shape and any(item is ... for item in key) and o.is_lazy(value):
        value = value.reshape(())  # a 0-d view, unlike an element, takes any array of one element
    return fill_with(target, value)


def _same_view(a: Node, b: Node) -> bool:
    paths = ([(view.meaning, view.args[1:]) for view in views_to(node)] for node in (a, b))
    return base_of(a) is base_of(b) and operator.eq(*paths)


def fill_with(target: LazyArray, value: Any) -> None:
    node = _assigned(value, target, target.shape)
    refuse_reads_of_new_values(target, value)
    is_scalar = o.is_lazy(value) and value._is_scalar
    if is_scalar and target.dtype.kind == "i" and not np.can_cast(value.dtype, target.dtype):
        _check_that_it_fits(value, target)
    if node.op == "constant" and not any(node["value"].tobytes()):
        return o.write("zero_", target)
    return o.write("copy_" if node.shape else "fill_", target, node)


def _check_that_it_fits(scalar: Any, target: LazyArray) -> None:
    """NumPy casts an array whatever it holds, but refuses a scalar that a signed integer cannot hold."""
    limits = np.iinfo(target.dtype)
    if scalar.dtype.kind == "f":
        o.check(np.isnan(scalar), ValueError, "cannot convert float NaN to integer")
        whole = np.trunc(scalar.astype(np.float64))
        fits = (whole >= float(limits.min)) & (whole < -float(limits.min))
    else:
        fits = scalar <= limits.max if scalar.dtype.kind == "u" else (scalar >= limits.min) & (scalar <= limits.max)
    o.check(~fits, OverflowError, f"a value is out of bounds for {target.dtype}")


def _put_masked(selection: Selection, mask: LazyArray, value: Any) -> None:
    target, build = selection.target, o.build()
    try:
        node = _assigned(value, target, selection.shape)
    except Unsupported:  # there is a value for each element
        return _put(selection.by_position(), value)
    if node.shape:
        node = build.reshape(selection.with_index_axes_first(node), selection.rest)
    chosen = build.reshape(mask._as_node(), mask.shape + (1,) * len(selection.rest))
    return o.write("masked_fill_", target, o.fitted(node, target.shape), o.fitted(chosen, target.shape))


def _put(selection: Selection, value: Any) -> None:
    target = selection.target
    selection.check_bounds()
    if target._xp is np and not selection.index_shape:
        return fill_with(selection.row_view(), value)
    node, indices = _for_each_index(selection, _assigned(value, target, selection.shape)), selection.index_nodes()
    attrs = {"is_unique": True} if selection.is_unique else {}
    return o.write("index_put_", target, node, *indices, **attrs) if node.size else None


def _for_each_index(selection: Selection, value: Node) -> Node:
    value = o.build().cast(value, selection.target.dtype)
    return selection.with_index_axes_first(o.build().broadcast(value, selection.shape))


@spelling("put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    _put(along_axis(o.own(arr), o.own(indices), axis), values)


@spelling("add.at", "cupyx.scatter_add")
def add_at(a: Any, indices: Any, b: Any, /) -> None:
    key, b = indices if type(indices) is tuple else (indices,), o.array(b, o.own(a)._xp)
    if all(map(is_basic, key)) or (selection := select(a, key)).mask is not None:
        raise Unsupported("its index has no array of integers")
    kinds = {a.dtype.kind, np.result_type(a.dtype, b.dtype).kind}
    if (len(kinds) > 1 and kinds != {"i", "u"}) or not a._can_be_written:
        raise Unsupported(f"each sum is converted back to {a.dtype}")
    selection.check_bounds()
    node = _for_each_index(selection, o.fitted(o.node(b, None, a._xp), selection.shape))
    if math.prod(selection.shape):
        o.write("index_add_", selection.target, node, *selection.index_nodes())


@spelling(".fill")
def fill(a: Any, value: Any, /) -> None:
    if np.ndim(value):
        raise Unsupported("the value is not a scalar")
    fill_with(o.own(a), value[()] if o.is_lazy(value) else value)


@spelling("copyto")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    converted, xp = np.empty((), o.own(dst).dtype), dst._xp
    src = src if o.is_number(src) else o.array(src, xp)
    np.copyto(converted, np.zeros((), src.dtype) if o.is_lazy(src) else src, casting)
    value = _assigned(src if o.is_lazy(src) else converted[()], dst, dst.shape)
    refuse_reads_of_new_values(dst, src)
    if where is True:
        return o.write("copy_", dst, value)
    if (mask := o.node(where, None, xp)).dtype != BOOL:
        raise Unsupported("`where=` is not boolean")
    return o.write("masked_fill_", dst, value, o.fitted(mask, dst.shape))


@spelling("fill_diagonal")
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    rows, columns = o.own(a).shape
    if wrap or np.shape(val) not in ((), (min(rows, columns),)) or not a.size:
        raise Unsupported("its values are repeated, or wrap around")
    if np.ndim(val):
        square = basic_view(a, (slice(len(val)),) * 2)
        return o.write("masked_fill_", square, _assigned(val, a, square.shape), _on_diagonal(square))
    return o.write("masked_fill_", a, _assigned(val, a, ()), _on_diagonal(a))


def _on_diagonal(a: LazyArray) -> Node:
    return eye(a._xp, a.shape[0], a.shape[1], dtype=bool)._as_node()
