"""What an index selects: a view for integers and slices, and a `Selection` where it has arrays."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.nodes import counting, permuted
from workbench.frontend.numpy_ops.python_numbers import as_scalar, from_size
from workbench.frontend.numpy_ops.views import moveaxis, reshape
from workbench.frontend.recording import Unsupported, current_recording
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import leaves_of
from workbench.ir.basics import BOOL, INT64, Shape
from workbench.ir.graph import base_of, broadcast_shapes
from workbench.ir.layout import Layout
from workbench.ir.node import Node
from workbench.ir.sizes import is_symbolic, least, require_same, typical

Key = tuple[Any, ...]


def _is_integer(item: Any) -> bool:
    """In a loop or a branch a lazy integer counts too, and moves a view by a symbol."""
    return (
        type(item) is int or isinstance(item, np.integer) or (symbols.is_integer(item) and current_trace().is_in_body)
    )


def is_basic(item: Any) -> bool:
    return _is_integer(item) or item is None or item is ... or type(item) is slice


def has_ellipsis(key: Key) -> bool:
    return any(item is ... for item in key)


def basic_view(a: LazyArray, key: Key) -> LazyArray:
    """`a[key]` as a view, for a key of integers, slices, None and `...`."""
    key = key if has_ellipsis(key) else (*key, ...)
    if is_symbolic(a.shape) or any(map(o.is_lazy, leaves_of(key))):
        return _symbolic_view(a, key)
    shape = o.shape_only(a.shape)[key].shape
    items = [item for item in key if item is not None]
    at = next(i for i, item in enumerate(items) if item is ...)
    items[at : at + 1] = [slice(None)] * (a.ndim - len(items) + 1)

    pairs = zip(items, map(range, a.shape), strict=True)
    chosen = [axis[i] if type(i) is slice else axis[operator.index(i) % len(axis) :][:1] for i, axis in pairs]
    if chosen == [range(n) for n in a.shape] and not a._is_scalar:
        return reshape(a, shape)
    starts = tuple(each.start if each else 0 for each in chosen)
    steps = tuple(each.step if len(each) > 1 else 1 for each in chosen)
    strides = tuple(stride * step for stride, step in zip(a._layout.strides, steps, strict=True))
    sliced = o.view(a, "slice", Layout(a.dtype, tuple(map(len, chosen)), strides), starts=starts, steps=steps)
    return sliced if sliced.shape == shape else reshape(sliced, shape)


def _symbolic_view(a: LazyArray, key: Key) -> LazyArray:
    if not (current_recording().may_bind or is_symbolic(a.shape)):
        raise Unsupported("the ends of a slice are computed")
    taken = sum(item is not None and item is not ... for item in key)
    if taken > a.ndim or sum(item is ... for item in key) > 1:
        raise IndexError("there are too many indices")
    items = [each for item in key for each in ([slice(None)] * (a.ndim - taken) if item is ... else [item])]
    lengths, spans, shape = iter(a.shape), [], []
    for item in items:
        if type(item) is slice:
            spans.append(symbols.span(item, next(lengths)))
        elif item is not None:
            spans.append((symbols.position(item, next(lengths)), 1, 1))
        shape += [1] if item is None else [spans[-1][1]] if type(item) is slice else []
    starts, counts, steps = (tuple(span[place] for span in spans) for place in range(3))
    strides = tuple(stride * step for stride, step in zip(a._layout.strides, steps, strict=True))
    if (counts, set(steps) - {1}) != (a.shape, set()) or a._is_scalar:
        a = o.view(a, "slice", Layout(a.dtype, counts, strides), starts=starts, steps=steps)
        if counts == tuple(shape):
            return a
    return reshape(a, tuple(shape))


@dataclass(frozen=True)
class Selection:
    """`target[*indices]`, with the axes that the indices give moved to the position `at`."""

    target: LazyArray  # a view, with the indexed axes in front
    indices: tuple[LazyArray, ...]  # integer arrays, or one mask
    at: int
    unchecked: tuple[int, ...]  # which indices may be out of range
    is_unique: bool = False  # whether no element is selected twice

    @property
    def mask(self) -> LazyArray | None:
        return self.indices[0] if self.indices[0].dtype == BOOL else None

    @property
    def index_shape(self) -> Shape:
        """A mask counts as one element, since what is assigned through it must suit any number."""
        return (1,) if self.mask is not None else broadcast_shapes(*(index.shape for index in self.indices))

    @property
    def rest(self) -> Shape:
        return self.target.shape[len(self.indices) if self.mask is None else self.mask.ndim :]

    @property
    def shape(self) -> Shape:
        return (*self.rest[: self.at], *self.index_shape, *self.rest[self.at :])

    def by_position(self) -> "Selection":
        """The same, with the positions of a mask's true elements in its place. Their number is a symbol."""
        if (mask := self.mask) is None:
            return self
        flat, target = true_positions(mask), self.target
        if mask.ndim == 1 or o.is_contiguous(target):
            return Selection(reshape(target, (mask.size, *self.rest)), (flat,), self.at, (), True)
        return Selection(target, unravelled(flat, mask.shape), self.at, (), True)

    def index_nodes(self) -> list[Node]:
        return [o.build().broadcast(o.build().cast(each._as_node(), INT64), self.index_shape) for each in self.indices]

    def with_index_axes_first(self, x: Node) -> Node:
        moved = range(self.at, self.at + len(self.index_shape))
        return permuted(x, [*moved, *range(self.at), *range(moved.stop, len(x.shape))])

    def check_bounds(self) -> None:
        if 0 in self.index_shape:
            return
        if 0 in self.target.shape[: len(self.indices)]:
            raise IndexError("an empty axis has no valid index")
        for axis in self.unchecked if self.target._xp is np else ():
            check_bounds(self.indices[axis], self.target.shape[axis])

    def row_view(self) -> LazyArray:
        """The selection as a view, if each index is one integer."""
        row = self.target
        if is_symbolic(row.shape):
            return basic_view(row, self.indices)
        for index in self.index_nodes():
            position = o.build().add("copy", [index], INT64, ())  # a later write to the index must not move the view
            row = o.view(row, "select", Layout(row.dtype, row.shape[1:], row._layout.strides[1:]), True, position)
        return row


def true_positions(mask: LazyArray) -> LazyArray:
    """`np.flatnonzero`. A mask that is used again, and has not changed, gives the same symbol for the length."""
    build, node = o.build(), mask._as_node()
    if not mask.size:
        return o.new(counting(0), mask._xp)
    targets = [base_of(each.args[0]) for each in build.nodes if each.kind == "inplace"]
    # Another input may overlap this one, and in a loop a later line may have written to it, a trip earlier.
    writes = len(targets) if base_of(node).op == "input" else targets.count(base_of(node))
    key = "count", node, writes, current_trace().loop_depth

    def counted() -> Node:
        return build.reduce("sum", build.cast(build.cast(node, BOOL), INT64), tuple(range(mask.ndim)), keepdims=False)

    count = symbols.bound(key, "count", counted, 0, mask.size, typical(mask.size) // 2)
    return o.new(build.add("library", [node], INT64, (count,), function="flatnonzero", options=()), mask._xp)


def unravelled(flat: LazyArray, shape: Shape) -> tuple[LazyArray, ...]:
    def digit(axis: int) -> Node:
        step, n = (o.build().constant(size, INT64) for size in (math.prod(shape[axis + 1 :]), shape[axis]))
        return o.build().pointwise("remainder", o.build().pointwise("floor_divide", flat._as_node(), step), n)

    return tuple(o.new(digit(axis), flat._xp) for axis in range(len(shape)))


def check_bounds(index: LazyArray, n: int) -> None:
    """NumPy raises an IndexError if any index is outside an axis of length `n`."""
    wide: Any = index if index.dtype == INT64 else index.astype(INT64)
    length: Any = as_scalar(from_size(n), INT64) if is_symbolic(n) else n
    outside = (wide < -length) | (wide >= length)
    o.check(outside, IndexError, f"an index is out of bounds for an axis with size {n}")


def index_array(item: Any, xp: Any) -> Any:
    """A lazy array or, for a list whose values are known now, a NumPy array."""
    if type(item) in (list, tuple, range) and not o.holds_lazies(item):
        index: Any = np.array(item)
        index = index if index.size else index.astype(INT64)
    elif (index := o.array(item, xp))._xp not in (np, xp):
        raise Unsupported("it mixes NumPy and CuPy arrays")
    if index.dtype.kind not in "biu" or (index.dtype == BOOL and not index.ndim):
        raise Unsupported("an index is neither integers nor a mask")
    return index


def known_index(index: Any, n: int, xp: Any) -> LazyArray:
    """A list's indices are checked at once, so that no kernel has to."""
    if xp is np and index.size and not -n <= index.min() <= index.max() < n:
        raise IndexError("an index is out of bounds")
    return o.held(np.ascontiguousarray(index))


def select(a: LazyArray, key: Key) -> Selection:
    """What a key with at least one array or list selects."""
    items = [item if is_basic(item) else index_array(item, a._xp) for item in key]
    advanced = [i for i, item in enumerate(items) if _is_integer(item) or not is_basic(item)]
    spare = a.ndim - sum(map(_axes_taken, items))
    basic: list[Any] = []
    arrays: list[tuple[Any, range]] = []  # each with the axes that it takes of the view
    axis = at = 0
    for i, item in enumerate(items):
        if i == advanced[0] and advanced[-1] - i == len(advanced) - 1:
            at = axis  # indices that stand together leave their axes in place; others go to the front
        if is_basic(item):
            basic.append(item)
            axis += spare if item is ... else not _is_integer(item)
        else:
            arrays.append((item, range(axis, axis + _axes_taken(item))))
            basic += [slice(None)] * _axes_taken(item)
            axis += _axes_taken(item)
    view = a if spare >= 0 and basic == [slice(None)] * len(basic) else basic_view(a, tuple(basic))

    indices: list[LazyArray] = []
    unchecked = []
    for item, axes in arrays:
        lengths = view.shape[axes.start : axes.stop]
        for pair in (
            zip(item.shape, lengths, strict=False) if item.dtype == BOOL and is_symbolic((item.shape, lengths)) else ()
        ):
            require_same(*pair)
        if item.dtype == BOOL and (item.shape != lengths or (o.is_lazy(item) and len(arrays) > 1)):
            raise Unsupported("a mask has another shape than its axes, or stands beside another array")
        if o.is_lazy(item):
            if not o.lies_within(item, -least(lengths[0]), least(lengths[0]) - 1):
                unchecked.append(len(indices))
            indices.append(item)
        else:
            columns = item.nonzero() if item.dtype == BOOL else [item]
            indices += [known_index(column, n, a._xp) for column, n in zip(columns, lengths, strict=True)]
    indexed = [axis for _, axes in arrays for axis in axes]
    leading = list(range(len(indexed)))
    target = view if indexed == leading else moveaxis(view, indexed, leading)
    return Selection(target, tuple(indices), at, tuple(unchecked))


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if not is_basic(item) and item.dtype == BOOL else 1
