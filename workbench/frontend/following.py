"""Start the evaluator on one call."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.frontend import keys  # noqa: F401  (it registers the handlers of random keys)
from workbench.frontend.evaluator import calls
from workbench.frontend.guards import Guards, History
from workbench.frontend.trace import ANY_LOOP, Limits, Trace
from workbench.frontend.values import GraphBreak


def new_trace(package: str, limits: Limits = ANY_LOOP, history: History | None = None) -> Trace:
    return Trace(Guards(history), calls.call, package, limits)


def package_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__module__", None) or "__main__").partition(".")[0]


def read_scope(trace: Trace, scope: Sequence[Any], paths: Sequence[str]) -> list[Any]:
    return [trace.guards.read(f"scope[{i}]", *pair) for i, pair in enumerate(zip(scope, paths, strict=False))]


def as_break(error: Exception, trace: Trace) -> GraphBreak:
    """Whatever stops the evaluator, Python runs the statement. If that is an error, Python raises it."""
    stop = error if isinstance(error, GraphBreak) else GraphBreak(f"it may raise {type(error).__name__}")
    stop.origin, stop.error = trace.origin, None if stop is error else error
    error.__traceback__ = error.__context__ = None  # whose frames would keep the traced arrays alive
    return stop
