"""`with`. A region runs whole or not at all, and raises nothing. So a manager that only handles errors does nothing."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.frontend.evaluator.attributes import type_of
from workbench.frontend.evaluator.operations import call_special, known
from workbench.frontend.trace import current_trace
from workbench.frontend.values import GraphBreak, Instance, Outside, Symbolic

QUIET_MODES = ("ignore", "warn")


@dataclass(eq=False, repr=False)
class Manager(Symbolic):
    is_errstate: bool = False


def errstate(**modes: Any) -> Manager:
    given = known(modes)
    if not given.keys() <= {"all", "divide", "over", "under", "invalid"} or not set(given.values()) <= {*QUIET_MODES}:
        raise GraphBreak("np.errstate says to raise or to call, which only NumPy can do")
    return Manager(is_errstate=True)


MANAGERS: dict[Any, Callable[..., Manager]] = {
    np.errstate: errstate,
    contextlib.suppress: lambda *errors: Manager(),
    contextlib.nullcontext: lambda: Manager(),
}


def enter(manager: Any) -> Any:
    trace = current_trace()
    trace.has_handlers = True
    if type(manager) is Manager:
        trace.quiet_depth += manager.is_errstate
        return None
    if type(manager) not in (Outside, Instance):
        raise GraphBreak("this context manager is not followed")
    if not hasattr(type_of(manager), "__exit__"):
        raise TypeError("it is no context manager")
    return call_special(manager, "__enter__")


def leave(manager: Any) -> None:
    if type(manager) is Manager:
        current_trace().quiet_depth -= manager.is_errstate
    else:
        call_special(manager, "__exit__", None, None, None)
