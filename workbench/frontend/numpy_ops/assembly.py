"""New arrays whose elements are those of others: copied, rolled, repeated, masked or paired."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.creation import eye, tri
from workbench.frontend.numpy_ops.joining import concatenate
from workbench.frontend.numpy_ops.nodes import copied, cycled, gathered, repeated, resized
from workbench.frontend.numpy_ops.views import broadcast_arrays, broadcast_to, diagonal, ravel, reshape, viewable
from workbench.frontend.recording import Unsupported


@spelling("copy")
def copy(a: Any, order: str = "K", subok: bool = False) -> LazyArray:
    a = o.array(a)
    return copied(a._as_node(), a._xp, o.order_for(order, a, a.ndim))


@spelling(".copy")
def copy_method(a: Any, order: str | None = "C") -> LazyArray:
    return o.own(a) if a._is_scalar else copy(a, "C" if order is None else order)


@spelling("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> LazyArray:
    a = o.array(a)
    if axis is None and a.ndim > 1 and a.size and not np.ndim(shift):
        # As two pieces, the address of an element is linear in its index, and has no division.
        flat, seam = ravel(a), -operator.index(shift) % a.size
        return reshape(concatenate([flat[seam:], flat[:seam]]), a.shape)
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape)
    shifts, axes = np.broadcast_arrays(np.array(shift, ndmin=1), normalize_axis_tuple(axis, a.ndim, None, True))
    totals = [0] * a.ndim
    for each, distance in zip(axes.tolist(), shifts.tolist(), strict=True):
        totals[each] += operator.index(distance)
    x = a._as_node()
    for each, (n, distance) in enumerate(zip(a.shape, totals, strict=True)):
        x = cycled(x, each, -distance, n) if n and distance % n else x
    return copied(x, a._xp, o.order_for("K", a, a.ndim))


def _shift_spectrum(sign: int, x: Any, axes: Any) -> LazyArray:
    x = o.array(x)
    axes = range(x.ndim) if axes is None else [axes] if isinstance(axes, int) else axes
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], tuple(axes))


spelling("fft.fftshift")(lambda x, axes=None: _shift_spectrum(1, x, axes))
spelling("fft.ifftshift")(lambda x, axes=None: _shift_spectrum(-1, x, axes))


def _count(value: Any) -> int:
    if (count := operator.index(value)) < 0:
        raise Unsupported("a count is negative")
    return count


@spelling("tile")
def tile(A: Any, reps: Any) -> LazyArray:
    a, counts = o.array(A), [_count(n) for n in (reps if isinstance(reps, list | tuple) else [reps])]
    a = reshape(a, (1,) * (len(counts) - a.ndim) + a.shape)
    if set(counts) <= {1}:
        return copy(a)
    x = a._as_node()
    for axis, count in enumerate(counts, a.ndim - len(counts)):
        x = repeated(x, axis, count)
    return copied(x, a._xp)


@spelling("repeat", ".repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> LazyArray:
    a = o.array(a)
    if o.is_lazy(repeats):
        raise Unsupported("the shape of its result depends on data")
    if type(axis) is bool:
        raise Unsupported("the axis is not an integer")
    a, axis = (ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if not isinstance(repeats, list | tuple):
        return copied(repeated(a._as_node(), axis, _count(repeats), each=True), a._xp)
    positions = np.repeat(np.arange(a.shape[axis]), repeats)
    return copied(gathered(a._as_node(), axis, o.held(positions)._as_node()), a._xp)


def _triangle(m: Any, k: int, lower: bool) -> Any:
    m = o.array(m)
    below = tri(m._xp, m.shape[-2:][0], m.shape[-1], operator.index(k) - (not lower), bool)
    zero = m.dtype.type(0)
    return np.where(below, m, zero) if lower else np.where(below, zero, m)


spelling("tril")(lambda m, k=0: _triangle(m, k, lower=True))
spelling("triu")(lambda m, k=0: _triangle(m, k, lower=False))


@spelling("diag")
def diag(v: Any, k: int = 0) -> Any:
    if (v := viewable(v)).ndim == 2:
        return diagonal(v, k)
    (n,), k = v.shape, operator.index(k)
    by_column = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(eye(v._xp, n + abs(k), None, k, bool), by_column, v.dtype.type(0))


@spelling("diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = ..., append: Any = ...) -> Any:
    if _count(n) == 0:
        return o.own(a)
    xp = o.module(a, prepend, append)
    a = o.array(a, xp)
    axis = normalize_axis_index(axis, a.ndim)

    def end(value: Any) -> list[LazyArray]:
        parts = [] if value is ... else [o.array(value, xp)]
        return [part if part.ndim else broadcast_to(part, resized(a.shape, axis, 1)) for part in parts]

    if prepend is not ... or append is not ...:
        a = concatenate([*end(prepend), a, *end(append)], axis)
    before, difference = (slice(None),) * axis, np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = difference(a[*before, 1:], a[*before, :-1])
    return a


def _spread(vectors: list[LazyArray], axes: list[int]) -> list[LazyArray]:
    """Each vector along an axis of its own."""
    return [reshape(x, resized((1,) * len(axes), axis, x.size)) for x, axis in zip(vectors, axes, strict=True)]


@spelling("meshgrid")
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[LazyArray, ...]:
    if indexing not in ("xy", "ij") or (sparse and not copy):
        raise Unsupported
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = _spread([o.array(x) if copy else viewable(x) for x in xi], axes)
    spread = tuple(grids) if sparse else broadcast_arrays(*grids)
    return tuple(map(copy_method, spread)) if copy else spread


@spelling("ix_")
def open_mesh(*args: Any) -> tuple[LazyArray, ...]:
    vectors = list(map(viewable, args))
    if any(x.ndim != 1 or x.dtype.kind not in "iu" for x in vectors):
        raise Unsupported("it takes vectors of integers")
    return tuple(_spread(vectors, list(range(len(vectors)))))


@spelling("outer")
def outer(a: Any, b: Any, out: Any = None) -> Any:
    factors: Any = _spread([ravel(x) for x in o.arrays(a, b)], [0, 1])
    return np.multiply(factors[0], factors[1], out=out)
