"""Steps on nodes that several families of spellings take. None of them knows about memory order."""

from collections.abc import Sequence
from typing import Any

from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.ir.basics import INT64, Shape
from workbench.ir.node import Node

MAX_PARTS = 32  # of one concatenation, since a kernel's arguments are limited


def resized(shape: Shape, axis: int, *lengths: int) -> Shape:
    """`shape` with one axis replaced by axes of these lengths."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def copied(x: Node, xp: Any, order: Shape | None = None, scalar: bool = False) -> LazyArray:
    """A new array with the value of `x`."""
    return o.new(o.build().add("copy", [x], x.dtype, x.shape, order), xp, scalar)


def permuted(x: Node, axes: Sequence[int]) -> Node:
    return x if list(axes) == sorted(axes) else o.build().transpose(x, tuple(axes))


def counting(n: int, trailing_axes: int = 0) -> Node:
    """0 to n - 1, followed by axes of one element."""
    return o.build().reshape(o.build().add("arange", [], INT64, (n,)), (n,) + (1,) * trailing_axes)


def sliced(x: Node, axis: int, start: int, length: int, step: int = 1) -> Node:
    starts, steps = resized((0,) * len(x.shape), axis, start), resized((1,) * len(x.shape), axis, step)
    return o.build().add("slice", [x], x.dtype, resized(x.shape, axis, length), starts=starts, steps=steps)


def joined(parts: Sequence[Node], axis: int, order: Shape | None = None) -> Node:
    """The concatenation of some parts, which is always a new node."""
    while len(parts) > MAX_PARTS:
        parts = [joined(parts[i : i + MAX_PARTS], axis) for i in range(0, len(parts), MAX_PARTS)]
    shape = resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return o.build().add("concatenate", parts, parts[0].dtype, shape, order, axis=axis)


def repeated(x: Node, axis: int, times: int, each: bool = False) -> Node:
    """The whole axis so many times over or, with `each`, each of its elements."""
    if times == 1:
        return x
    n, build = x.shape[axis], o.build()
    once = build.reshape(x, resized(x.shape, axis, *((n, 1) if each else (1, n))))
    many = build.broadcast(once, resized(x.shape, axis, *((n, times) if each else (times, n))))
    return build.reshape(many, resized(x.shape, axis, n * times))


def cycled(x: Node, axis: int, start: int, length: int) -> Node:
    """`length` elements from `start` on, going round and round an axis that is not empty."""
    n = x.shape[axis]
    return sliced(repeated(x, axis, -(-(start % n + length) // n)), axis, start % n, length)


def gathered(x: Node, axis: int, index: Node) -> Node:
    """`x` with an axis replaced by those of an int64 `index`."""
    others = [each for each in range(len(x.shape)) if each != axis]
    shape, rank = (*index.shape, *(x.shape[each] for each in others)), len(index.shape)
    result = o.build().add("gather", [permuted(x, [axis, *others]), index], x.dtype, shape)
    return permuted(result, [*range(rank, rank + axis), *range(rank), *range(rank + axis, len(shape))])
