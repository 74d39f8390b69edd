"""Stand-ins for NumPy's and CuPy's modules and functions, and for random generators.

`np.zeros(3)` has no lazy argument to dispatch on, and CuPy's functions never dispatch, so the trace
would not see such calls. A proxy that outlives its trace just forwards.
"""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from workbench.frontend.dispatch import adopted, call_with_values, dispatch, lazies_in, leaves
from workbench.frontend.locate import origin_of, users_frame
from workbench.frontend.program import Split
from workbench.frontend.spellings import SPELLINGS
from workbench.frontend.trace import current_trace
from workbench.runtime.arrays import is_array, kernels_can_take

_SUBMODULES = ("", ".linalg", ".fft", ".random", ".lib", ".lib.stride_tricks")
# The modules that have proxies, with the prefix of their functions' spellings.
_MODULES = {package + sub: f"{sub}.".lstrip(".") for package in ("numpy", "cupy") for sub in _SUBMODULES}
_MODULES |= {"cupyx": "cupyx.", "cupyx.scipy": "cupyx.scipy.", "cupyx.scipy.special": "special."}
_READ_THE_WORLD = ("random.", "load", "from", "genfromtxt", "empty")


class Proxy:
    """Attribute access forwards to `__wrapped__`, and gives proxies in turn."""

    def __init__(self, target: Any, name: str, xp: Any) -> None:
        vars(self).update(__wrapped__=target, _spelling=name, _xp=xp)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if isinstance(value, ModuleType):
            return proxy_for(value)
        if name.startswith("_") or not is_function(value):
            return value
        separator = "." if self._spelling and not self._spelling.endswith(".") else ""
        return FunctionProxy(value, self._spelling + separator + _canonical(self._spelling, name), self._xp)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == unwrapped(other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return next, (iter([self.__wrapped__]),)


class FunctionProxy(Proxy):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        real, name, trace = self.__wrapped__, self._spelling, current_trace()
        args, kwargs = tuple(map(unwrapped, args)), {key: unwrapped(value) for key, value in kwargs.items()}
        if trace is None:
            return call_with_values(real, args, kwargs, "")
        given = [leaf for leaf in leaves([args, kwargs]) if is_array(leaf)]
        if given or (name.startswith(_READ_THE_WORLD) and name not in SPELLINGS):
            trace.is_repeatable = False
        makes_arrays = name in SPELLINGS and SPELLINGS[name].makes_arrays and not given
        if makes_arrays or next(lazies_in([args, kwargs]), None) is not None:
            return dispatch(name, real, args, kwargs, self._xp)
        result = call_with_values(real, args, kwargs, f"{name} is given memory that the graph also uses")
        # Only a new array may become lazy. Others can reach a view's memory behind the trace's back.
        is_new = kernels_can_take(result) and result.flags.owndata and all(result is not array for array in given)
        return adopted(trace, result, {}) if is_new else proxy_for(result) if _is_generator(result) else result


def unwrapped(value: Any) -> Any:
    return value.__wrapped__ if issubclass(type(value), Proxy) else value


def is_function(value: Any) -> bool:
    kind = type(value).__name__
    return inspect.isroutine(value) or kind in ("ufunc", "_ArrayFunctionDispatcher", "cython_function_or_method")


def _is_generator(value: Any) -> bool:
    return type(value).__name__ in ("Generator", "RandomState") and _package(type(value)) in ("numpy", "cupy")


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _canonical(prefix: str, name: str) -> str:
    """`np.abs` is `np.absolute`, and so is CuPy's."""
    twin = None if prefix else vars(np).get(name)
    return twin.__name__ if isinstance(twin, np.ufunc) else name


@cache
def _module_proxy(module: ModuleType) -> Proxy:
    return Proxy(module, _MODULES[module.__name__], np if module.__name__.startswith("numpy") else sys.modules["cupy"])


@cache
def _functions_of(module: ModuleType) -> dict[int, str]:
    return {id(value): name for name, value in vars(module).items() if not name.startswith("_") and is_function(value)}


def proxy_for(value: Any) -> Any:
    """The proxy of a module, function or generator that needs one. Anything else is returned as it is."""
    if issubclass(type(value), Proxy):
        return value
    if type(value) is ModuleType:
        return _module_proxy(value) if value.__name__ in _MODULES else value
    if _is_generator(value):
        return Proxy(value, "random.", sys.modules[_package(type(value))])
    if callable(value) and is_function(value):
        for module in filter(None, map(sys.modules.get, _MODULES)):
            if name := _functions_of(module).get(id(value)):
                return getattr(_module_proxy(module), name)
    return value


def needing_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function that knows nothing of lazy arrays."""
    reason = f"{getattr(function, '__name__', 'a library')} needs the value of an array"

    def call(*args: Any, **kwargs: Any) -> Any:
        trace = current_trace()
        if trace and next(lazies_in([args, kwargs]), None) is not None:  # before it can print or plot
            trace.refuse_if_strict(Split(origin_of(users_frame()), reason))
        return call_with_values(function, list(map(unwrapped, args)), kwargs, reason)

    return call
