"""Python's own functions of numbers that a kernel computes. Where Python would raise, a check fails."""

import math
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.evaluator.numbers import of_kind
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.python_numbers import as_scalar, number_of
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import INT64

_SAME_NAME = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh fabs copysign fmod hypot"
_SAME_NAME += " isnan isinf isfinite erf erfc"
MATH_OPS = {name: name for name in _SAME_NAME.split()} | {"pow": "power", "atan2": "arctan2"}
MATH_OPS |= {f"a{name}": f"arc{name}" for name in "sin cos tan sinh cosh tanh".split()}
MATH_OPS |= {"degrees": "rad2deg", "radians": "deg2rad"}
ROUNDINGS = {math.floor: "floor", math.ceil: "ceil", math.trunc: "trunc", round: "rint", int: "trunc"}


def _real(number: Any) -> Any:
    is_scalar = number._xp is np and not number.shape if o.is_lazy(number) else o.is_number(number)
    if not is_scalar or np.result_type(number.dtype if o.is_lazy(number) else number).kind == "c":
        raise Unsupported("an operand is not a real number")
    return as_scalar(number, float)


def math_function(name: str, *numbers: Any) -> LazyArray:
    if len(numbers) != (2 if name in ("pow", "atan2", "copysign", "fmod", "hypot") else 1):
        raise Unsupported
    operands, is_test = list(map(_real, numbers)), name.startswith("is")
    nodes = (each._as_node() for each in operands)
    result = o.build().pointwise(MATH_OPS[name], *nodes, dtype=np.dtype(bool if is_test else float))
    if not is_test and name not in ("fabs", "copysign", "atan", "atan2", "tanh", "erf", "erfc", "cbrt"):
        o.check(~np.isfinite(of_kind(result, np.float64)), ValueError, f"math.{name} has no finite result")
    return number_of(result)


def rounded(function: Any, number: LazyArray) -> LazyArray:
    """`int(x)`, `round(x)` and their like, which give a Python integer."""
    if number.dtype.kind in "biu" and not number.shape and (function is int or number._type is not np.bool_):
        if number.dtype == o.UINT64:
            o.check(np.greater_equal(as_scalar(number, o.UINT64), 2**63), FuseError, "An integer does not fit 64 bits")
        return number_of(
            o.node(number, INT64) if number._is_scalar else o.new(o.node(number, INT64), np)._as_node(), number._bounds
        )
    if function is math.trunc and not issubclass(number._type, float):
        raise Unsupported
    whole = o.build().pointwise(ROUNDINGS[function], (value := _real(number))._as_node())
    o.check(~(abs(value) < 2.0**63), FuseError, "A float is not finite, or too large for an integer")
    return number_of(o.build().cast(whole, INT64))


def complex_number(*parts: Any) -> LazyArray:
    real, imag = (_real(each)._as_node() for each in (*parts, 0.0)[:2])
    return number_of(o.build().pointwise("complex", real, imag, dtype=np.dtype(complex)))
