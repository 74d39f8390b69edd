"""`matmul`, `dot`, `einsum` and their kin. Each but `cross` labels its operands' axes for an `einsum` node."""

import operator
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import copied, joined
from workbench.frontend.numpy_ops.views import diagonal, diagonal_of, moveaxis, ravel, transpose
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL
from workbench.ir.graph import broadcast_shapes
from workbench.ir.node import Node
from workbench.ir.sizes import is_symbolic, require_same

Labels: TypeAlias = Sequence[Hashable]

_LETTERS = "ijklmnopqrstuvwxyzabcdefgh" + string.ascii_uppercase


def _einsum(factors: Sequence[Node], labels: Sequence[Labels], result: Labels) -> Node:
    lengths: dict[Hashable, int] = {}
    for factor, own in zip(factors, labels, strict=True):
        for label, n in zip(own, factor.shape, strict=True):
            lengths[label] = broadcast_shapes((lengths.get(label, 1),), (n,))[0]
    letters = dict(zip(lengths, _LETTERS[: len(lengths)], strict=True))
    *operands, kept = ("".join(letters[label] for label in each) for each in (*labels, result))
    shape = tuple(lengths[label] for label in result)
    return o.build().add("einsum", factors, factors[0].dtype, shape, subscripts=f"{','.join(operands)}->{kept}")


def _product(
    probed: Any, arrays: Sequence[LazyArray], labels: Sequence[Labels], result: Labels, out: Any = None
) -> LazyArray:
    """`probed` is what NumPy gave for miniatures of the arrays."""
    xp, dtype = o.module(*arrays, out), o.checked_dtype(probed.dtype)
    value = _einsum([o.node(a, dtype, xp) for a in arrays], labels, result)
    if out is None:
        order, is_scalar = o.order_of(probed, xp), isinstance(probed, np.generic)
        return copied(value, xp, order, is_scalar) if order else o.new(value, xp, is_scalar)
    if o.own(out).shape != value.shape or not np.can_cast(dtype, out.dtype, "same_kind"):
        raise Unsupported("`out=` does not suit the result")
    o.write("copy_", out, value)
    return o.own(out)


def _require_aligned(a: LazyArray, a_axes: Sequence[int], b: LazyArray, b_axes: Sequence[int]) -> None:
    lengths = tuple(a.shape[axis] for axis in a_axes), tuple(b.shape[axis] for axis in b_axes)
    for pair in zip(*lengths, strict=True) if is_symbolic(lengths) else ():
        require_same(*pair)
    if lengths[0] != lengths[1]:
        raise Unsupported("the summed axes differ in length")


def _batch(count: int) -> list[Hashable]:
    """Labels that line up from the right, as broadcasting does."""
    return list(range(-count, 0))


def _only(out: Any) -> Any:
    (out,) = out if isinstance(out, tuple) else (out,)
    return out


@spelling("matmul")
def matmul(a: Any, b: Any, /, out: Any = None, *, dtype: Any = None, order: Any = "K") -> LazyArray:
    a, b = o.arrays(a, b)
    probed = np.matmul(o.miniature(a), o.miniature(b), dtype=dtype, order=order)
    _require_aligned(a, [-1], b, [-2 if b.ndim > 1 else 0])
    rows, columns = ["row"][: a.ndim - 1], ["column"][: b.ndim - 1]
    labels = [*_batch(a.ndim - 2), *rows, "sum"], [*_batch(b.ndim - 2), "sum", *columns]
    return _product(probed, [a, b], labels, [*_batch(max(a.ndim, b.ndim) - 2), *rows, *columns], _only(out))


spelling("linalg.matmul")(lambda a, b, /: matmul(a, b))


@spelling("vecdot", "linalg.vecdot")
def vecdot(a: Any, b: Any, /, *, axis: int = -1) -> LazyArray:
    a, b = o.arrays(a, b)
    probed = np.vecdot(o.miniature(a), o.miniature(b), axis=axis)  # type: ignore[call-overload]
    _require_aligned(a, [axis], b, [axis])
    arrays = [moveaxis(x, axis, -1) for x in (_conjugated(a), b)]
    return _product(probed, arrays, [[*_batch(x.ndim - 1), "sum"] for x in arrays], _batch(max(a.ndim, b.ndim) - 1))


def _conjugated(a: LazyArray) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a


def _over_axes(probed: Any, a: LazyArray, a_axes: Any, b: LazyArray, b_axes: Any, out: Any = None) -> LazyArray:
    a_axes, b_axes = normalize_axis_tuple(a_axes, a.ndim), normalize_axis_tuple(b_axes, b.ndim)
    _require_aligned(a, a_axes, b, b_axes)
    b_labels = [a_axes[b_axes.index(axis)] if axis in b_axes else a.ndim + axis for axis in range(b.ndim)]
    result = [label for label in [*range(a.ndim), *b_labels] if label not in a_axes]
    return _product(probed, [a, b], [range(a.ndim), b_labels], result, out)


def _scaled(probed: Any, a: LazyArray, b: LazyArray) -> LazyArray:
    """With a 0-d operand, `dot` and `inner` only multiply."""
    xp, dtype = o.module(a, b), o.checked_dtype(probed.dtype)
    build, (number, array) = o.build(), sorted((o.node(x, dtype, xp) for x in (a, b)), key=lambda x: len(x.shape))
    product = build.pointwise("multiply", number, array)
    if xp is np and dtype.char in "fdFD" and len(array.shape) <= 2 and array.size > 1:
        zero = build.constant(0, dtype)  # BLAS adds the product to zeros, and skips a factor of zero altogether
        is_zero = build.pointwise("equal", number, zero, dtype=BOOL)
        product = build.pointwise("where", is_zero, zero, build.pointwise("add", product, zero))
    return copied(product, xp, o.order_of(probed, xp), scalar=True)


@spelling("dot", ".dot")
def dot(a: Any, b: Any, out: Any = None) -> LazyArray:
    a, b = o.arrays(a, b)
    probed = np.dot(o.miniature(a), o.miniature(b))
    if out is not None and (o.own(out).dtype != probed.dtype or not o.is_contiguous(out) or not out.ndim):
        raise Unsupported("`out=` does not suit the result")
    if out is None and not (a.ndim and b.ndim):
        return _scaled(probed, a, b)
    return _over_axes(probed, a, -1, b, -2 if b.ndim > 1 else 0, out)


@spelling("inner")
def inner(a: Any, b: Any, /) -> LazyArray:
    a, b = o.arrays(a, b)
    probed = np.inner(o.miniature(a), o.miniature(b))
    return _over_axes(probed, a, -1, b, -1) if a.ndim and b.ndim else _scaled(probed, a, b)


@spelling("vdot")
def vdot(a: Any, b: Any, /) -> LazyArray:
    a, b = map(ravel, o.arrays(a, b))
    return dot(_conjugated(a), b)


@spelling("tensordot", "linalg.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> LazyArray:
    a, b = o.arrays(a, b)
    probed = np.tensordot(o.miniature(a), o.miniature(b), axes)
    a_axes, b_axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    return _over_axes(probed, a, a_axes, b, b_axes)


@spelling("trace", ".trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(o.array(a), offset, axis1, axis2).sum(-1, dtype)


@spelling("einsum")
def einsum(*args: Any, out: Any = None, optimize: Any = False, **options: Any) -> Any:
    if isinstance(args[0], str):
        given, arrow, wanted = args[0].replace(" ", "").replace("...", ".").partition("->")
        terms: list[list[Any]] = [[... if c == "." else c for c in term] for term in [*given.split(","), wanted]]
        arrays = o.arrays(*args[1:])
        small = [args[0], *map(o.miniature, arrays)]
    else:
        arrow, arrays = "->" if len(args) % 2 else "", o.arrays(*args[:-1:2])
        sublists: list[Any] = [*args[1::2], args[-1] if arrow else []]
        terms = [[c if c is ... else _letter(c) for c in term] for term in sublists]
        small = [o.miniature(arrays[i // 2]) if i % 2 == 0 and i + 1 < len(args) else arg for i, arg in enumerate(args)]
    probed = np.einsum(*small, optimize=optimize, **options)

    labels = [_expanded(term, a.ndim) for term, a in zip(terms[:-1], arrays, strict=True)]
    if not arrow:
        counts = Counter(c for term in terms for c in term if c is not ...)
        terms[-1] = [..., *sorted(c for c in counts if counts[c] == 1)]
    result = _expanded(terms[-1], probed.ndim)
    is_view = len(arrays) == 1 and set(result) == set(labels[0]) and out is None
    if is_view and (options or not any(arrays[0] is arg for arg in args)):
        raise Unsupported("it gives a view, but not of a traced array as it is")
    for i, each in enumerate(labels):
        arrays[i] = _without_repeats(arrays[i], each)
    if is_view:
        view = transpose(arrays[0], [labels[0].index(label) for label in result])
        return view if view.ndim else view[()]
    if out is not None and o.own(out).dtype != probed.dtype:
        raise Unsupported("`out=` has another dtype")
    return _product(probed, arrays, labels, result, out)


def _letter(subscript: Any) -> str:
    """An integer subscript as a label that sorts in the same way."""
    return chr(ord("A") + operator.index(subscript))


def _expanded(term: list[Any], ndim: int) -> list[Hashable]:
    return [label for c in term for label in (_batch(ndim - len(term) + 1) if c is ... else [c])]


def _without_repeats(a: LazyArray, labels: list[Hashable]) -> LazyArray:
    """A label that comes twice takes the diagonal. `labels` is updated to match."""
    while repeated := [label for label, count in Counter(labels).items() if count > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        _require_aligned(a, [first], a, [second])
        a = diagonal_of(a, 0, first, second, unlocked=True)
        del labels[second]
        labels.append(labels.pop(first))
    return a


@spelling("cross")
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> LazyArray:
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    pair = [moveaxis(x, along, -1) for x, along in zip(o.arrays(a, b), axes, strict=False)]
    if any(x.shape[-1] != 3 for x in pair):
        raise Unsupported("its vectors do not have three elements")
    dtype = np.promote_types(*(x.dtype for x in pair))
    u, v = ([x[..., k : k + 1].astype(dtype) for k in range(3)] for x in pair)
    parts = [(u[i] * v[j] - u[j] * v[i])._as_node() for i, j in ((1, 2), (2, 0), (0, 1))]
    return moveaxis(o.new(joined(parts, len(parts[0].shape) - 1), pair[0]._xp), -1, axes[2])


spelling("linalg.cross")(lambda x1, x2, /, *, axis=-1: cross(x1, x2, axis=axis))
