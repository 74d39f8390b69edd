"""Views of an array's bytes as another dtype: `view(dtype)`, `real` and `imag`.

The Graph changes an element's size only by halves, so a larger change is a chain of such steps.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.views import broadcast_to, reshape, viewable
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL, DType
from workbench.ir.layout import Layout


def _split_lanes(a: LazyArray, dtype: DType) -> LazyArray:
    return o.view(a, "split_lanes", Layout(dtype, (*a.shape, 2), (*a._layout.strides, dtype.itemsize)))


def _join_lanes(a: LazyArray, dtype: DType) -> LazyArray:
    pairs = reshape(a, (*a.shape[:-1], a.shape[-1] // 2, 2), copy=False)
    return o.view(pairs, "join_lanes", Layout(dtype, pairs.shape[:-1], (*a._layout.strides[:-1], dtype.itemsize)))


@spelling(".view")
def view(a: Any, dtype: Any = ...) -> LazyArray:
    source = o.own(a)
    dtype = a.dtype if dtype is ... else o.checked_dtype(dtype)
    if dtype == BOOL != a.dtype:
        raise Unsupported("a kernel's bool holds only 0 or 1")
    if dtype.itemsize != a.itemsize:
        if not a.ndim or (a.size and a.shape[-1] > 1 and a._layout.strides[-1] != a.itemsize):
            raise Unsupported("the last axis is not a run of bytes")
        if a.shape[-1] * a.itemsize % dtype.itemsize:
            raise Unsupported("the last axis does not hold whole elements")
    while a.itemsize != dtype.itemsize:
        size = a.itemsize * 2 if a.itemsize < dtype.itemsize else a.itemsize // 2
        step = dtype if size == dtype.itemsize else np.dtype(f"u{size}")
        if size > a.itemsize:
            a = _join_lanes(a, step)
        else:
            a = reshape(_split_lanes(a, step), (*a.shape[:-1], 2 * a.shape[-1]))
    if a is source:
        a = o.view(a, "reinterpret", replace(a._layout, dtype=dtype))
    a._writeable &= source.dtype != BOOL or dtype == BOOL  # a write could leave other bytes than 0 and 1
    return a[()] if source._is_scalar else a


def _part(z: LazyArray, lane: int) -> Any:
    part = _split_lanes(z, np.finfo(z.dtype).dtype)[..., lane]
    return part[()] if z._is_scalar else part


@spelling("real", ".real")
def real(val: Any) -> Any:
    val = viewable(val)
    return _part(val, 0) if val.dtype.kind == "c" else val


@spelling("imag", ".imag")
def imag(val: Any) -> Any:
    if (val := viewable(val)).dtype.kind == "c":
        return _part(val, 1)
    zeros: Any = np.zeros_like(val, order="A")
    return zeros[()] if val._is_scalar else broadcast_to(zeros, val.shape) if val._xp is np else zeros


def _set_part(lane: int, z: Any, value: Any) -> None:
    if o.own(z)._is_scalar or (lane and z.dtype.kind != "c"):
        raise Unsupported("it has no such part to set")
    (imag if lane else real)(z)[...] = o.array(value, z._xp)


spelling(".real=")(lambda z, value: _set_part(0, z, value))
spelling(".imag=")(lambda z, value: _set_part(1, z, value))
