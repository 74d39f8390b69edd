"""Functions that make arrays. Each is a formula of the index, so its array is never stored unless it is kept."""

import functools
import math
import operator
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import copied, counting
from workbench.frontend.numpy_ops.pointwise import pointwise_order
from workbench.frontend.numpy_ops.views import moveaxis
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL, FLOAT16, FLOAT32, INT64, Shape
from workbench.ir.node import Node
from workbench.ir.sizes import capacity, is_symbolic


def _filled(xp: Any, shape: Shape, value: Any, dtype: Any, order: Shape | None) -> LazyArray:
    dtype = o.checked_dtype(dtype)
    if o.is_number(value):
        element = o.build().constant(np.full((), value, dtype), dtype)
    else:
        element = o.fitted(o.node(value, dtype, xp), shape)
    return copied(o.build().broadcast(element, shape), xp, order)


def _c_or_fortran(order: str, ndim: int) -> Shape | None:
    if order not in ("C", "F"):
        raise Unsupported(f"order={order!r}")
    return o.order_for(order, None, ndim)


@spelling("full", makes_arrays=True)
def full(xp: Any, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> LazyArray:
    if dtype is None:
        dtype = np.asarray(fill_value).dtype if o.is_number(fill_value) else o.array(fill_value, xp).dtype
    shape = o.checked_shape(shape)
    return _filled(xp, shape, fill_value, dtype, _c_or_fortran(order, len(shape)))


@spelling("full_like")
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: Any = True, shape: Any = None
) -> LazyArray:
    a = o.array(a)
    axes = o.order_for(order, a, a.ndim)
    if shape is not None:
        shape = o.shape_only(shape).shape
        probed = np.empty_like(o.miniature(a), order=order, shape=(2,) * len(shape))  # type: ignore[call-overload]
        axes = o.normal_order(tuple(np.argsort(probed.strides)[::-1].tolist()), shape)
    return _filled(a._xp, a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype, axes)


def _constant(value: int, /, xp: Any, shape: Any, dtype: Any = None, order: str = "C") -> LazyArray:
    return full(xp, shape, value, np.dtype(dtype), order)


def _constant_like(value: int, /, a: Any, *args: Any, **kwargs: Any) -> LazyArray:
    return full_like(a, value, *args, **kwargs)


for _name, _value in ("zeros", 0), ("ones", 1), ("empty", 0):
    spelling(_name, makes_arrays=True)(functools.partial(_constant, _value))
    spelling(f"{_name}_like")(functools.partial(_constant_like, _value))


def _with(op: str, x: Node, number: Any) -> Node:
    return o.build().pointwise(op, x, o.build().constant(number, x.dtype))


def _is_at(position: Node, index: int) -> Node:
    return o.build().pointwise("equal", position, o.build().constant(index, INT64), dtype=BOOL)


def _range(start: Any = 0, stop: Any = None, step: Any = 1) -> tuple[Any, Any, Any]:
    return start, stop, step


@spelling("arange", makes_arrays=True)
def arange(xp: Any, *args: Any, dtype: Any = None, **named: Any) -> LazyArray:
    """NumPy converts the first two elements to the dtype, and steps on by their difference."""
    if len(args) == 4 and dtype is None:
        *args, dtype = args  # type: ignore[assignment]
    args = (0, *args) if len(args) == 1 and "stop" not in named else args
    start, stop, step = _range(*args, **named)
    if is_symbolic((start, stop)) and step == 1 and (dtype is None or np.dtype(dtype).char in "ld"):
        position = counting(*o.checked_shape(stop - start))
        return o.new(
            o.build().cast(_with("add", position, start) if start != 0 else position, np.dtype(dtype or int)), xp
        )
    if not all(o.is_number(each) and np.asarray(each).dtype.kind in "iuf" for each in (start, stop, step)):
        raise Unsupported("its length depends on data")
    if dtype is None:
        dtype = np.result_type(INT64, *(np.asarray(each).dtype for each in (start, stop, step)))
    dtype, build = o.checked_dtype(dtype), o.build()
    with np.errstate(all="raise"):
        length = math.ceil(float((stop - start) / step))
        if length < 1 or dtype.kind not in "iuf":
            raise Unsupported
        ends = np.empty(2, dtype)
        ends[0], ends[1] = start, start + step
        first, second = ends = ends.astype(INT64 if dtype.kind != "f" else FLOAT32 if dtype == FLOAT16 else dtype)
        stride = np.diff(ends)[0]

    position = counting(length)
    value = build.cast(position, ends.dtype)
    if stride != 1:
        value = _with("multiply", value, stride)
    if first != 0:
        value = _with("add", value, first)
    for index, exact in enumerate((first, second)):
        computed = stride * index + first if first != 0 else stride * index
        if computed.tobytes() != exact.tobytes():
            value = build.pointwise("where", _is_at(position, index), build.constant(exact, ends.dtype), value)
    return o.new(build.cast(value, dtype), xp)


@spelling("linspace", makes_arrays=True)
def linspace(
    xp: Any,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    intervals, build = operator.index(num) - bool(endpoint), o.build()
    ends: list[Any] = [end if o.is_number(end) else o.array(end, xp) for end in (start, stop)]
    typed = [end.dtype.type() if o.is_lazy(end) else end for end in ends]
    inexact = o.checked_dtype(np.linspace(typed[0], typed[1], 0).dtype)
    dtype = inexact if dtype is None else o.checked_dtype(dtype)
    if intervals < 1 or (inexact.kind == "c" and dtype.kind != "c"):
        raise Unsupported("it has no step, or discards an imaginary part")
    with np.errstate(all="ignore"):
        span: Any = np.subtract(ends[1], ends[0], dtype=inexact)
        step = span / intervals
    first, last, whole, stride = (o.node(each, inexact, xp) for each in (*ends, span, step))

    position = counting(num, len(whole.shape))
    count = build.cast(position, inexact)
    value = build.pointwise("multiply", count, stride)
    if o.is_lazy(step) or step == 0:  # a step too small for the dtype must not make all elements equal
        by_fraction = build.pointwise("multiply", _with("divide", count, intervals), whole)
        value = build.pointwise("where", o.node(np.any(step == 0), BOOL, xp), by_fraction, value)
    value = build.pointwise("add", value, first)
    if endpoint:
        value = build.pointwise("where", _is_at(position, intervals), last, value)
    value = build.cast(build.pointwise("floor", value) if dtype.kind in "iu" else value, dtype)

    inner = pointwise_order(step)
    samples = copied(value, xp, inner and (0, *(each + 1 for each in inner)))
    samples = samples if axis == 0 else moveaxis(samples, 0, axis)
    return (samples, step) if retstep else samples


def _banded(op: str, xp: Any, rows: int, columns: int | None, k: int, dtype: Any, order: str) -> LazyArray:
    """Compares each element's column with its row plus `k`."""
    rows, columns = o.checked_shape((rows, rows if columns is None else columns))
    offset = max(-capacity(rows), min(operator.index(k), capacity(columns)))
    row = _with("add", counting(rows, 1), offset) if offset else counting(rows, 1)
    band = o.build().pointwise(op, counting(columns), row, dtype=BOOL)
    return copied(o.build().cast(band, o.checked_dtype(dtype)), xp, _c_or_fortran(order, 2))


@spelling("eye", makes_arrays=True)
def eye(xp: Any, N: int, M: int | None = None, k: int = 0, dtype: Any = float, order: str = "C") -> LazyArray:
    return _banded("equal", xp, N, M, k, dtype, order)


@spelling("tri", makes_arrays=True)
def tri(xp: Any, N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> LazyArray:
    return _banded("less_equal", xp, N, M, k, dtype, "C")


spelling("identity", makes_arrays=True)(lambda xp, n, dtype=None: eye(xp, n, dtype=dtype))
