"""Calls: enter a function that is written in Python, make an object of a plain class, or find what stands for it."""

import abc
import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from workbench.frontend import source
from workbench.frontend.evaluator import builtin_calls, bytecode, library_calls
from workbench.frontend.evaluator.arrays import has_arrays
from workbench.frontend.evaluator.attributes import class_attribute, get_attribute, python_method, type_of
from workbench.frontend.evaluator.containers import get_item, items_of
from workbench.frontend.evaluator.frames import Frame, bind, new_cell, parameter_names
from workbench.frontend.evaluator.host import example_of
from workbench.frontend.evaluator.storage import load_slot
from workbench.frontend.evaluator.syntax import Walker, pairs_of
from workbench.frontend.trace import current_trace
from workbench.frontend.values import ABSENT, Bound, Closure, GraphBreak, Instance, Outside, Partial, Symbolic
from workbench.frontend.wrappers import Proxy, is_wrapper

MAX_DEPTH = 24
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def call(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    kind = type(function)
    if kind is Bound:
        if type(function.method) is str:
            return library_calls.method(function.owner, function.method, args, kwargs)
        return call(function.method, [function.owner, *args], kwargs)
    if kind is Partial:
        return call(function.function, [*function.args, *args], function.keywords | kwargs)
    real = function.example if kind is Outside else function
    if not isinstance(real, Symbolic) and (handler := _handler_of(real)):
        if kind is Outside:
            current_trace().guards.pin(function)
        return handler(*args, **kwargs)
    if kind is Closure or type(real) is FunctionType:
        return _call_function(function, args, kwargs)
    if type(real) is functools.partial:
        fixed_args, keywords = items_of(load_slot(function, "args")), pairs_of(load_slot(function, "keywords"))
        return call(load_slot(function, "func"), [*fixed_args, *args], dict(keywords) | kwargs)
    if isinstance(function, type) and (instance := _construct(function, args, kwargs)) is not None:
        return instance
    if kind is Outside and issubclass(type(real), Proxy):
        return call(load_slot(function, "__wrapper__", function.path), args, kwargs)
    if kind in (Outside, Instance) and (method := python_method(function, "__call__")) is not None:
        return call(method, args, kwargs)
    name = function.path if kind is Outside else getattr(function, "__name__", "this object")
    raise not_followed(name, args, kwargs)


def not_followed(name: str, args: list[Any], kwargs: dict[str, Any]) -> GraphBreak:
    if has_arrays(args, kwargs):
        return GraphBreak(f"{name} needs the value of an array", needs_values=True)
    return GraphBreak(f"{name} may have effects, so Python calls it")


def _handler_of(function: Any) -> Callable[..., Any] | None:
    return builtin_calls.HANDLERS.get(id(function)) or library_calls.handler_of(function)


def is_library(namespace: dict[str, Any], package: str) -> bool:
    """Whether a function with these globals is somebody else's, as seen from the fused code's `package`.

    It is followed all the same. But messages name the line that called it, and Python runs it as it is.
    """
    top = str(namespace.get("__name__")).partition(".")[0]
    has_version = "__version__" in getattr(sys.modules.get(top), "__dict__", ())
    return top != package and (top in sys.stdlib_module_names or has_version)


def _call_function(function: Closure | Outside, args: list[Any], kwargs: dict[str, Any]) -> Any:
    def default(key: int | str) -> Any:
        if isinstance(function, Closure):
            values = function.defaults if type(key) is int else function.keyword_defaults
        else:
            values = load_slot(function, "__defaults__" if type(key) is int else "__kwdefaults__")
        return ABSENT if values is None else get_item(values, key)

    return call_with_parameters(function, bind(_code_of(function), args, kwargs, default))


def _code_of(function: Closure | Outside) -> CodeType:
    if isinstance(function, Closure):
        return function.code
    code: CodeType = current_trace().guards.pin(load_slot(function, "__code__", f"the code of {function.path}"))
    return code


def call_with_parameters(function: Closure | Outside, parameters: list[Any]) -> Any:
    """`parameters` are in the order of the code's variables."""
    trace, code = current_trace(), _code_of(function)
    if isinstance(function, Outside) and is_wrapper(code):  # a fused function joins its caller's graph
        return call_with_parameters(load_slot(get_attribute(function, "_fused"), "function", function.path), parameters)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR) or len(trace.calls) >= MAX_DEPTH:
        raise GraphBreak(f"{code.co_name} is asynchronous, or the calls go too deep")
    if isinstance(function, Closure):
        namespace, free, node = function.namespace, list(function.cells), function.node
    else:
        namespace, node = load_slot(function, "__globals__", "globals()"), None
        cells = load_slot(function, "__closure__") if code.co_freevars else None
        free = [get_item(cells, index) for index in range(len(code.co_freevars))]
    is_foreign = is_library(namespace.example, trace.package)
    if isinstance(function, Outside) and not is_foreign:
        node = source.definition_of(code, namespace.example)
    # Generated code, such as a dataclass's, has line numbers that lead nowhere.
    has_lines = node is not None or not trace.position[0] or trace.position[0] == code.co_filename
    frame = Frame(code, namespace, names_its_lines=has_lines and not is_foreign)
    _limit_recursion(code)
    trace.calls.append((code, trace.node_count))
    try:
        if node is None or code.co_flags & inspect.CO_GENERATOR:
            return bytecode.follow(frame, parameters, free)
        return _walk(frame, node, parameters, free)
    except GraphBreak as stop:
        library = str(namespace.example.get("__name__")).partition(".")[0]
        name = f"{library}'s {getattr(example_of(function), '__name__', code.co_name)}"
        if is_foreign and (stop.needs_values or has_arrays(parameters)):
            raise GraphBreak(f"{name} is not compiled", needs_values=True, may_be_error=True) from None
        raise not_followed(name, [], {}) if is_foreign else stop from None
    finally:
        trace.calls.pop()


def _limit_recursion(code: CodeType) -> None:
    """A recursion is a loop, and is unrolled less far than one, since its levels seldom share their kernels."""
    trace = current_trace()
    nodes_before = next((count for each, count in trace.calls if each is code), None)
    if nodes_before is not None and trace.node_count - nodes_before > trace.limits.nodes // 4:
        raise GraphBreak("the recursion is long, so it stays in Python")


def _walk(frame: Frame, node: Any, parameters: list[Any], free: list[Any]) -> Any:
    code = frame.code
    frame.cells = {name: new_cell() for name in (*code.co_varnames, *code.co_cellvars)}
    frame.cells |= dict(zip(parameter_names(code), map(new_cell, parameters), strict=True))
    frame.cells |= dict(zip(code.co_freevars, free, strict=True))
    walker = Walker(frame)
    return walker.returned(walker.run(source.statements_of(node)))


def _construct(kind: type, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A new object of a class that has no machinery of its own for that. None for any other class."""
    trace = current_trace()
    if type(kind) not in (type, abc.ABCMeta) or inspect.isabstract(kind):
        return None
    if kind is SimpleNamespace and not args:
        return trace.made(Instance(kind, dict(kwargs)))
    new, initialise = class_attribute(kind, "__new__"), class_attribute(kind, "__init__")
    if issubclass(kind, tuple) and type(new) is Outside and initialise is object.__init__:  # a named tuple
        return call(load_slot(new, "__func__"), [kind, *args], kwargs)
    if new is not object.__new__ or class_attribute(kind, "__del__") is not ABSENT or kind is object:
        return None
    instance = trace.made(Instance(kind))
    if type(initialise) is Outside and type_of(initialise) is FunctionType:
        is_fine = call(initialise, [instance, *args], kwargs) is None
    else:
        is_fine = initialise is object.__init__ and not args and not kwargs
    return instance if is_fine else None
