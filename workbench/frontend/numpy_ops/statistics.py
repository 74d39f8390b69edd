"""Means and variances: of all elements, of those that `where=` selects, or weighted."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.pointwise import as_operand, common_dtype, deliver, in_order, parts
from workbench.frontend.numpy_ops.reductions import Rows
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import FLOAT32, DType
from workbench.ir.graph import broadcast_shapes


def _working_dtype(a: LazyArray, dtype: Any, out: Any) -> DType:
    if dtype is not None or a.dtype.kind not in "fc":
        return o.checked_dtype(dtype)  # None is float64
    return a.dtype if out is None else np.result_type(a.dtype, o.own(out).dtype)


def _widened(x: LazyArray, dtype: DType) -> Any:
    """`x` as `dtype`, and then as at least float32, in which sums accumulate."""
    return x.astype(dtype, copy=False).astype(np.result_type(dtype, FLOAT32), copy=False)


def _sum(rows: Rows, x: Any, keepdims: bool) -> Any:
    return np.sum(x, rows.axes, x.dtype, keepdims=keepdims, where=True if rows.mask is None else rows.mask)


def count(rows: Rows, keepdims: bool) -> Any:
    """How many elements each row has."""
    if rows.mask is None:
        return int(np.prod([rows.a.shape[axis] for axis in rows.axes]))
    mask = rows.mask if rows.mask.shape == rows.a.shape else np.broadcast_to(rows.mask, rows.a.shape)
    return np.sum(mask, rows.axes, keepdims=keepdims)


def _per(total: Any, number: Any) -> Any:
    return np.divide(total, number, dtype=total.dtype)


def squared_size(x: LazyArray) -> Any:
    if x.dtype.kind != "c":
        return np.square(x)
    real, imag = parts(x)
    return np.square(real) + np.square(imag)


@spelling("mean", ".mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> LazyArray:
    rows = Rows(a, axis, keepdims, where)
    dtype = _working_dtype(rows.a, dtype, out)
    if dtype.kind not in "fc":
        if out is not None:
            raise Unsupported("it averages in an integer dtype, into `out=`")
        value = _sum(rows, rows.a.astype(dtype), rows.keepdims) / count(rows, rows.keepdims)
    elif rows.mask is not None:
        value = _per(_sum(rows, _widened(rows.a, dtype), rows.keepdims), count(rows, rows.keepdims))
    else:
        return rows.result(rows.reduce("mean", rows.values(dtype)), out)
    return rows.result(o.node(value, dtype, rows.xp), out)


def variance(rows: Rows, dtype: Any, out: Any, ddof: Any, centre: Any, nan_without_freedom: bool = False) -> Any:
    """The node of a variance. With no degree of freedom left, it divides by zero unless told to give NaN."""
    operand = _working_dtype(rows.a, dtype, out)
    if operand.kind not in "fc" or (dtype is not None and "c" in (operand.kind, rows.a.dtype.kind)):
        raise Unsupported(f"it takes the variance of {rows.a.dtype} in {operand}")
    if not o.is_number(ddof) or np.iscomplexobj(ddof):
        raise Unsupported("`ddof` is not a real number")
    ddof, result = np.asarray(ddof).item(), np.finfo(operand).dtype
    if not rows.a.size:  # NumPy sums a new array of squares, and an empty one has no order to pass on
        rows.order = None
    if rows.mask is None and centre is None and np.can_cast(rows.a.dtype, operand):
        return rows.reduce("var", rows.values(operand), result, ddof=ddof)

    x = _widened(rows.a, np.result_type(rows.a.dtype, operand))
    if centre is None:
        centre = _per(_sum(rows, x, True), count(rows, True))
    elif broadcast_shapes(np.shape(centre), x.shape) != x.shape:
        raise Unsupported("`mean=` does not fit the array")
    elif dtype is None:
        result = np.finfo(common_dtype(operand.type(0), as_operand(centre, rows.xp))).dtype
    freedom = count(rows, rows.keepdims) - ddof
    value = _per(_sum(rows, squared_size(x - centre), rows.keepdims), np.maximum(freedom, 0))
    return o.node(np.where(freedom > 0, value, np.nan) if nan_without_freedom else value, result, rows.xp)


def variance_options(
    dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False, *, where: Any = True, **more: Any
) -> tuple[Any, ...]:
    """What follows `axis` in a call of `var` or its kin. `correction` is another name for `ddof`."""
    if more.keys() - {"mean", "correction"}:
        raise Unsupported
    if "correction" in more and ddof != 0:
        raise Unsupported("it has both `ddof` and `correction`")
    return dtype, out, more.get("correction", ddof), keepdims, where, more.get("mean")


def spread(rows: Rows, variance: Any, is_root: bool, out: Any) -> LazyArray:
    return rows.result(o.build().pointwise("sqrt", variance, order=rows.order) if is_root else variance, out)


def _var(is_root: bool, /, a: Any, axis: Any = None, *args: Any, **options: Any) -> LazyArray:
    dtype, out, ddof, keepdims, where, mean = variance_options(*args, **options)
    rows = Rows(a, axis, keepdims, where)
    return spread(rows, variance(rows, dtype, out, ddof, mean), is_root, out)


def _var_method(is_root: bool, /, *args: Any, **options: Any) -> LazyArray:
    if "correction" in options:
        raise Unsupported("only the function takes `correction`")
    return _var(is_root, *args, **options)


for _name in ("var", "std"):
    spelling(_name)(functools.partial(_var, _name == "std"))
    spelling(f".{_name}")(functools.partial(_var_method, _name == "std"))


@spelling("average")
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    xp = o.module(a, weights)
    a = o.array(a, xp)
    axis = None if axis is None else normalize_axis_tuple(axis, a.ndim)
    if weights is None:
        result: Any = mean(a, axis, keepdims=keepdims)
        total = o.array(result.dtype.type(a.size / result.size), xp)
    else:
        weights = _along(o.array(weights, xp), a, axis)
        dtype = np.result_type(a.dtype, weights.dtype, *([np.float64] if a.dtype.kind in "biu" else []))
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        o.check(total == 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    if returned and total.shape != result.shape:
        total = deliver(in_order(o.build().broadcast(total._as_node(), result.shape), None), xp)
    return (result, deliver(total._as_node(), xp)) if returned else result


def _along(weights: Any, a: LazyArray, axis: tuple[int, ...] | None) -> Any:
    """Weights for just the reduced axes, made to broadcast against `a`."""
    if weights.shape == a.shape:
        return weights
    if axis is None or weights.shape != tuple(a.shape[each] for each in axis):
        raise Unsupported("the weights do not fit the array")
    sorted_weights = weights.transpose(np.argsort(axis).tolist())
    return sorted_weights.reshape([n if each in axis else 1 for each, n in enumerate(a.shape)])


@spelling("special.logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = o.array(a)
    if a.dtype.char not in "fd" or not (a.ndim and a.size):
        raise Unsupported("it takes an array of float32 or float64 that is not empty")
    top = np.max(a, axis, keepdims=True)
    # The largest term is 1. Left out of the sum, it does not round away the others, on which a result near 0 depends.
    is_top = np.equal(a, top)
    rest = np.sum(np.where(is_top, 0, np.exp(a - top)), axis, keepdims=keepdims)
    ties = np.sum(is_top, axis, a.dtype, keepdims=keepdims) - 1
    top = top if keepdims else np.squeeze(top, axis)
    return np.log1p(np.where(np.isfinite(top), rest + ties, 0)) + top
