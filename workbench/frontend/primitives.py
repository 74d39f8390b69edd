"""`wb.cond` and `wb.fori_loop`: the `if` and the `for` that they stand for, and the nodes made of them."""

import operator
from collections.abc import Callable
from types import CodeType
from typing import Any

from workbench.errors import FuseError
from workbench.frontend.branch import traced_cond
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.arrays import value_of
from workbench.frontend.evaluator.builtin_calls import follows
from workbench.frontend.lazy import LazyArray
from workbench.frontend.loop import Loop
from workbench.frontend.origins import callers_origin
from workbench.frontend.recording import current_recording
from workbench.frontend.state import LeftToPython, as_state, repacked, with_new_arrays
from workbench.frontend.trace import current_trace
from workbench.frontend.values import Closure, GraphBreak, Outside


def cond(pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, with copies of the arrays in the result.

    In fused code, both branches are compiled, and there is no graph break at `pred`.
    """
    _require_functions("cond", true_fun=true_fun, false_fun=false_fun)
    if getattr(pred, "size", 1) != 1:
        way_out = "Give it one value, as from `.any()`, or use np.where"
        raise _misuse("cond", f"`pred` has the shape {pred.shape}. {way_out}.")
    return with_new_arrays((true_fun if pred else false_fun)(*repacked(operands)))


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """`for i in range(lower, upper): val = body_fun(i, val)`, from `init_val`. Returns `val`, its arrays copied.

    In fused code, the body is compiled once, whatever the number of trips.
    """
    _require_functions("fori_loop", body_fun=body_fun)
    trips, state = range(_bound("lower", lower), _bound("upper", upper)), repacked(init_val)
    for index in trips:
        state = body_fun(index, state)
    return with_new_arrays(state)


def _bound(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise _misuse("fori_loop", f"`{name}` is not an integer. Give it one, as to `range`.") from None


def _require_functions(op: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise _misuse(op, f"`{name}` is not a function. Give it the function itself, and not its result.")


def _misuse(op: str, problem: str) -> FuseError:
    return FuseError(f"wb.{op} cannot run {callers_origin()}\n{problem}")


def _followed(function: Any) -> Callable[..., Any]:
    """A function that the evaluator follows, as a body."""
    trace = current_trace()
    if not ops.truth(trace.call(callable, [function], {})):
        raise TypeError("a body is not a function")
    origin = trace.position, trace.origin

    def call(*args: Any) -> Any:
        result = as_state(trace.call(function, list(repacked(args, trace.made)), {}))
        trace.position, trace.recording.build.origin = origin
        return result

    return call


def _left_to_python(op: str, refusal: LeftToPython) -> GraphBreak:
    reason = f"wb.{op} is left to Python ({refusal})"
    stop = GraphBreak(reason, needs_values=not refusal.is_about_effects, may_be_error=True)
    stop.is_about_effects = refusal.is_about_effects
    return stop


@follows(cond)
def _cond(pred: Any, true_fun: Any, false_fun: Any, *operands: Any) -> Any:
    branches, origin = (_followed(true_fun), _followed(false_fun)), current_trace().origin
    if type(pred) is not LazyArray:
        return with_new_arrays(branches[not ops.truth(pred)](*as_state(operands)))
    if pred.size != 1:
        raise ValueError("the predicate has several values")
    try:
        return repacked(traced_cond(pred, branches, as_state(operands)), current_trace().made)
    except LeftToPython as refusal:
        current_recording().build.origin = origin
        raise _left_to_python("cond", refusal) from None


@follows(fori_loop)
def _fori_loop(lower: Any, upper: Any, body_fun: Any, init_val: Any) -> Any:
    reason, origin = "wb.fori_loop needs the value of a bound", current_trace().origin
    trips = range(*(value_of(x, reason) if type(x) is LazyArray else ops.known(x) for x in (lower, upper)))
    function = body_fun.example if type(body_fun) is Outside else body_fun
    code = function.code if type(function) is Closure else getattr(function, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if type(code) is CodeType else ()
    try:
        state = Loop(_followed(body_fun), *(*names, "arg", "arg")[:2]).run(trips, as_state(init_val))
    except LeftToPython as refusal:
        current_recording().build.origin = origin
        raise _left_to_python("fori_loop", refusal) from None
    return repacked(state, current_trace().made)
