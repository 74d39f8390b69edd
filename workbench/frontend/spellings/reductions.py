"""Reductions over any axes."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.frontend.lazy import LazyArray
from workbench.frontend.recording import Unsupported
from workbench.frontend.spellings import operands as o
from workbench.frontend.spellings.registry import spelling
from workbench.ir.basics import BOOL, INT64, DType, Shape
from workbench.ir.graph import reduced_shape


def axes_of(x: LazyArray, axis: Any) -> Shape:
    if isinstance(axis, list | bool):
        raise Unsupported("the axis is neither an integer nor a tuple")
    return tuple(range(x.ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _probe(x: Any, axes: Shape, keepdims: bool) -> Any:
    return x.any(axes, keepdims=keepdims)


def reduce(
    op: str, a: Any, axis: Any, keepdims: Any, operand: DType, result: DType, out: Any, **attrs: Any
) -> LazyArray:
    """Reduce `a`, cast to the dtype `operand`."""
    if out is not None:
        raise Unsupported("it has `out=`")
    a = o.array(a)
    axes, keepdims = axes_of(a, axis), bool(keepdims)
    if op in ("max", "min", "argmax", "argmin") and any(a.shape[axis] == 0 for axis in axes):
        raise Unsupported("an empty row has no extreme")
    order = None if op.startswith("arg") else o.result_order(_probe, a, options=(axes, keepdims))
    x, shape = o.node(a, o.checked_dtype(operand), a._xp), reduced_shape(a.shape, axes, keepdims)
    made = o.build().add(op, [x], o.checked_dtype(result), shape, order, axes=axes, keepdims=keepdims, **attrs)
    return o.new(made, a._xp, scalar=True)


def _total(
    op: str, /, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> LazyArray:
    dtype = np.dtype(dtype) if dtype is not None else np.zeros(0, a.dtype).sum().dtype
    return reduce(op, a, axis, keepdims, dtype, dtype, out)


def _extreme(op: str, /, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> LazyArray:
    return reduce(op, a, axis, keepdims, a.dtype, a.dtype, out)


def _logical(op: str, /, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> LazyArray:
    return reduce(op, a, axis, keepdims, BOOL, BOOL, out)


def _position(op: str, /, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    if isinstance(axis, tuple):
        raise Unsupported("it takes one axis")
    if axis is None and a.ndim != 1:
        flat = reduce(op, a.reshape(-1), 0, False, a.dtype, INT64, out)
        return flat.reshape((1,) * a.ndim) if keepdims and a.ndim else flat
    return reduce(op, a, axis, keepdims, a.dtype, INT64, out)


for _family, _names in (_total, "sum prod"), (_extreme, "max min"), (_logical, "any all"), (_position, "argmax argmin"):
    for _op in _names.split():
        spelling(_op, f".{_op}", *([f"a{_op}"] if _family is _extreme else []))(functools.partial(_family, _op))


def _inexact(a: Any, dtype: Any) -> DType:
    result: DType = np.dtype(dtype if dtype is not None else a.dtype if a.dtype.kind in "fc" else np.float64)
    if result.kind not in "fc" or (a.dtype.kind == "c" and result.kind != "c"):
        raise Unsupported(f"it averages in {result}")
    return result


@spelling("mean", ".mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> LazyArray:
    return reduce("mean", a, axis, keepdims, _inexact(a, dtype), _inexact(a, dtype), out)


@spelling("var", ".var")
def var(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False
) -> LazyArray:
    operand = _inexact(a, dtype)
    if not o.is_number(ddof) or (dtype is not None and operand.kind == "c"):
        raise Unsupported
    return reduce("var", a, axis, keepdims, operand, np.finfo(operand).dtype, out, ddof=np.asarray(ddof).item())


@spelling("std", ".std")
def std(*args: Any, **kwargs: Any) -> Any:
    return np.sqrt(var(*args, **kwargs))
