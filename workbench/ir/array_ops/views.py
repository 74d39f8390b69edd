"""Views, which share their operand's memory. Lowering turns each into arithmetic on indices."""

import math
from typing import Any

from workbench.ir.basics import Array, Shape, require
from workbench.ir.indices import ZERO, flatten, linear, unflatten
from workbench.ir.layout import inverse
from workbench.ir.node import Index, Node, define
from workbench.ir.sizes import is_symbolic


def slices(starts: Shape, steps: Shape, shape: Shape) -> tuple[Any, ...]:
    """The index that takes `shape` elements from `starts` on, `steps` apart."""
    starts = tuple(start if n else 0 for start, n in zip(starts, shape, strict=True))
    stops = [start + n * step for start, step, n in zip(starts, steps, shape, strict=True)]
    parts = zip(starts, stops, steps, strict=True)
    return (*(slice(start, stop if stop >= 0 else None, step) for start, stop, step in parts), ...)


def _slice_index(view: Node, index: Index) -> Index:
    steps = zip(index, view["steps"], view["starts"], strict=True)
    return tuple(linear([(i, step)], start) for i, step, start in steps)


def _reshaped_index(index: Index, shape: Shape, source: Shape) -> Index:
    """Where the two shapes end an axis together, they are dealt with apart. That spares dividing by a symbolic size."""
    cuts = ((i, j) for i in range(len(shape) + 1) for j in range(len(source) + 1)) if is_symbolic(shape) else ()
    for i, j in cuts:
        if (i or j) and math.prod(shape[:i]) == math.prod(source[:j]):
            first = unflatten(flatten(index[:i], shape[:i]), source[:j])
            return (*first, *_reshaped_index(index[i:], shape[i:], source[j:]))
    return unflatten(flatten(index, shape), source)


def _broadcast(xp: Any, node: Node, x: Array) -> Array:
    """`broadcast_to` gives a read-only view, and `broadcast_arrays` an unlocked one."""
    locked = xp.broadcast_to(x, node.shape)
    return xp.broadcast_arrays(x, locked)[0] if node.attrs.get("unlocked") else locked


def _check_broadcast(node: Node) -> None:
    pairs = zip(node.args[0].shape[::-1], node.shape[::-1], strict=False)
    fits = len(node.args[0].shape) <= len(node.shape) and all(old in (1, new) for old, new in pairs)
    require(fits, node, "stretches an axis of several elements")


def _broadcast_index(view: Node, index: Index) -> Index:
    shape = view.args[0].shape
    return tuple(ZERO if n == 1 else i for i, n in zip(index[len(index) - len(shape) :], shape, strict=True))


def _diagonal(xp: Any, node: Node, x: Array) -> Array:
    """`diagonal` gives a read-only view, and `einsum` an unlocked one."""
    return xp.einsum("...ii->...i", x) if node.attrs.get("unlocked") else x.diagonal(0, -2, -1)


define("slice", "view", lambda xp, node, x: x[slices(node["starts"], node["steps"], node.shape)], None, _slice_index)
define(
    "transpose",
    "view",
    lambda xp, node, x: x.transpose(node["axes"]),
    lambda node: require(node.shape == tuple(node.args[0].shape[a] for a in node["axes"]), node, "has the wrong shape"),
    lambda view, index: tuple(index[axis] for axis in inverse(view["axes"])),
)
define(
    "reshape",
    "view",
    lambda xp, node, x: x.reshape(node.shape),
    lambda node: require(node.size == node.args[0].size, node, "changes the number of elements"),
    lambda view, index: _reshaped_index(index, view.shape, view.args[0].shape),
)
define("broadcast", "view", _broadcast, _check_broadcast, _broadcast_index)
define("diagonal", "view", _diagonal, source_index=lambda view, index: (*index, index[-1]))
define(
    "windows",
    "view",
    lambda xp, node, x: xp.lib.stride_tricks.sliding_window_view(x, node.shape[-1], node["axis"]),
    source_index=lambda view, index: tuple(
        linear([(i, 1), (index[-1], 1)]) if axis == view["axis"] else i for axis, i in enumerate(index[:-1])
    ),
)
