"""Stand-ins for lazy arrays, on which NumPy itself checks arguments and shows what it would return."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.ir.basics import Array, Shape
from workbench.ir.layout import Layout


def shape_only(shape: Any) -> Array:
    """An array of this shape that takes no memory."""
    return np.empty(shape, np.dtype([]))


def miniature(a: LazyArray, dtype: Any = None) -> Array:
    """Zeros with at most two elements along each axis. The strides rank as `a`'s, and leave gaps if those do."""
    layout, dtype = a._layout, np.dtype(dtype or a.dtype)
    shape = [min(n, 2) for n in layout.shape]
    sizes = sorted({abs(stride) for n, stride in zip(shape, layout.strides, strict=True) if n > 1} - {0})
    gap = 1 if o.is_contiguous(a, layout.order) else 2
    steps = [gap * 2 ** sum(size < abs(stride) for size in sizes) if stride else 0 for stride in layout.strides]
    return as_strided(np.zeros(sum(steps) + 1, dtype), shape, [step * dtype.itemsize for step in steps])


def order_of(probed: Any, xp: Any) -> Shape | None:
    """The memory order of what NumPy made from miniatures. CuPy makes C order."""
    probed = np.asarray(probed)
    order = Layout(probed.dtype, probed.shape, probed.strides).order
    return o.normal_order(order, probed.shape) if xp is np else None
