"""What all spellings share: from the user's arguments to nodes, and from nodes to lazy arrays.

A *probe* is a tiny stand-in for a lazy array, on which NumPy itself checks arguments and shows what it would return.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from workbench.frontend.guards import Guard
from workbench.frontend.lazy import SPELLINGS, LazyArray
from workbench.frontend.recording import Unsupported, current_recording
from workbench.frontend.trace import current_trace
from workbench.frontend.values import Host
from workbench.ir.basics import BOOL, DTYPES, Array, DType, Shape
from workbench.ir.graph import Builder, broadcast_shapes
from workbench.ir.layout import Layout
from workbench.ir.node import Node
from workbench.ir.sizes import capacity, is_symbolic, magnitude, proves
from workbench.runtime.arrays import kernels_can_take

PYTHON_NUMBERS = (bool, int, float, complex)
MAX_RANK = 16
UINT64 = np.dtype("uint64")


def build() -> Builder:
    return current_recording().build


def is_lazy(value: Any) -> bool:
    return type(value) is LazyArray


def is_number(value: Any) -> bool:
    return type(value) in PYTHON_NUMBERS or isinstance(value, np.number | np.bool_)


def lies_within(integer: LazyArray, least: int, most: int) -> bool:
    """Whether that is known before any kernel runs: from a loop's bounds, or by a guard."""
    source = integer._source
    if type(source) is Host and not source.is_random and least <= source.example <= most:
        guard = Guard(f"whether {source.path} is in range")
        current_trace().guards.miss_if(f"not {least} <= {source.variable} <= {most}", guard)
        return True
    return integer._bounds is not None and least <= integer._bounds[0] and integer._bounds[1] <= most


def is_out_of_range(value: Any, dtype: DType) -> bool:
    """Whether `value` is a Python integer outside the range of an integer dtype."""
    return type(value) is int and dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def checked_dtype(dtype: Any) -> DType:
    result: DType = np.dtype(dtype)
    if result not in DTYPES:
        raise Unsupported(f"kernels have no dtype {result}")
    return result


def own(value: Any) -> LazyArray:
    """An operand that the result shares memory with, or that is written to. It must be an array already."""
    if not is_lazy(value):
        raise Unsupported(f"an operand is a {type(value).__name__}")
    checked_dtype(value.dtype)
    array: LazyArray = value
    return array


def holds_lazies(value: Any, depth: int = MAX_RANK) -> bool:
    """Whether it is a nested list or tuple with a lazy array in it."""
    if type(value) not in (list, tuple) or not depth:
        return False
    return any(type(each) not in PYTHON_NUMBERS and (is_lazy(each) or holds_lazies(each, depth - 1)) for each in value)


def as_array(xp: Any, value: Any, dtype: DType | None = None) -> LazyArray:
    return SPELLINGS["asarray"].function(xp, value, dtype)


def array(value: Any, xp: Any = np) -> LazyArray:
    """An operand that is only read: an array, a number or a nested list of those."""
    if is_number(value):
        return new(build().constant(value, checked_dtype(np.asarray(value).dtype)), xp)
    if holds_lazies(value):
        return as_array(xp, value)
    if type(value) in (list, tuple, range) and xp is np:
        return held(np.array(value))
    return own(value)


def arrays(*operands: Any) -> list[LazyArray]:
    """Several such operands. Numbers and lists join the library of the arrays beside them."""
    xp = module(*operands)
    return [array(each, xp) for each in operands]


def held(value: Any) -> LazyArray:
    """A real array that a spelling made from constants. Every run of the region uses this one."""
    if not kernels_can_take(value):
        raise Unsupported(f"kernels cannot take this array of {value.dtype}")
    return LazyArray._of(value, None)


def module(*operands: Any) -> Any:
    """NumPy or CuPy, whichever the arrays among the operands belong to."""
    modules = {x._xp if is_lazy(x) else np if type(x) is np.ndarray else None for x in operands} - {None}
    if len(modules) > 1:
        raise Unsupported("it mixes NumPy and CuPy arrays")
    return modules.pop() if modules else np


def node(value: Any, dtype: DType | None = None, xp: Any = np) -> Node:
    """The node of an operand, cast to `dtype`. A Python number that does not fit raises OverflowError."""
    if dtype is not None and type(value) in PYTHON_NUMBERS:
        return build().constant(value, dtype)
    lazy = array(value, xp)
    if lazy._xp is not xp:
        raise Unsupported("it mixes NumPy and CuPy arrays")
    wide = current_recording().narrowed.get(lazy._as_node())
    if dtype is not None and wide is not None and wide.dtype == dtype:
        return wide
    return lazy._as_node() if dtype is None else build().cast(lazy._as_node(), dtype)


def new(made: Node, xp: Any, scalar: bool = False) -> LazyArray:
    """A new array. With `scalar`, a 0-d result is a NumPy scalar, as it is after a ufunc or a reduction."""
    if len(made.shape) > MAX_RANK:
        raise Unsupported(f"it has more than {MAX_RANK} axes")
    if made.kind == "view" or made.op in ("input", "constant"):  # a new array has memory of its own
        made = build().add("copy", [made], made.dtype, made.shape)
    lazy = LazyArray(made, Layout.dense(made.dtype, made.shape, made.order), xp)
    lazy._is_scalar = scalar and xp is np and not made.shape
    return lazy


def view(of: LazyArray, op: str, layout: Layout, writeable: bool = True, *operands: Node, **attrs: Any) -> LazyArray:
    if len(layout.shape) > MAX_RANK:
        raise Unsupported(f"it has more than {MAX_RANK} axes")
    parent = own(of)._as_node()
    if of._is_scalar:
        parent = build().add("copy", [parent], parent.dtype, ())
    made = build().add(op, [parent, *operands], checked_dtype(layout.dtype), layout.shape, **attrs)
    lazy = LazyArray(made, replace(layout, offset=0), of._xp)
    lazy._writeable = writeable and (of._can_be_written or of._is_scalar)
    return lazy


def write(op: str, target: Any, *operands: Node, **attrs: Any) -> None:
    """Record an in-place op."""
    if not own(target)._can_be_written:
        raise Unsupported("the array is read-only")
    destination = target._as_node()
    current_recording().note_write(destination)
    build().add(op, [destination, *operands], destination.dtype, destination.shape, **attrs)


def fitted(value: Node, shape: Shape) -> Node:
    """`value` broadcast to `shape`, which must not grow for it. A 0-d value fits anything."""
    if broadcast_shapes(value.shape, shape) != shape:
        raise Unsupported("the shapes do not match")
    return build().broadcast(value, shape) if value.shape else value


def check(failed: Any, error: type[Exception], message: str) -> None:
    """NumPy would raise `error` if any element of `failed` is true. Python then runs the region instead."""
    flag = node(failed, BOOL, failed._xp)
    if flag.shape or not current_trace().is_in_body:
        flag = build().reduce("any", flag, tuple(range(failed.ndim)), keepdims=False)
    if current_trace().is_in_body:
        return current_recording().require(flag, error, message)
    return current_recording().checks.append((flag, error, f"{message} ({build().origin})"))


def normal_order(order: Shape, shape: Shape) -> Shape | None:
    """The order itself, or None if it is as good as C order."""
    long = [axis for axis in order if shape[axis] not in (0, 1)]
    return None if long == sorted(long) or 0 in shape else order


def result_order(probe: Callable[..., Any], *operands: LazyArray, options: tuple[Any, ...] = ()) -> Shape | None:
    """The memory order that NumPy gives `probe(*operands, *options)`. CuPy always gives C order."""
    layouts = tuple(_at_capacity(each._layout) for each in operands)
    in_c_order = all(normal_order(x.order, x.shape) is None and x.size and all(x.strides) for x in layouts)
    return None if in_c_order or operands[0]._xp is not np else _probe_order(probe, layouts, options)


def _at_capacity(layout: Layout) -> Layout:
    """Without symbols. Its strides rank in the same way."""
    if not is_symbolic((layout.shape, layout.strides)):
        return layout
    return Layout(layout.dtype, tuple(map(capacity, layout.shape)), tuple(map(magnitude, layout.strides)))


@lru_cache(maxsize=1024)
def _probe_order(probe: Callable[..., Any], layouts: tuple[Layout, ...], options: tuple[Any, ...]) -> Shape | None:
    """Ask NumPy itself, with tiny arrays whose strides rank as the operands' do."""
    stand_ins = []
    for layout in layouts:
        sizes = sorted({abs(stride) for n, stride in zip(layout.shape, layout.strides, strict=True) if n > 1} - {0})
        strides = [2 ** sizes.index(abs(stride)) if abs(stride) in sizes else 0 for stride in layout.strides]
        stand_ins.append(as_strided(np.zeros(sum(strides) + 1, bool), [min(n, 2) for n in layout.shape], strides))
    return order_of(probe(*stand_ins, *options), np)


def order_for(order: str | None, like: LazyArray | None, ndim: int) -> Shape | None:
    """The memory order that an `order=` argument asks for."""
    order = (order or "K").upper()
    if order not in ("C", "F", "A", "K"):
        raise Unsupported(f"order={order!r}")
    fortran = tuple(range(ndim))[::-1]
    if like is None or like.ndim != ndim or order in "CF":
        return fortran if order == "F" and ndim > 1 else None
    if order == "A":
        return fortran if is_contiguous(like, fortran) and not is_contiguous(like) else None
    return normal_order(like._layout.order, like.shape)


def is_contiguous(x: LazyArray, order: Shape | None = None) -> bool:
    return Layout.dense(x.dtype, x.shape, order).steps_like(x._layout.strides)


def shape_only(shape: Any) -> Array:
    """An array of this shape that takes no memory."""
    return np.empty(shape, np.dtype([]))


def checked_shape(shape: Any) -> Shape:
    """What NumPy makes of a `shape` argument, which may have symbolic sizes."""
    lengths = tuple(shape) if type(shape) in (tuple, list) else (shape,)
    if not is_symbolic(lengths):
        return shape_only(shape).shape
    if not all(proves(0, n) for n in lengths):
        raise Unsupported("a length may be negative")
    return tuple(n if is_symbolic(n) else shape_only(n).size for n in lengths)


def miniature(a: LazyArray, dtype: Any = None) -> Array:
    """Zeros with at most two elements along each axis. The strides rank as `a`'s, and leave gaps if those do."""
    layout, dtype = _at_capacity(a._layout), np.dtype(dtype or a.dtype)
    shape = [min(n, 2) for n in layout.shape]
    sizes = sorted({abs(stride) for n, stride in zip(shape, layout.strides, strict=True) if n > 1} - {0})
    gap = 1 if is_contiguous(a, layout.order) else 2
    steps = [gap * 2 ** sum(size < abs(stride) for size in sizes) if stride else 0 for stride in layout.strides]
    return as_strided(np.zeros(sum(steps) + 1, dtype), shape, [step * dtype.itemsize for step in steps])


def order_of(probed: Any, xp: Any) -> Shape | None:
    """The memory order of what NumPy made from miniatures. CuPy makes C order."""
    probed = np.asarray(probed)
    order = Layout(probed.dtype, probed.shape, probed.strides).order
    return normal_order(order, probed.shape) if xp is np else None
