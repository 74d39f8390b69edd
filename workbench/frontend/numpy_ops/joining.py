"""Concatenation, stacking and padding. Each becomes guards on an index, and so fuses with its neighbours."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.nodes import copied, cycled, joined, resized, sliced
from workbench.frontend.numpy_ops.views import expand_dims, ravel
from workbench.frontend.recording import Unsupported, current_recording
from workbench.ir.node import Node


def _parts(arrays: Any) -> list[LazyArray]:
    if o.is_lazy(arrays):
        return [arrays[i] for i in range(len(arrays))]
    if not isinstance(arrays, list | tuple):
        raise Unsupported("its arrays are not in a list or a tuple")
    return o.arrays(*arrays)


@spelling("concatenate", "concat")
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> LazyArray:
    parts = _parts(arrays)
    if axis is None:
        if not o.is_lazy(arrays) and any(type(each) in o.PYTHON_NUMBERS for each in arrays):
            raise Unsupported("it joins Python numbers")
        parts, axis = [ravel(part) for part in parts], 0
    if out is not None and dtype is not None:
        raise Unsupported("it has both `out=` and `dtype=`")
    xp, dtype = o.module(*parts, out), dtype if out is None else o.own(out).dtype
    probed = np.concatenate([o.miniature(part) for part in parts], axis, dtype=dtype, casting=casting)
    axis = normalize_axis_index(axis, probed.ndim)
    if len({resized(part.shape, axis) for part in parts}) > 1:
        raise Unsupported("the shapes do not match")
    result = joined([o.node(part, o.checked_dtype(probed.dtype), xp) for part in parts], axis, o.order_of(probed, xp))
    if out is None:
        return o.new(result, xp)
    if out.shape != result.shape or any(current_recording().may_share(out._as_node(), p._as_node()) for p in parts):
        raise Unsupported("`out=` has another shape, or overlaps an operand")  # NumPy writes part by part
    o.write("copy_", out, result)
    return o.own(out)


@spelling("stack")
def stack(arrays: Any, axis: int = 0, out: Any = None, **options: Any) -> LazyArray:
    parts = _parts(arrays)
    if len({part.shape for part in parts}) > 1:
        raise Unsupported("the shapes do not match")
    return concatenate([expand_dims(part, operator.index(axis)) for part in parts], axis, out, **options)


def _stack_along(axis: int, at_least: Any, /, tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> LazyArray:
    parts = [at_least(part) for part in _parts(tup)]
    return concatenate(parts, min(axis, parts[0].ndim - 1), dtype=dtype, casting=casting)


spelling("vstack")(functools.partial(_stack_along, 0, np.atleast_2d))
spelling("hstack")(functools.partial(_stack_along, 1, np.atleast_1d))
spelling("dstack")(lambda tup: _stack_along(2, np.atleast_3d, tup))
spelling("column_stack")(lambda tup: _stack_along(1, lambda a: a if a.ndim > 1 else a.reshape(a.size, 1), tup))


@spelling("block")
def block(arrays: Any) -> LazyArray:
    levels = [[arrays]]
    while levels[-1] and all(type(each) is list and each for each in levels[-1]):
        levels.append([item for each in levels[-1] for item in each])
    if len(levels) < 2 or any(isinstance(each, list | tuple) for each in levels[-1]):
        raise Unsupported("its arrays are not in lists of one depth")
    parts = _parts(levels[-1])
    if any(o.normal_order(part._layout.order, part.shape) for part in parts):
        raise Unsupported("an array is not in C order")  # NumPy's result then has an order that depends on its size
    dtype, ndim = np.result_type(*(part.dtype for part in parts)), max(len(levels) - 1, *(p.ndim for p in parts))
    parts = [part[(None,) * (ndim - part.ndim) + (...,)] for part in parts]
    for depth, lists in enumerate(reversed(levels[:-1]), 1):
        rest = iter(parts)
        parts = [concatenate([next(rest) for _ in each], -depth, dtype=dtype) for each in lists]
    return parts[0]


@spelling("append")
def append(arr: Any, values: Any, axis: Any = None) -> LazyArray:
    return concatenate(_parts([arr, values]), axis)


@spelling("pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> LazyArray:
    array, widths = o.array(array, o.module(array)), np.asarray(pad_width)
    if widths.dtype.kind != "i" or (widths < 0).any() or not array.ndim:
        raise Unsupported("the widths are not counts of elements")
    fills = _fills(array, options.pop("constant_values", 0)) if mode == "constant" else None
    if mode in ("reflect", "symmetric") and options.get("reflect_type") == "even":
        del options["reflect_type"]
    if options or mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise Unsupported(f"mode={mode!r}" + "".join(f" with {name}=" for name in options))

    x = array._as_node()
    for axis, (before, after) in enumerate(np.broadcast_to(widths, (array.ndim, 2)).tolist()):
        if not before and not after:
            continue
        if not fills and not x.shape[axis]:
            raise Unsupported("an empty axis has nothing to repeat")
        if not fills:
            symbols.require_at_most(1, x.shape[axis], ValueError, "an empty axis has nothing to repeat")
        if mode == "wrap":
            x = cycled(x, axis, -before, before + x.shape[axis] + after)
            continue
        parts = [x]
        for end, n in enumerate((before, after)):
            if n and fills:
                parts.insert(end * len(parts), o.build().broadcast(fills[axis][end], resized(x.shape, axis, n)))
            elif n:
                parts.insert(end * len(parts), _border(x, axis, n, end, mode))
        x = joined(parts, axis)
    return copied(x, array._xp, o.order_for("A", array, array.ndim))


def _fills(array: LazyArray, values: Any) -> list[list[Node]]:
    """For each axis, the element that goes before and the one that goes after."""
    if o.is_lazy(values) and not values.shape and (array.dtype.kind != "i" or np.can_cast(values.dtype, array.dtype)):
        return [[o.node(values, array.dtype, array._xp)] * 2] * array.ndim
    if np.ndim(values) < 2:  # the same for each axis; NumPy shows how it converts them
        pairs = [np.pad(np.zeros(0, array.dtype), 1, constant_values=values)] * array.ndim
    else:
        pairs = list(np.empty((array.ndim, 2), array.dtype))
        for pair, given in zip(pairs, np.broadcast_to(values, (array.ndim, 2)).tolist(), strict=True):
            pair[:] = given
    return [[o.build().constant(value, array.dtype) for value in pair] for pair in pairs]


def _border(x: Node, axis: int, width: int, is_after: int, mode: str) -> Node:
    n, skipped = x.shape[axis], int(mode == "reflect")  # a reflection does not repeat the edge
    if mode == "edge" or n == 1:
        return o.build().broadcast(sliced(x, axis, n - 1 if is_after else 0, 1), resized(x.shape, axis, width))
    if width + skipped <= n:
        return sliced(x, axis, n - 1 - skipped if is_after else width - 1 + skipped, width, -1)
    period = joined([x, sliced(x, axis, n - 1 - skipped, n - 2 * skipped, -1)], axis)
    return cycled(period, axis, n if is_after else -width, width)
