"""Leave to NumPy the assignments in which it reads an element that it has already overwritten.

NumPy copies the right-hand side first if the two sides overlap, but not for vectors that run the same way. It only
chooses the end to start from, which is not enough where their strides differ, as in `a[::2] = a[:5]`.
"""

from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import counting
from workbench.frontend.numpy_ops.python_numbers import as_scalar, from_size
from workbench.frontend.recording import Unsupported, current_recording
from workbench.ir.basics import INT64
from workbench.ir.expr import Expr
from workbench.ir.graph import base_of, views_to
from workbench.ir.indices import as_index
from workbench.ir.layout import Layout
from workbench.ir.node import OPS, Node
from workbench.ir.simplify import simplify
from workbench.ir.sizes import Size, as_size, is_symbolic, proves

_REASON = "its two sides overlap, and NumPy would read what it has just written"


def refuse_reads_of_new_values(target: LazyArray, value: Any) -> None:
    if not (o.is_lazy(value) and target._xp is np and target.ndim == value.ndim == 1 and target.shape == value.shape):
        return
    (to,), (of,), (n,) = target._layout.strides, value._layout.strides, target.shape
    nodes = target._as_node(), value._as_node()
    is_backwards = proves(to, -1) and proves(of, -1)
    if to == of or proves(n, 1) or not (is_backwards or (proves(1, to) and proves(0, of))):
        return
    if base_of(nodes[0]) is not base_of(nodes[1]):
        if {*map(base_of, nodes)} <= current_recording().arrays.keys() and current_recording().may_share(*nodes):
            raise Unsupported(_REASON)
        return
    gap = _address(nodes[1], n - 1 if is_backwards else 0) - _address(nodes[0], n - 1 if is_backwards else 0)
    sizes = (gap, -to, -of, n) if is_backwards else (gap, to, of, n)
    if is_symbolic(sizes):
        numbers = (as_scalar(from_size(each), INT64) for each in sizes)
        o.check(_is_overwritten(o.new(counting(n), np), *numbers), FuseError, _REASON.capitalize())
    elif _is_overwritten(np.arange(n), *sizes).any():
        raise Unsupported(_REASON)


def _is_overwritten(read: Any, gap: Any, to: Any, of: Any, n: Any) -> Any:
    """For each place in the source, which starts `gap` bytes after the target. `to` and `of` are their strides."""
    address = gap + read * of
    written = address // to
    starts_at_the_end = (gap < 0) & (gap + n * of > 0)
    is_shared = (written * to == address) & (written >= 0) & (written < n)
    return is_shared & (written != read) & ((written > read) == starts_at_the_end)


def _address(vector: Node, place: Size) -> Size:
    """Of one of its elements, in bytes from the start of its base."""
    base = base_of(vector)
    index: tuple[Expr, ...] = (as_index(place),)
    for view in reversed(views_to(vector)):
        if not (source_index := OPS[view.op].source_index):
            raise Unsupported(_REASON)
        index = tuple(map(simplify, source_index(view, index)))
    array: Any = current_recording().arrays.get(base)
    is_dense = array is None or is_symbolic(base.shape)
    strides = Layout.dense(base.dtype, base.shape, base.order).strides if is_dense else array.strides
    return sum(as_size(i) * stride for i, stride in zip(index, strides, strict=True))
