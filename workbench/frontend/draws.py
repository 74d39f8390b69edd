"""Random arrays: a node in a region, and computed by NumPy or CuPy outside one."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.frontend.evaluator import arrays
from workbench.frontend.evaluator.builtin_calls import follows
from workbench.frontend.evaluator.numbers import key_node
from workbench.frontend.evaluator.operations import known
from workbench.frontend.key import bits_of, misuse
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.recording import current_recording
from workbench.frontend.trace import current_trace
from workbench.ir.basics import DTYPES, FLOAT16, Array, DType, Shape
from workbench.ir.interpret_graph import quietly
from workbench.ir.node import Node
from workbench.ir.ops import POINTWISE
from workbench.ir.philox import draw
from workbench.runtime.arrays import is_array, module_of


def bits(key: Any, shape: Any = (), dtype: Any = np.uint32, *, like: Any = None) -> Array:
    """Unsigned integers, all equally likely. The result is a CuPy array if `like` is one."""
    return _random("random_bits", key, _shape(shape), _dtype(dtype, np.uint32), like)


def uniform(
    key: Any, shape: Any = (), dtype: Any = np.float32, minval: Any = 0, maxval: Any = 1, *, like: Any = None
) -> Array:
    """Floats from `minval` up to, but never, `maxval`. The result is a CuPy array if `like` or a bound is one."""
    shape, dtype = _shape(shape), _dtype(dtype, np.float32)
    low, high = _bound(minval, shape, dtype), _bound(maxval, shape, dtype)
    if o.is_number(low) and o.is_number(high):
        if not -np.inf < low < high < np.inf:
            raise misuse(f"As {dtype}, the bounds are {low} and {high}. Give finite ones, with minval below maxval.")
        if (low, high) == (0, 1):
            return _random("random_uniform", key, shape, dtype, like)
    return _random("random_uniform", key, shape, dtype, like, low, high)


def normal(key: Any, shape: Any = (), dtype: Any = np.float32, *, like: Any = None) -> Array:
    """Finite floats of mean 0 and variance 1. The result is a CuPy array if `like` is one."""
    return _random("random_normal", key, _shape(shape), _dtype(dtype, np.float32), like)


def _shape(shape: Any) -> Shape:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    except TypeError:
        lengths = (-1,)
    if min(lengths, default=0) < 0:
        found = "An array" if _is_array(shape) else repr(shape)
        raise misuse(f"{found} is not a shape. Give it a tuple of lengths, such as `x.shape`.")
    return lengths


def _dtype(dtype: Any, default: type) -> DType:
    allowed = sorted(each for each in DTYPES if each.kind == np.dtype(default).kind)
    try:
        return allowed[allowed.index(np.dtype(default if dtype is None else dtype))]
    except (TypeError, ValueError):
        raise misuse(f"It cannot draw {dtype!r}. Give it one of {', '.join(map(str, allowed))}.") from None


def _is_array(value: Any) -> bool:
    return type(value) is LazyArray or is_array(value)


def _bound(value: Any, shape: Shape, dtype: DType) -> Any:
    if o.is_number(value) and not np.iscomplexobj(value):
        with quietly():
            return dtype.type(value)
    if not _is_array(value) or value.dtype.kind not in "biuf":
        raise misuse("A bound of `uniform` is not real. Give it a real number, or an array of them.")
    if value.ndim > len(shape) or any(n not in (1, m) for n, m in zip(value.shape[::-1], shape[::-1], strict=False)):
        raise misuse(f"A bound has the shape {value.shape}. Give it one that broadcasts to {shape}.")
    return value


def _random(op: str, key: Any, shape: Shape, dtype: DType, like: Any, *bounds: Any) -> Array:
    if not (like is None or _is_array(like) or isinstance(like, np.generic)):
        raise misuse(f"`like` is a {type(like).__name__}. Give it a NumPy or a CuPy array.")
    given = [each for each in (like, *bounds) if _is_array(each)]
    modules = {each._xp if type(each) is LazyArray else module_of(each) for each in given}
    if len(modules) > 1:
        raise misuse("`like` and the bounds mix NumPy and CuPy arrays. Give it arrays of one kind.")
    xp = modules.pop() if modules else np
    if type(key) is Node:
        return _recorded(xp, op, shape, dtype, key, *bounds)
    return _computed(xp, op, shape, dtype, bits_of(key), *bounds)


def _followed(function: Callable[..., Array], /, key: Any, shape: Any = (), *args: Any, **kwargs: Any) -> Any:
    """The same function, given the node of the key's bits in place of the key."""
    draw = functools.partial(function, key_node(key), known(shape))
    return arrays.record(f"wb.random.{function.__name__}", draw, args, kwargs)


for _function in (bits, uniform, normal):
    follows(_function)(functools.partial(_followed, _function))


def _computed(xp: Any, op: str, shape: Shape, dtype: DType, key: Any, *bounds: Any) -> Array:
    def apply(op: str, *operands: Array) -> Array:
        on_host = all(isinstance(each, np.generic) for each in operands)
        return POINTWISE[op].evaluate(np if on_host else xp, dtype, *operands)

    values = draw(xp, op, int(key), shape, dtype)
    if not bounds:
        return values
    with quietly():
        between = _between(apply, values, dtype.type(1), *(each.astype(dtype) for each in bounds))
    return xp.asarray(between, order="C")


def _recorded(xp: Any, op: str, shape: Shape, dtype: DType, key: Any, *bounds: Any) -> LazyArray:
    build, first = o.build(), current_trace().node_count
    values = build.add(op, [key], dtype, shape)
    if bounds:
        ends = (build.constant(each, dtype) if o.is_number(each) else o.node(each, dtype, xp) for each in bounds)
        values = _between(build.pointwise, values, build.constant(1, dtype), *ends)
    current_recording().note_operation(op, first)
    return o.new(values, xp)


def _between(apply: Callable[..., Any], u: Any, one: Any, low: Any, high: Any) -> Any:
    """Unlike `low + u * (high - low)`, it cannot overflow. Rounding must not take it out of [low, high)."""
    mixed = apply("add", apply("multiply", apply("subtract", one, u), low), apply("multiply", u, high))
    last = apply("half_nextafter" if u.dtype == FLOAT16 else "nextafter", high, low)
    return apply("maximum", apply("minimum", mixed, last), low)
