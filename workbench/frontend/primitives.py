"""`wb.cond` and `wb.fori_loop`: the `if` and the `for` that they stand for, and the nodes made of them."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.control_flow.branch import branch
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.builtin_calls import follows
from workbench.frontend.evaluator.containers import opened
from workbench.frontend.evaluator.counted import called
from workbench.frontend.evaluator.exits import Exits
from workbench.frontend.evaluator.frames import CONTENTS, new_cell
from workbench.frontend.evaluator.rolled import RolledLoop
from workbench.frontend.evaluator.storage import load, store
from workbench.frontend.lazy import LazyArray
from workbench.frontend.origins import callers_origin
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import map_leaves, repacked
from workbench.frontend.values import Closure, GraphBreak, Outside
from workbench.runtime.arrays import is_array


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


def with_new_arrays(tree: Any) -> Any:
    """A loop or a branch returns new arrays in C order. Otherwise their aliasing and layout would depend on data."""

    def new(leaf: Any) -> Any:
        if type(leaf) is Outside and isinstance(leaf.example, np.ndarray):
            raise GraphBreak(f"it cannot carry this {type(leaf.example).__name__}", needs_values=True)
        is_mutable = not leaf._is_scalar if type(leaf) is LazyArray else is_array(leaf) or isinstance(leaf, np.ndarray)
        return leaf.copy() if is_mutable else leaf

    return map_leaves(tree, new)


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


def _state(value: Any) -> Any:
    """One of the evaluator's values, in containers of its own."""
    return repacked(opened(value), current_trace().made)


def _followed(function: Any) -> Callable[..., Any]:
    """A function that the evaluator follows, as a body."""
    trace = current_trace()
    if not ops.truth(trace.call(callable, [function], {})):
        raise TypeError("a body is not a function")
    origin = trace.position, trace.origin

    def call(*args: Any) -> Any:
        result = _state(trace.call(function, list(_state(args)), {}))
        trace.position, trace.recording.build.origin = origin
        return result

    return call


@contextmanager
def _or_left_to_python(op: str) -> Iterator[None]:
    trace = current_trace()
    origin = trace.origin
    try:
        yield
    except Exception as error:
        is_about_effects = isinstance(error, GraphBreak) and error.is_about_effects
        why = error.reason if isinstance(error, GraphBreak) else f"its body raises {type(error).__name__}"
        where = f"line {trace.origin.line}: " if trace.origin != origin else ""
        stop = GraphBreak(
            f"wb.{op} is left to Python ({where}{why})", needs_values=not is_about_effects, may_be_error=True
        )
        stop.is_about_effects, trace.recording.build.origin = is_about_effects, origin
        raise stop from None


@follows(cond)
def _cond(pred: Any, true_fun: Any, false_fun: Any, *operands: Any) -> Any:
    ways = [partial(_followed(function), *operands) for function in (true_fun, false_fun)]
    if type(pred) is LazyArray and pred.size != 1:
        raise ValueError("the predicate has several values")
    if type(pred) is not LazyArray:
        return _state(with_new_arrays(ways[not ops.truth(pred)]()))
    with _or_left_to_python("cond"):
        return _state(branch(ops.lazy_truth(pred), [lambda way=way: _state(with_new_arrays(way())) for way in ways]))


@follows(fori_loop)
def _fori_loop(lower: Any, upper: Any, body_fun: Any, init_val: Any) -> Any:
    function = body_fun.example if type(body_fun) is Outside else body_fun
    code = function.code if type(function) is Closure else getattr(function, "__code__", None)
    index, name, *_ = (*(code.co_varnames[: code.co_argcount] if type(code) is CodeType else ()), "arg", "arg")
    source, body, state = called(range, [lower, upper], {}), _followed(body_fun), new_cell(_state(init_val))

    def trip(index: Any) -> None:
        store(state, CONTENTS, body(index, load(state, CONTENTS, name)), name)

    with _or_left_to_python("fori_loop"):
        RolledLoop(Exits(), trip, index).record(source.steps)
        return _state(with_new_arrays(load(state, CONTENTS, name)))
