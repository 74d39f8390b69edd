"""Reading and writing through `[]`."""

import operator
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray
from workbench.frontend.recording import Unsupported
from workbench.frontend.spellings import operands as o
from workbench.frontend.spellings.registry import spelling
from workbench.frontend.spellings.views import reshape, shape_only
from workbench.ir.basics import BOOL, Shape
from workbench.ir.graph import Node, base_of, views_to
from workbench.ir.layout import Layout


def _is_integer(item: Any) -> bool:
    return type(item) is int or isinstance(item, np.integer)


def basic_view(a: LazyArray, key: tuple[Any, ...]) -> LazyArray:
    """`a[key]` as a view, for a key of integers, slices, None and `...`."""
    if not all(_is_integer(item) or item is None or item is ... or type(item) is slice for item in key):
        raise Unsupported("its index is an array")
    has_ellipsis = any(item is ... for item in key)
    shape = shape_only(a.shape)[key if has_ellipsis else (*key, ...)].shape
    items = [item for item in key if item is not None] + [...] * (not has_ellipsis)
    at = items.index(...)
    items[at : at + 1] = [slice(None)] * (a.ndim - len(items) + 1)

    chosen = [
        range(n)[item] if type(item) is slice else range(n)[operator.index(item) % n :][:1]
        for item, n in zip(items, a.shape, strict=True)
    ]
    if chosen == [range(n) for n in a.shape]:
        return reshape(a, shape)
    starts = tuple(each.start if each else 0 for each in chosen)
    steps = tuple(each.step if len(each) > 1 else 1 for each in chosen)
    strides = tuple(stride * step for stride, step in zip(a._layout.strides, steps, strict=True))
    sliced = o.view(a, "slice", Layout(a.dtype, tuple(map(len, chosen)), strides), starts=starts, steps=steps)
    return sliced if sliced.shape == shape else reshape(sliced, shape)


@spelling("getitem")
def getitem(a: Any, key: Any) -> LazyArray:
    key = key if type(key) is tuple else (key,)
    result = basic_view(o.own(a), key)
    is_element = not result.shape and not any(item is ... for item in key)
    return o.new(result._as_node(), np, scalar=True) if is_element and a._xp is np else result


def assigned(value: Any, target: LazyArray, shape: Shape) -> Node:
    """The right-hand side of an assignment to `shape` elements of `target`. `cast_inplace` casts it."""
    if o.is_number(value) or type(value) in (list, tuple):
        converted = np.empty(np.shape(value), target.dtype)
        converted[...] = value  # raises what NumPy's assignment would
        value = converted if converted.shape else converted[()]
    node = o.build().constant(value, target.dtype) if o.is_number(value) else o.node(value, None, target._xp)
    extra = len(node.shape) - len(shape)
    if extra > 0 and shape and set(node.shape[:extra]) == {1}:
        node = o.build().reshape(node, node.shape[extra:])
    return o.fitted(node, shape)


@spelling("setitem")
def setitem(a: Any, key: Any, value: Any) -> None:
    if o.is_lazy(key) and key.dtype == BOOL and key.shape == o.own(a).shape[: key.ndim] and key.ndim:
        # The value must be the same for each selected element, as their number is not known yet.
        mask = o.build().reshape(o.node(key, None, a._xp), key.shape + (1,) * (a.ndim - key.ndim))
        fill = assigned(value, a, (1, *a.shape[key.ndim :]))
        return o.write("masked_fill_", a, o.fitted(fill, a.shape), o.fitted(mask, a.shape))
    key = key if type(key) is tuple else (key,)
    recorded = len(o.build().nodes)
    target = o.own(a) if len(key) == 1 and key[0] is ... else basic_view(o.own(a), key)
    if o.is_lazy(value) and value._node and a._can_be_written and _same_view(value._node, target._as_node()):
        del o.build().nodes[recorded:]  # `x[i] += 1` ends with `x[i] = x[i]`
        return None
    return fill_with(target, value)


def _same_view(a: Node, b: Node) -> bool:
    return base_of(a) is base_of(b) and [v.meaning for v in views_to(a)] == [v.meaning for v in views_to(b)]


def fill_with(target: LazyArray, value: Any) -> None:
    node = assigned(value, target, target.shape)
    if node.op == "constant" and not any(node["value"].tobytes()):
        return o.write("zero_", target)
    return o.write("copy_" if node.shape else "fill_", target, node)


@spelling(".fill")
def fill(a: Any, value: Any) -> None:
    if np.ndim(value):
        raise Unsupported("the value is not a scalar")
    fill_with(o.own(a), value)
