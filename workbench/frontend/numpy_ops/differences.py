"""`gradient`: finite differences that are central inside an array, and one-sided at its ends."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import joined
from workbench.frontend.numpy_ops.pointwise import as_operand, astype
from workbench.frontend.recording import Unsupported
from workbench.ir.sizes import is_symbolic

_FIRST, _INSIDE, _LAST = range(3)


@spelling("gradient")
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    xp = o.module(f, *spacings)
    f, steps = o.array(f, xp), [as_operand(each, xp) for each in spacings] or [1.0]
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if len(steps) == 1 and not np.ndim(steps[0]):
        steps *= len(axes)
    if edge_order not in (1, 2) or any(f.shape[each] <= edge_order for each in axes):
        raise Unsupported("an axis is too short for `edge_order`")
    f = _inexact(f)
    results = [_derivative(f, each, step, edge_order) for each, step in zip(axes, steps, strict=True)]
    if len(results) == 1:
        return results[0]
    return tuple(results) if xp is np else results


def _inexact(x: LazyArray) -> LazyArray:
    if x.dtype.kind == "b":
        raise Unsupported("booleans have no differences")
    return x if x.dtype.kind in "fc" else astype(x, np.float64)


def _derivative(f: LazyArray, axis: int, spacing: Any, edge_order: int) -> LazyArray:
    """`spacing` is one step, or the coordinate of each point."""
    is_even: Any = None
    if np.ndim(spacing):
        if spacing.shape != (f.shape[axis],):
            raise Unsupported("the coordinates do not suit their axis")
        gaps: Any = np.diff(_inexact(spacing))
        spacing, is_even = gaps[0], np.all(gaps == gaps[0])  # NumPy then takes the formulas for one step
        gaps = gaps.reshape(-1, *[1] * (f.ndim - axis - 1))

    parts = []
    for place in (_FIRST, _INSIDE, _LAST) if is_symbolic(f.shape[axis]) or f.shape[axis] > 2 else (_FIRST, _LAST):
        points = 3 if place == _INSIDE else edge_order + 1
        count = f.shape[axis] - 2 if place == _INSIDE else 1
        start = f.shape[axis] - points if place == _LAST else 0
        spans = [slice(start + k, start + k + count) for k in range(points)]
        values = [f[*[slice(None)] * axis, span] for span in spans]
        part = _for_one_step(place, values, spacing)
        if is_even is not None:
            part = np.where(is_even, part, _for_gaps(place, values, *(gaps[span] for span in spans[:-1])))
        parts.append(o.node(part, f.dtype, f._xp))
    return o.new(joined(parts, axis, o.order_for("K", f, f.ndim)), f._xp)


def _for_one_step(place: int, values: list[Any], step: Any) -> Any:
    if len(values) == 2:
        return (values[1] - values[0]) / step
    if place == _INSIDE:
        return (values[2] - values[0]) / (2.0 * step)
    return _weighted([weight / step for weight in ((-1.5, 2.0, -0.5) if place == _FIRST else (0.5, -2.0, 1.5))], values)


def _for_gaps(place: int, values: list[Any], left: Any, right: Any = None) -> Any:
    """The slope of the line through two points, or of the parabola through three."""
    if right is None:
        return (values[1] - values[0]) / left
    both = left + right
    numerators = {
        _FIRST: (-(2.0 * left + right), both, -left),
        _INSIDE: (-right, right - left, left),
        _LAST: (right, -both, 2.0 * right + left),
    }[place]
    denominators = left * both, left * right, right * both
    return _weighted([above / below for above, below in zip(numerators, denominators, strict=True)], values)


def _weighted(weights: list[Any], values: list[Any]) -> Any:
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2]
