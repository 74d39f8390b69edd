"""Calls of NumPy's and CuPy's functions, of random generators, and of the built-in methods of any value."""

import copy
import functools
import importlib
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from workbench.frontend.evaluator import arrays, containers, logs
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.attributes import pandas_types, read_from_pandas, type_of
from workbench.frontend.evaluator.builtin_calls import follows, on_host
from workbench.frontend.evaluator.host import call_text, example_of, fixed, is_plain, text_of
from workbench.frontend.evaluator.syntax import pairs_of
from workbench.frontend.guards import DRAWS, GENERATORS
from workbench.frontend.lazy import SPELLINGS, LazyArray, ufunc_name
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import leaves_of, map_leaves
from workbench.frontend.values import GraphBreak, Host, Outside, Variable, is_immutable

# NumPy's pure functions that have no spelling. They are followed as long as they are given no array.
_PURE = "dtype finfo iinfo promote_types issubdtype broadcast_shapes hanning hamming blackman bartlett kaiser".split()
_PURE += "logspace geomspace indices triu_indices tril_indices diag_indices fft.fftfreq fft.rfftfreq".split()
_TAKE_A_DEVICE = [name + like for name in ("empty", "zeros", "ones", "full") for like in ("", "_like")]
_TAKE_A_DEVICE += ["arange", "asarray", "astype", "eye", "linspace"]
_OPERATORS = {f"__{name}__": (symbol, False) for symbol, name in (ops.ARITHMETIC | ops.COMPARISONS).items()}
_OPERATORS |= {f"__i{name}__": (symbol, True) for symbol, name in ops.ARITHMETIC.items()}


@functools.cache
def _functions_of(package: str) -> dict[int, tuple[str, Any]]:
    """Each function by its id, with the name of its spelling."""
    found: dict[int, tuple[str, Any]] = {}
    for name in [*SPELLINGS, *_PURE]:
        path = name.removeprefix({"cupyx": "cupyx.", "cupyx.scipy.special": "special."}.get(package, ""))
        try:
            function = operator.attrgetter(path)(importlib.import_module(package))
        except AttributeError:
            continue
        if package in ("numpy", "cupy") or path != name:
            found.setdefault(id(function), (name, function))
    return found


_functions_of("numpy")  # now, before anything can be patched


def _spelling_of(function: Any) -> tuple[str, Any] | None:
    """The name of a function of NumPy, SciPy or CuPy, and the module of its arrays."""
    if isinstance(function, np.ufunc) and not ufunc_name(function).startswith("ufunc "):
        return ufunc_name(function), np
    if type(function) is FunctionType and function.__globals__.get("__name__", "").startswith("scipy.special."):
        name = f"special.{function.__name__}"
        return (name, np) if name in SPELLINGS else None
    for package in ("numpy", "cupy", "cupyx", "cupyx.scipy.special"):
        if package in sys.modules and (found := _functions_of(package).get(id(function))):
            return found[0], np if package == "numpy" else sys.modules["cupy"]
    return None


def handler_of(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, type) and issubclass(function, np.number | np.bool_) and function.__module__ == "numpy":
        return functools.partial(_scalar_type, function)
    found = _spelling_of(function)
    return functools.partial(_array_function, function, *found) if found else None


def _array_function(function: Any, name: str, xp: Any, /, *args: Any, **kwargs: Any) -> Any:
    if xp is np and name in _TAKE_A_DEVICE and "device" in kwargs and ops.known(kwargs["device"]) in (None, "cpu"):
        del kwargs["device"]
    args, kwargs = operands = containers.opened((args, kwargs))
    if arrays.has_arrays(operands):
        return arrays.record_call(name, args, kwargs, xp)
    if name in SPELLINGS and SPELLINGS[name].makes_arrays:
        try:
            return arrays.record_call(name, args, kwargs, xp)
        except GraphBreak:
            if xp is not np or not is_plain(operands):
                raise
    for leaf in (each for each in leaves_of(operands) if not is_plain(each)):
        raise arrays.foreign_operand(name, leaf)
    if xp is not np:
        raise GraphBreak(f"{name} is not compiled for these operands")
    return on_host(function, *args, **kwargs)


def _scalar_type(kind: type, /, *args: Any) -> Any:
    operands = containers.opened(args)
    if arrays.has_arrays(operands):
        return arrays.record_call("scalar type", [kind, *operands], {})
    return on_host(kind, *operands)


def method(owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Call a built-in method."""
    if type(owner) is LazyArray:
        return _array_method(owner, name, args, kwargs)
    if name == "append" and len(args) == 1 and not kwargs and logs.takes_a_log(owner):
        return logs.append(owner, args[0])
    if type(owner) is Host or is_immutable(owner):
        return on_host(_call_method, owner, name, *args, **kwargs)
    if type(owner) is Outside and type_of(owner) in GENERATORS and name in DRAWS:
        return _draw(owner, name, args, kwargs)
    if type(owner) is Outside and type_of(owner) in pandas_types() and name == "to_numpy":
        given, keywords = ops.known((args, kwargs))
        text = call_text(_call_method, [owner, name, *given], keywords)
        return read_from_pandas(text, owner.example.to_numpy(*given, **keywords), owner, name)
    if containers.is_dict(owner) and name == "update":
        for key, value in [pair for mapping in args for pair in pairs_of(mapping)] + list(kwargs.items()):
            containers.set_item(owner, key, value)
        return None
    if containers.is_dict(owner) and not kwargs:
        return containers.dict_method(owner, name, args)
    if containers.is_list(owner) and name == "extend" and len(args) == 1 and not kwargs:
        ops.binary("+", owner, list(ops.iterate(args[0])), in_place=True)
        return None
    if containers.is_sequence(owner) and name in ("index", "count"):
        return on_host(_call_method, owner, name, *args, **kwargs)
    if containers.can_be_appended_to(owner) and not kwargs:
        return containers.list_method(owner, name, args)
    if type(owner) is not Outside and (found := _spelling_of(owner)):  # such as `np.add.reduce`
        return _array_function(getattr(owner, name), f"{found[0]}.{name}", found[1], *args, **kwargs)
    raise GraphBreak(f"the method {name} is not followed", needs_values=arrays.has_arrays(args, kwargs))


def _call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def _array_method(array: LazyArray, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if name in _OPERATORS and len(args) == 1 and not kwargs and not array._is_scalar:
        symbol, in_place = _OPERATORS[name]
        return ops.binary(symbol, array, args[0], in_place)
    if name == "__array_namespace__":
        return array._xp
    if name == "item" and not args and not array.shape and array.dtype.kind in "if":
        return arrays.as_python_number(array, int if array.dtype.kind == "i" else float)
    if name in ("item", "tolist") and not kwargs:
        return getattr(arrays.value_of(array, "Python needs the numbers in an array"), name)(*ops.known(args))
    return arrays.record_call(f".{name}", [array, *args], kwargs)


@follows(np.random.default_rng)
def _new_generator(*args: Any, **kwargs: Any) -> Any:
    current_trace().effect()
    generator = on_host(np.random.default_rng, *args, **kwargs)
    generator.is_private = True
    return generator


def _draw(generator: Outside, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The real generator draws on each run, in the program's order. A copy of it shows now what it will give."""
    trace, operands = current_trace(), containers.opened((args, kwargs))
    if not is_plain(operands):
        raise GraphBreak(f"{name} needs the value of an array", needs_values=arrays.has_arrays(operands))
    trace.effect()
    args, kwargs = map_leaves(operands, _fixed_if_a_size)
    given, keywords = example_of((args, kwargs))
    example = getattr(copy.deepcopy(generator.example), name)(*given, **keywords)
    if not generator.is_private and all(each is not generator for each in trace.guards.generators):
        trace.guards.generators.append(generator)
    texts = [*map(text_of, args), f"**{text_of(kwargs)}"]
    like = Variable("", None, "", is_changing=True, is_random=True)
    draw = f"{generator.variable}.{name}({', '.join(texts)})"
    return trace.guards.read(draw, example, "value", like, is_computed=True)


def _fixed_if_a_size(value: Any) -> Any:
    """An integer may decide the shape of a draw. Its guard comes before the draw, which the shape's cannot."""
    is_integer = type(value) is Host and isinstance(value.example, int | np.integer)
    return fixed(value) if is_integer and not value.is_changing else value
