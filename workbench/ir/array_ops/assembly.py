"""New arrays that are put together from pieces of others."""

from functools import cache
from typing import Any

import numpy as np

from workbench.ir.array_ops.views import slices
from workbench.ir.basics import Array, Shape
from workbench.ir.expr import Expr, Var, all_of, call
from workbench.ir.indices import ZERO, Below, Quotient, Remainder, as_index, at_least, below, linear, shifted
from workbench.ir.interpret_stages import evaluate
from workbench.ir.layout import Layout
from workbench.ir.node import Index, Node, Reader, define
from workbench.ir.sizes import capacity


def _concatenated(node: Node, index: Index, read: Reader) -> Expr:
    axis, end = node["axis"], node.shape[node["axis"]]
    result = None
    for part in reversed([part for part in node.args if part.size]):
        start = end - part.shape[axis]
        value = read(part, (*index[:axis], shifted(index[axis], -start), *index[axis + 1 :]))
        result = call("where", below(index[axis], end), value, result) if result else value
        end = start
    assert result is not None
    return result


def _update(xp: Any, node: Node, x: Array, value: Array) -> Array:
    result = x.copy()
    result[slices(node["starts"], node["steps"], value.shape)] = value
    return result


def _updated(node: Node, index: Index, read: Reader) -> Expr:
    x, value = node.args
    if not value.size:
        return read(x, index)
    inside, position = [], []
    for i, start, step, n in zip(index, node["starts"], node["steps"], value.shape, strict=True):
        last = start + (n - 1) * step
        low, high = (start, last) if step > 0 else (last, start)
        distance = linear([(i, 1 if step > 0 else -1)], -start if step > 0 else start)
        inside += [at_least(i, low), below(i, high + 1), Below(Remainder(distance, abs(step)), 1)]
        position.append(Quotient(distance, abs(step)))
    return call("where", all_of(inside), read(value, position), read(x, index))


@cache
def _axis(place: int, extent: int) -> Var:
    return Var(f"axis{place}", extent)


def own_axes(shape: Shape) -> Index:
    """The variables by which an `assign` says where each element of a value of this shape goes."""
    return tuple(ZERO if n == 1 else _axis(place, capacity(n)) for place, n in enumerate(shape))


def _assign(xp: Any, node: Node, x: Array, value: Array) -> Array:
    grids = zip(own_axes(node.args[1].shape), np.indices(value.shape, sparse=True), strict=True)
    at = evaluate(list(map(as_index, node["at"])), {axis: grid for axis, grid in grids if axis is not ZERO}, {})
    result = x.copy()
    result[tuple(xp.asarray(np.broadcast_to(i, value.shape)) for i in at)] = value
    return result


def _overlay(xp: Any, node: Node, x: Array, value: Array) -> Array:
    def positions(layout: Layout) -> Array:
        grids = xp.indices(layout.shape, sparse=True)
        steps = (grid * stride for grid, stride in zip(grids, layout.strides, strict=True))
        return sum(steps, xp.asarray(layout.offset)) // x.itemsize

    memory = xp.empty(max(node["under"].span[1], node["over"].span[1]) // x.itemsize, x.dtype)
    memory[positions(node["under"])] = x
    memory[positions(node["over"])] = value
    return memory[positions(node["under"])]


def _locate(over: Layout, under: Layout, index: Index) -> tuple[Expr, Index]:
    """Whether element `index` of one layout is also an element of another, and which."""
    size = over.dtype.itemsize
    steps = zip(index, (stride // size for stride in under.strides), strict=True)
    rest = linear(steps, (under.offset - over.span[0]) // size)
    inside, position = [at_least(rest, 0)], [ZERO] * len(over.shape)
    for axis in over.order:
        if (n := over.shape[axis]) > 1:
            stride = abs(over.strides[axis]) // size
            digit, rest = Quotient(rest, stride), Remainder(rest, stride)
            inside.append(Below(digit, n))
            position[axis] = digit if over.strides[axis] > 0 else linear([(digit, -1)], n - 1)
    return all_of([*inside, Below(rest, 1)]), tuple(position)


def _overlaid(node: Node, index: Index, read: Reader) -> Expr:
    inside, position = _locate(node["over"], node["under"], index)
    return call("where", inside, read(node.args[1], position), read(node.args[0], index))


define("copy", "assembly", lambda xp, node, x: x.copy(), source_index=lambda node, index: index)
define("concatenate", "assembly", lambda xp, node, *xs: xp.concatenate(xs, node["axis"]), formula=_concatenated)
define("update", "assembly", _update, formula=_updated)  # x with a slice replaced
define("assign", "assembly", _assign)  # the same for any view of x, and meant to be done in place
define("overlay", "assembly", _overlay, formula=_overlaid)  # x after a write to another input that overlaps it
