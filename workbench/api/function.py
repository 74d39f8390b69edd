"""`wb.fuse`."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from workbench.api.session import Session, watchers
from workbench.driver.options import Options, packed
from workbench.errors import FuseError
from workbench.frontend.following import package_of
from workbench.frontend.regions import wrapper
from workbench.frontend.regions.fused_code import IDLE_RUNS, REST, FusedCode
from workbench.frontend.trace import SHORT_LOOPS, Limits
from workbench.interop.dask.chunks import has_dask_arrays, map_chunks

SECONDS_FOR_A_CALL = 2e-6  # each such gain makes up for one idle call
MAX_RESTS = 16  # each rest in a row is longer than the last, up to so many times the first
RESTING_ELEMENTS = 2**20  # in all the calls of one rest; to ask on each call costs a function of large arrays little


class FusedFunction:
    """What the function that `wb.fuse` returns calls, and keeps in its attribute `_fused`. See wrapper.py."""

    ndarray, tuple = np.ndarray, tuple  # the wrapper has the user's globals, so it finds these here

    def __init__(self, function: FunctionType, session: Session, limits: Limits = SHORT_LOOPS) -> None:
        self.function, self.session = function, session
        self.code = FusedCode(session, package_of(function), limits)
        self.rest = self.size = 0  # so many calls go straight to the function, unless an array is larger than this
        self._entry = self.code.entry(function, lambda parameters: not has_dask_arrays(parameters)).__call__
        self._calls = 0
        self._gain = self._idle = 0.0
        for watch in () if session.observation else watchers:
            watch(self)

    @property
    def calls(self) -> int:
        return self._calls - self.rest

    def enter(self, *parameters: Any) -> Any:
        """The call's result in a tuple, if one region was all of it. Otherwise, what the wrapper is to call."""
        self._calls += 1
        plan = self._entry((self.function, *parameters))
        if len(plan) == 1:
            return plan
        if "dask.array" in sys.modules and has_dask_arrays(parameters):
            return functools.partial(map_chunks, self.function, self.session.options, self.session.name)
        self._rest_if_idle(parameters)
        function = self.code.resumable(self.function) if plan else self.function
        return functools.partial(self._strictly, function) if self.session.is_strict else function

    def _rest_if_idle(self, parameters: Any) -> None:
        gain = self.code.account.gain
        self._calls, self.rest = self.calls, 0
        earned, self._gain = (gain - self._gain) / SECONDS_FOR_A_CALL, gain
        self._idle = min(max(self._idle - earned, 0) + 1, IDLE_RUNS + MAX_RESTS)
        if self._idle > IDLE_RUNS and not self.session.is_forced:
            size = max([each.size for each in parameters if type(each) is np.ndarray], default=0)
            self.size = max(size, self.size - self.size // 8)  # so that sizes which vary do not keep waking it
            self.rest = min(int(REST * (self._idle - IDLE_RUNS)), RESTING_ELEMENTS // max(self.size, 1))
            self._calls += self.rest

    def _strictly(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = function(*args, **kwargs)
            self.code.account.refuse_if_due()
            return result
        finally:
            self.code.account.refusal = None

    def recipe(self) -> Any:
        """How pickle makes the fused function again."""
        return rebuilt, (self.function, packed(self.session.options))

    def __reduce__(self) -> Any:
        """Each process compiles for its own hardware."""
        return _unpickled, (self.function, packed(self.session.options))


def _unpickled(function: FunctionType, options: dict[str, Any]) -> FusedFunction:
    return FusedFunction(function, Session(Options.of(**options), name_of(function)))


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "fused"


def fuse(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function of NumPy or CuPy arrays run as generated kernels, with the same results and effects.

    Use it as `@wb.fuse` or `@wb.fuse(strict=True)`. Its array work is compiled where that pays, and Python
    runs the rest. `wb.explain(function)` says which was which, and why.

    Options:
        target: "auto" is the GPU or, if there is none, "cpu", which is generated C. "cuda" is the GPU or, if there
            is none, "sim", its simulator.
        skip: the names of optional passes to leave out.
        strict: raise FuseError where Python would need the value of an array, and compile even at a loss.
        fast_math: allow rewrites and instructions that ignore NaN, infinities and the last bits.
        tune: search for a faster schedule, for ten seconds or for so many, and remember it for this device.
        schedule: steps to use in place of the heuristics', in the form of `Compilation.schedule`.
        pipeline: the passes to run, made from `wb.pipeline()`.
        opt_level: 0 runs only the passes that lowering needs, and 3, the default, runs all.
        instruments: objects whose `before(name, ir)` and `after(step)` are called around each pass.
    """
    checked = Options.of(**options)
    if fn is None:
        return lambda function: fuse(function, **options)
    return fused(fn, Session(checked, name_of(fn)))


def fused(fn: Any, session: Session, limits: Limits = SHORT_LOOPS) -> Any:
    """A callable of the same kind as `fn`, so that it is copied and pickled in the same way."""
    if not callable(fn):
        raise FuseError(f"Expected a function of arrays, and got a {type(fn).__name__}.")
    if type(fn) is MethodType:
        return MethodType(fused(fn.__func__, session, limits), fn.__self__)
    if type(fn) is functools.partial:
        return functools.partial(fused(fn.func, session, limits), *fn.args, **fn.keywords)
    if type(fn := wrapper.unwrapped(fn)) is not FunctionType:
        return functools.partial(fused(_call, session, limits), fn)

    def make(function: FunctionType) -> FunctionType:
        return wrapper.wrapped(function, FusedFunction(function, session, limits))

    return wrapper.Namesake(fn, make) if wrapper.is_found_by_name(fn) else make(fn)


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def state_of(fn: Any) -> FusedFunction | None:
    """The state behind anything that `wb.fuse` has returned."""
    while type(fn) is functools.partial:
        fn = fn.func
    state = getattr(fn, "_fused", None)
    return state if type(state) is FusedFunction else None


def rebuilt(function: FunctionType, options: dict[str, Any]) -> Any:
    return fuse(function, **options)
