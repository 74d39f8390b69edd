"""Vector norms, and the matrix norms that need no singular values."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import copied
from workbench.frontend.numpy_ops.statistics import squared_size
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import FLOAT16, FLOAT32, Shape


@spelling("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = o.own(x)
    if not (ord is None or type(ord) is str or o.is_number(ord)) or type(keepdims) is not bool:
        raise Unsupported
    x = x if x.dtype.kind in "fc" else x.astype(float)
    if axis is None:
        axes = tuple(range(x.ndim))
    else:
        axes = normalize_axis_tuple(axis if type(axis) is tuple else int(axis), x.ndim)
    if (axis is None and ord is None) or ord in {1: (None, 2), 2: (None, "fro", "f")}.get(len(axes), ()):
        return _euclidean(x, axes, keepdims)
    if len(axes) == 1 and type(ord) is not str:
        return _vector(x, ord, axes, keepdims)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        return _matrix(x, ord, axes, keepdims)
    raise Unsupported(f"ord={ord!r} over {len(axes)} axes")


def _euclidean(x: LazyArray, axes: Shape, keepdims: bool) -> Any:
    if x.dtype != FLOAT16:
        return np.sqrt(np.sum(squared_size(x), axes, keepdims=keepdims))
    return _euclidean(x.astype(FLOAT32), axes, keepdims).astype(FLOAT16)


def _vector(x: LazyArray, ord: Any, axes: Shape, keepdims: bool) -> Any:
    if ord == 0:
        return np.sum(np.not_equal(x, 0).astype(np.finfo(x.dtype).dtype), axes, keepdims=keepdims)
    sizes = np.abs(x)
    if ord == np.inf:
        return np.max(sizes, axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(sizes, axes, keepdims=keepdims)
    if ord == 1:
        return np.sum(sizes, axes, keepdims=keepdims)
    powers = (sizes**ord).astype(sizes.dtype, casting="same_kind", copy=False)
    return np.sum(powers, axes, keepdims=keepdims) ** np.reciprocal(ord, dtype=sizes.dtype)


def _matrix(x: LazyArray, ord: Any, axes: Shape, keepdims: bool) -> Any:
    """The largest or smallest sum of a column, for 1 and -1, or of a row."""
    summed, searched = axes if abs(ord) == 1 else axes[::-1]
    sums, searched = np.sum(np.abs(x), summed, keepdims=keepdims), searched - (searched > summed and not keepdims)
    return _vector(sums, np.inf if ord > 0 else -np.inf, (searched,), keepdims)


@spelling("linalg.matrix_norm")
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@spelling("linalg.vector_norm")
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = o.own(x)
    if axis is not None and type(axis) is not tuple:
        return norm(x, ord, operator.index(axis) if keepdims else axis, keepdims)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    others = [each for each in range(x.ndim) if each not in axes]
    length = math.prod(x.shape[each] for each in axes)
    result = norm(x.transpose([*axes, *others]).reshape([length, *(x.shape[each] for each in others)]), ord, 0)
    if not keepdims or not x.ndim:
        return result
    shape = tuple(1 if each in axes else n for each, n in enumerate(x.shape))
    return result.reshape(shape) if result.ndim else copied(o.build().reshape(result._as_node(), shape), x._xp)
