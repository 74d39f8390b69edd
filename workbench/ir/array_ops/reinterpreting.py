"""Views of the same bits as another dtype."""

from typing import Any

import numpy as np

from workbench.ir.basics import Array, DType
from workbench.ir.expr import Expr, call, cast, const
from workbench.ir.indices import Below, number
from workbench.ir.node import Index, Node, Reader, define


def _unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def _bitcast(value: Expr, dtype: DType) -> Expr:
    return value if value.dtype == dtype else call("bitcast", value, dtype=dtype)


def _reinterpreted(node: Node, index: Index, read: Reader) -> Expr:
    return _bitcast(read(node.args[0], index), node.dtype)


def _halves(value: Expr, dtype: DType) -> list[Expr]:
    if value.dtype.kind == "c":
        return [_bitcast(call(part, value, dtype=np.finfo(value.dtype).dtype), dtype) for part in ("real", "imag")]
    bits = _bitcast(value, _unsigned(value.dtype.itemsize))
    high = call("right_shift", bits, const(8 * dtype.itemsize, bits.dtype))
    return [_bitcast(cast(half, _unsigned(dtype.itemsize)), dtype) for half in (bits, high)]


def _split(node: Node, index: Index, read: Reader) -> Expr:
    """The halves of each element lie on a last axis."""
    return call("where", Below(index[-1], 1), *_halves(read(node.args[0], index[:-1]), node.dtype))


def _join_lanes(xp: Any, node: Node, x: Array) -> Array:
    return (x if x.strides[-1] == x.itemsize else xp.ascontiguousarray(x)).view(node.dtype)[..., 0]


def _joined(node: Node, index: Index, read: Reader) -> Expr:
    (low, high), dtype = (read(node.args[0], (*index, number(lane))) for lane in (0, 1)), node.dtype
    if dtype.kind == "c":
        return call("complex", *(_bitcast(half, np.finfo(dtype).dtype) for half in (low, high)), dtype=dtype)
    wide, size = _unsigned(dtype.itemsize), low.dtype.itemsize
    low, high = (cast(_bitcast(half, _unsigned(size)), wide) for half in (low, high))
    return _bitcast(call("bitwise_or", low, call("left_shift", high, const(8 * size, wide))), dtype)


define("reinterpret", "view", lambda xp, node, x: x.view(node.dtype), formula=_reinterpreted)  # of the same size
define("split_lanes", "view", lambda xp, node, x: x[..., None].view(node.dtype), formula=_split)
define("join_lanes", "view", _join_lanes, formula=_joined)
