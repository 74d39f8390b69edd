"""Use a GPU's float16 instructions.

NumPy widens to float32, computes, and rounds. For these four ops float32 has so many more digits that
the result is the correctly rounded one, which is what the instructions give.
"""

import numpy as np

from workbench.ir.basics import FLOAT16, FLOAT32
from workbench.ir.expr import Call, Const, Expr, call, const

_OPS = ("add", "subtract", "multiply", "divide")


def in_half(node: Expr) -> Expr:
    match node:
        case Call(op="cast", args=(Call(op=op, args=wide),)) if node.dtype == FLOAT16 and op in _OPS:
            if len(operands := [narrow for each in wide if (narrow := _narrowed(each))]) == 2:
                return call(f"half_{op}", *operands)
    return node


def _narrowed(value: Expr) -> Expr | None:
    if isinstance(value, Const) and value.dtype == FLOAT32:
        with np.errstate(all="ignore"):
            return const(value.value, FLOAT16) if np.float16(value.value) == value.value else None
    is_widened = isinstance(value, Call) and value.op == "cast" and value.args[0].dtype == FLOAT16
    return value.children[0] if is_widened and value.dtype == FLOAT32 else None
