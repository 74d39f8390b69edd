"""The ops of the pointwise table on whole arrays, and the writes to an op's first operand."""

from typing import Any

from workbench.ir.basics import BOOL, FLOAT16, FLOAT32, Array, require
from workbench.ir.expr import Expr, call, cast
from workbench.ir.node import Index, Node, Reader, define
from workbench.ir.ops import POINTWISE


def _evaluate(xp: Any, node: Node, *operands: Array) -> Array:
    return POINTWISE[node.op].evaluate(xp, node.dtype, *operands)


def _check(node: Node) -> None:
    shapes = {arg.shape for arg in node.args}
    require(shapes - {()} == {node.shape} - {()}, node, "needs operands of its own shape, or 0-d ones")
    operands = node.args[1:] if node.op == "where" else node.args[:1] if node.op == "ldexp" else node.args
    require(len({arg.dtype for arg in operands}) == 1, node, "needs operands of one dtype")
    require(POINTWISE[node.op].gives(node.dtype, *(a.dtype for a in node.args)), node, "is mistyped")
    require(node.op != "where" or node.args[0].dtype == BOOL, node, "needs a bool condition")


def _formula(node: Node, index: Index, read: Reader) -> Expr:
    op, dtype, operands = node.op, node.dtype, [read(arg, index if arg.shape else ()) for arg in node.args]
    if op in ("where", "cast") or all(operand.dtype != FLOAT16 for operand in operands):
        return call(op, *operands, dtype=dtype)
    wide = [cast(operand, FLOAT32) if operand.dtype == FLOAT16 else operand for operand in operands]
    return cast(call(op, *wide, dtype=FLOAT32 if dtype == FLOAT16 else dtype), dtype)


def _pointwise_in_place(xp: Any, node: Node, x: Array, *rest: Array) -> Array:
    dtype = node.attrs.get("dtype", x.dtype)  # that of the arithmetic, where it is not the destination's
    x[...] = POINTWISE[node.op[:-1]].evaluate(xp, dtype, x.astype(dtype, copy=False), *rest)
    return x


def _assign(xp: Any, node: Node, x: Array, value: Array) -> Array:
    x[...] = value.copy() if xp.may_share_memory(x, value) else value
    return x


for _name in POINTWISE:
    define(_name, "pointwise", _evaluate, _check, formula=_formula)
    define(_name + "_", "inplace", _pointwise_in_place)
define("copy_", "inplace", _assign)
define("fill_", "inplace", _assign)
define("zero_", "inplace", lambda xp, node, x: _assign(xp, node, x, xp.zeros((), x.dtype)))
define("masked_fill_", "inplace", lambda xp, node, x, value, mask: _assign(xp, node, x, xp.where(mask, value, x)))
