"""The function that `wb.fuse` returns: a real one, with the original's parameters and attributes.

    def f(x, rate):
        fused = link()
        if fused.rest > 0 and not (x is an array larger than fused.size, or rate is):
            fused.rest -= 1
            return fused.function(x, rate)
        outcome = fused.enter(x, rate)
        return outcome[0] if it is a tuple else outcome(x, rate)

Its state is in its attribute `_fused`, and `link` is a constant of its code that leads there. It has no closure. So
`%autoreload`, which moves code and attributes to the old function, works, and so does cloudpickle.
"""

import ast
import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from workbench.frontend.evaluator.calls import SUSPENDS
from workbench.frontend.evaluator.frames import parameter_names
from workbench.frontend.wrappers import Proxy, is_wrapper

_TEMPLATE = """
def wrapper({signature}):
    __fused__ = ...  # the link
    __fused__ = __fused__()
    if __fused__.rest > 0{is_small}:
        __fused__.rest -= 1
        return __fused__.function({arguments})
    __outcome__ = __fused__.enter({parameters})
    return __outcome__[0] if __outcome__.__class__ is __fused__.tuple else __outcome__({arguments})
"""
_IS_SMALL = " and ({0}.__class__ is not __fused__.ndarray or {0}.size <= __fused__.size)"


class _Link(weakref.ref[Any]):
    """Weak, because the garbage collector cannot see a cycle that goes through code."""

    __slots__ = ()
    __hash__, __eq__ = object.__hash__, object.__eq__

    def __reduce__(self) -> Any:
        return _Link, (self(),)


def wrapped(function: FunctionType, state: Any) -> FunctionType:
    code = function.__code__
    if code.co_flags & SUSPENDS:  # a call of one computes nothing, and `inspect` must see what it is
        new = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    else:
        starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        shell = _code(parameter_names(code), code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount, starred)
        constants = tuple(_Link(state) if each is ... else each for each in shell.co_consts)
        shell = shell.replace(co_name=code.co_name, co_qualname=code.co_qualname, co_consts=constants)
        shell = shell.replace(co_filename=code.co_filename, co_firstlineno=code.co_firstlineno)
        new = FunctionType(shell, function.__globals__, None, function.__defaults__)
    functools.update_wrapper(new, function)
    new.__kwdefaults__, new._fused = function.__kwdefaults__, state  # type: ignore[attr-defined]
    return new


@functools.lru_cache(maxsize=256)
def _code(names: tuple[str, ...], positional_only: int, positional: int, keywords: int, starred: int) -> CodeType:
    plain, named = names[:positional], names[positional : positional + keywords]
    rest = iter(names[positional + keywords :])
    star = [f"*{next(rest)}"] if starred & inspect.CO_VARARGS else []
    stars = [f"**{next(rest)}"] if starred & inspect.CO_VARKEYWORDS else []
    signature = [*plain, *(star or (["*"] if named else [])), *named, *stars]
    if positional_only:
        signature.insert(positional_only, "/")
    text = _TEMPLATE.format(
        signature=", ".join(signature),
        arguments=", ".join([*plain, *star, *(f"{name}={name}" for name in named), *stars]),
        parameters=", ".join(names),
        is_small="".join(map(_IS_SMALL.format, names[: positional + keywords])),
    )
    tree = ast.parse(text)
    for node in ast.walk(tree):  # a traceback or a warning then points to the decorator's line
        vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    exec(compile(tree, "", "exec"), namespace := {})  # type: ignore[var-annotated]
    code: CodeType = namespace["wrapper"].__code__
    return code


def unwrapped(function: Any) -> Any:
    """To fuse a fused function is to fuse the original, with other options."""
    is_fused = isinstance(function, FunctionType) and is_wrapper(function.__code__)
    return function._fused.function if is_fused else function


def is_found_by_name(function: Any) -> bool:
    """Whether pickle would find this very function under its name."""
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found is function


class Namesake(Proxy):
    """What `wb.fuse(f)` returns while `f` keeps its name.

    Pickle knows a real function only by its name, which would lead to `f`. This is the wrapper in every other way.
    """

    __slots__ = ("__weakref__", "_made", "_make")

    def __init__(self, original: FunctionType, make: Callable[[FunctionType], FunctionType]) -> None:
        object.__setattr__(self, "_make", make)
        object.__setattr__(self, "_made", (original, None, None, None))
        _current(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        original, code, defaults, wrapper = _made_for(self)
        is_current = original.__code__ is code and original.__defaults__ is defaults
        return (wrapper if is_current else _current(self))(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattribute__(self, name: str) -> Any:
        if name in ("__reduce_ex__", "__deepcopy__", "__call__", "__get__"):
            return object.__getattribute__(self, name)
        return _current(self) if name == "__wrapper__" else getattr(_current(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_current(self), name, value)

    def __repr__(self) -> str:
        return repr(_current(self))

    def __copy__(self) -> "Namesake":
        return self

    def __deepcopy__(self, memo: Any) -> "Namesake":
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__qualname__ if is_found_by_name(self) else _current(self)._fused.recipe()


_made_for = vars(Namesake)["_made"].__get__


def _current(namesake: Namesake) -> Any:
    """The original can still be changed, as `%autoreload` does, and the wrapper has its parameters."""
    original, code, defaults, wrapper = _made_for(namesake)
    if original.__code__ is not code or original.__defaults__ is not defaults:
        wrapper = object.__getattribute__(namesake, "_make")(original)
        object.__setattr__(namesake, "_made", (original, original.__code__, original.__defaults__, wrapper))
    return wrapper
