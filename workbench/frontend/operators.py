"""Gives the lazy array Python's operators. Importing the package installs them."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from workbench.frontend.lazy import LazyArray, spell
from workbench.frontend.numpy_ops.operands import PYTHON_NUMBERS, check
from workbench.frontend.numpy_ops.python_numbers import as_scalar, check_power
from workbench.frontend.recording import Unsupported


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(*args: Any) -> Any:
        operands = args[::-1] if reflected else args
        if all(x._is_number if type(x) is LazyArray else type(x) in PYTHON_NUMBERS for x in operands):
            return spell(f"Python's {name}", operands)
        result = spell(name, operands)
        if type(result) is LazyArray and result._is_scalar and result.dtype.kind == "c":
            result._is_python_complex = _is_left_to_python(*operands)
            if result._is_python_complex and name in ("divide", "**"):
                _raise_as_python_does(name, result, *operands)
        return result

    return method


def _raise_as_python_does(name: str, result: LazyArray, *operands: Any) -> None:
    """Python's complex numbers raise an error where NumPy's give an infinity or a NaN."""
    pair: list[Any] = [as_scalar(operand, complex) for operand in operands]
    if name == "divide":
        check(pair[1] == 0, ZeroDivisionError, "complex division by zero")
    else:
        check_power(pair[0], pair[1], ~np.isfinite(result))


def _is_left_to_python(first: Any, *rest: Any) -> bool:
    """np.float64 is a Python float, so in `1j * x.sum()` Python's complex multiplies, and NumPy is never asked."""

    def is_pythons(x: Any) -> bool:
        return x._is_python_complex or x._is_number if type(x) is LazyArray else type(x) in PYTHON_NUMBERS

    def is_float64(x: Any) -> bool:
        return x._is_scalar and x.dtype == np.float64 if type(x) is LazyArray else type(x) is np.float64

    return is_pythons(first) and all(is_pythons(x) or is_float64(x) for x in rest)


def _in_place(name: str) -> Callable[..., Any]:
    def method(self: LazyArray, other: Any) -> Any:
        if self._is_scalar:
            return NotImplemented  # Python then binds the name to a new scalar
        return spell(name, (self, other), {"out": (self,)})

    return method


def _needs_the_value(*_: Any) -> NoReturn:
    raise Unsupported("it needs the value of an array")


_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"}
_ARITHMETIC |= {"mod": "remainder", "pow": "**", "matmul": "matmul", "lshift": "left_shift", "rshift": "right_shift"}
_ARITHMETIC |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_OTHERS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal"}
_OTHERS |= {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert", "divmod": "divmod"}

for _method, _spelling in (_ARITHMETIC | _OTHERS).items():
    setattr(LazyArray, f"__{_method}__", _operator(_spelling))
for _method, _spelling in (_ARITHMETIC | {"divmod": "divmod"}).items():
    setattr(LazyArray, f"__r{_method}__", _operator(_spelling, reflected=True))
for _method, _spelling in _ARITHMETIC.items():
    setattr(LazyArray, f"__i{_method}__", _in_place(_spelling))
for _method in "bool contains int float complex index round hash str format".split():
    setattr(LazyArray, f"__{_method}__", _needs_the_value)
