"""The table of Graph ops that are not pointwise, each with its meaning in NumPy.

`evaluate(xp, node, *operands)` gives a node's value, where `xp` is NumPy or CuPy.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from workbench.ir.basics import FLOAT16, FLOAT32, Array, Shape
from workbench.ir.layout import Layout
from workbench.ir.library import library_call
from workbench.ir.ops import POINTWISE
from workbench.ir.philox import RANDOM_OPS, draw

if TYPE_CHECKING:
    from workbench.ir.graph import Node

Kind = Literal["source", "pointwise", "view", "assembly", "reduction", "library", "multiple", "part", "inplace"]


@dataclass(frozen=True)
class Op:
    name: str
    kind: Kind
    evaluate: Callable[..., Array]


OPS: dict[str, Op] = {}


def _op(name: str, kind: Kind, evaluate: Callable[..., Array]) -> None:
    OPS[name] = Op(name, kind, evaluate)


def slices(starts: Shape, steps: Shape, shape: Shape) -> tuple[Any, ...]:
    """The index that takes `shape` elements from `starts` on, `steps` apart."""
    stops = [start + n * step for start, step, n in zip(starts, steps, shape, strict=True)]
    parts = zip(starts, stops, steps, strict=True)
    return (*(slice(start, stop if stop >= 0 else None, step) for start, stop, step in parts), ...)


def _pointwise(xp: Any, node: "Node", *operands: Array) -> Array:
    return POINTWISE[node.op].evaluate(xp, node.dtype, *operands)


def _select(xp: Any, node: "Node", x: Array, index: Array) -> Array:
    """An index out of range fails a check. Until that is raised, it gives a row that no write reaches `x` through."""
    row = x[int(index) % len(x), ...]
    return row if -len(x) <= int(index) < len(x) else row.copy()


def _broadcast(xp: Any, node: "Node", x: Array) -> Array:
    """`broadcast_to` gives a read-only view, and `broadcast_arrays` an unlocked one."""
    locked = xp.broadcast_to(x, node.shape)
    return xp.broadcast_arrays(x, locked)[0] if node.attrs.get("unlocked") else locked


def _diagonal(xp: Any, node: "Node", x: Array) -> Array:
    """`diagonal` gives a read-only view, and `einsum` an unlocked one."""
    return xp.einsum("...ii->...i", x) if node.attrs.get("unlocked") else x.diagonal(0, -2, -1)


def _join_lanes(xp: Any, node: "Node", x: Array) -> Array:
    return (x if x.strides[-1] == x.itemsize else xp.ascontiguousarray(x)).view(node.dtype)[..., 0]


def _windows(xp: Any, node: "Node", x: Array) -> Array:
    return xp.lib.stride_tricks.sliding_window_view(x, node.shape[-1], node["axis"])


def _update(xp: Any, node: "Node", x: Array, value: Array) -> Array:
    result = x.copy()
    result[slices(node["starts"], node["steps"], value.shape)] = value
    return result


def _overlay(xp: Any, node: "Node", x: Array, value: Array) -> Array:
    def positions(layout: Layout) -> Array:
        grids = xp.indices(layout.shape, sparse=True)
        steps = (grid * stride for grid, stride in zip(grids, layout.strides, strict=True))
        return sum(steps, xp.asarray(layout.offset)) // x.itemsize

    memory = xp.empty(max(node["under"].span[1], node["over"].span[1]) // x.itemsize, x.dtype)
    memory[positions(node["under"])] = x
    memory[positions(node["over"])] = value
    return memory[positions(node["under"])]


def _wrapped(x: Array, indices: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(index % n for index, n in zip(indices, x.shape, strict=False))


def _index_put(xp: Any, node: "Node", x: Array, value: Array, *indices: Array) -> Array:
    x[_wrapped(x, indices)] = value
    return x


def _index_at(ufunc: str) -> Callable[..., Array]:
    def evaluate(xp: Any, node: "Node", x: Array, value: Array, *indices: Array) -> Array:
        getattr(xp, ufunc).at(x, _wrapped(x, indices), value)
        return x

    return evaluate


def _on_copy(inplace: Callable[..., Array]) -> Callable[..., Array]:
    return lambda xp, node, x, *rest: inplace(xp, node, x.copy(), *rest)


def _reduce(xp: Any, node: "Node", x: Array) -> Array:
    options = {"axis": node["axes"][0] if node.op.startswith("arg") else node["axes"]}
    if node.op in ("sum", "prod") or (node.op in ("mean", "var") and x.dtype == FLOAT16):
        options["dtype"] = FLOAT32 if x.dtype == FLOAT16 else x.dtype
    if node.op == "var":
        options["ddof"] = node["ddof"]
    return getattr(xp, node.op)(x, keepdims=node["keepdims"], **options).astype(node.dtype, copy=False)


def _reduce_on_host(ufunc: np.ufunc, xp: Any, node: "Node", x: Array) -> Array:
    on_host = x if xp is np else x.get()  # CuPy has no such reduction
    return ufunc.reduce(on_host, node["axes"], x.dtype, keepdims=node["keepdims"])


def _grouped(xp: Any, node: "Node", *operands: Array) -> list[Array]:
    members = (replace(node, op=op, dtype=dtype) for op, dtype in zip(node["ops"], node["dtypes"], strict=True))
    return [OPS[member.op].evaluate(xp, member, x) for member, x in zip(members, operands, strict=True)]


def _welford(xp: Any, node: "Node", x: Array) -> list[Array]:
    mean = x.mean(node["axes"], keepdims=True)
    return [mean, xp.square(x - mean).sum(node["axes"], keepdims=True)]


def _assign(xp: Any, node: "Node", x: Array, value: Array) -> Array:
    x[...] = value.copy() if xp.may_share_memory(x, value) else value
    return x


def _pointwise_in_place(xp: Any, node: "Node", x: Array, *rest: Array) -> Array:
    dtype = node.attrs.get("dtype", x.dtype)  # that of the arithmetic, where it is not the destination's
    x[...] = POINTWISE[node.op[:-1]].evaluate(xp, dtype, x.astype(dtype, copy=False), *rest)
    return x


_op("input", "source", lambda xp, node: None)  # the interpreter binds inputs itself
_op("constant", "source", lambda xp, node: xp.asarray(node["value"]))
_op("arange", "source", lambda xp, node: xp.arange(node.shape[0], dtype=np.int64))
for _name in RANDOM_OPS:
    _op(_name, "source", lambda xp, node, key: draw(xp, node.op, int(key), node.shape, node.dtype))

for _name in POINTWISE:
    _op(_name, "pointwise", _pointwise)
    _op(_name + "_", "inplace", _pointwise_in_place)

# A view shares its operand's memory.
_op("slice", "view", lambda xp, node, x: x[slices(node["starts"], node["steps"], node.shape)])
_op("transpose", "view", lambda xp, node, x: x.transpose(node["axes"]))
_op("reshape", "view", lambda xp, node, x: x.reshape(node.shape))
_op("broadcast", "view", _broadcast)
_op("select", "view", _select)  # x[index], for an index that is computed
_op("diagonal", "view", _diagonal)
_op("windows", "view", _windows)
_op("reinterpret", "view", lambda xp, node, x: x.view(node.dtype))  # as a dtype of the same size
_op("split_lanes", "view", lambda xp, node, x: x[..., None].view(node.dtype))  # the halves, on a last axis
_op("join_lanes", "view", _join_lanes)

_op("copy", "assembly", lambda xp, node, x: x.copy())
_op("concatenate", "assembly", lambda xp, node, *parts: xp.concatenate(parts, node["axis"]))
_op("update", "assembly", _update)  # x with a slice replaced
_op("overlay", "assembly", _overlay)  # x after a write to another input that overlaps it
# Index arrays have one shape, address the leading axes, and wrap around.
_op("gather", "assembly", lambda xp, node, x, *indices: x[_wrapped(x, indices)].copy())
_op("scatter", "assembly", _on_copy(_index_put))
_op("scatter_add", "assembly", _on_copy(_index_at("add")))
_op("scatter_max", "assembly", _on_copy(_index_at("maximum")))

for _name in "sum prod max min any all argmax argmin mean var".split():
    _op(_name, "reduction", _reduce)
for _name, _ufunc in ("any_bits", np.bitwise_or), ("all_bits", np.bitwise_and), ("odd_bits", np.bitwise_xor):
    _op(_name, "reduction", functools.partial(_reduce_on_host, _ufunc))
_op("log_sum", "reduction", functools.partial(_reduce_on_host, np.logaddexp))

_op("mma", "library", lambda xp, node, a, b: xp.matmul(a.astype(FLOAT32), b.astype(FLOAT32)))  # on tensor cores

# These have several results, which `part` nodes read. The interpreter runs the bodies of a block itself.
_op("grouped", "multiple", _grouped)  # independent reductions over the same axes
_op("welford", "multiple", _welford)  # the mean, and the sum of squares around it
_op("fori_loop", "multiple", lambda xp, node: None)
_op("cond", "multiple", lambda xp, node: None)
_op("part", "part", lambda xp, node, results: results[node["index"]])

_op("library", "library", lambda xp, node, *xs: library_call(xp, node["function"], node["options"])(*xs))

# An in-place op writes to its first operand.
_op("copy_", "inplace", _assign)
_op("fill_", "inplace", _assign)
_op("zero_", "inplace", lambda xp, node, x: _assign(xp, node, x, xp.zeros((), x.dtype)))
_op("masked_fill_", "inplace", lambda xp, node, x, value, mask: _assign(xp, node, x, xp.where(mask, value, x)))
_op("index_put_", "inplace", _index_put)
_op("index_add_", "inplace", _index_at("add"))
