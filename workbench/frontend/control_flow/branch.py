"""Record a choice whose condition is computed. Both ways are traced, and the variables that they set are merged."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

from workbench.frontend.control_flow import forms
from workbench.frontend.control_flow.bodies import Body, assign_all, describer, parts_of, taken_back_on_failure
from workbench.frontend.evaluator.storage import peek
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.recording import current_recording
from workbench.frontend.trace import current_trace
from workbench.frontend.values import GraphBreak, Raises, TypeChanges
from workbench.ir.basics import BOOL, SEVERAL
from workbench.ir.node import Node
from workbench.ir.ops import POINTWISE
from workbench.ir.sizes import typical

MAX_SPECULATED_COST = 32  # instructions of both ways together, that cost less than a branch which is hard to predict
MAX_NEEDLESS_ELEMENTS = 4096  # take about as long to copy as a graph break does


def branch(test: LazyArray, ways: Sequence[Callable[[], Any]], is_one_operation: bool = False) -> Any:
    """`ways[0]() if test else ways[1]()`. If that raises, nothing of it has been recorded."""
    with taken_back_on_failure():
        recording, flag = current_recording(), test._as_node()
        first_symbol, outcomes = recording.symbol_count, list(map(_tried, ways))
        bodies = [each for each in outcomes if isinstance(each, Body)]
        if len(bodies) == 2:
            return _merged(flag, bodies, first_symbol, math.inf if is_one_operation else MAX_SPECULATED_COST)
        error = next(each for each in outcomes if not isinstance(each, Body))
        if not bodies:
            raise error
        # Python meets the error itself, if the run ever takes that way.
        failed = flag if error is outcomes[0] else o.build().pointwise("logical_not", flag)
        recording.require(failed, *_failure(error))
        return _inlined(bodies[0])


def _tried(way: Callable[[], Any]) -> Body | Exception:
    try:
        with taken_back_on_failure():
            return Body.of(way)
    except (Raises, AssertionError, NameError) as error:
        return error


def _failure(error: Exception) -> tuple[type[Exception], str]:
    return (RuntimeError, "the code raises an exception") if isinstance(error, Raises) else (type(error), "it fails")


def _inlined(body: Body) -> Any:
    o.build().nodes += body.nodes
    assign_all(body.scope.values)
    return body.result


def _merged(flag: Node, bodies: Sequence[Body], first_symbol: int, budget: float) -> Any:
    if _do_the_same(*bodies):
        return _inlined(bodies[0])
    places, found = list({**bodies[0].scope.values, **bodies[1].scope.values}), describer(bodies, (), first_symbol)
    before = {place: peek(place) for place in places if any(place not in body.scope.values for body in bodies)}
    values = [[body.result, *((before | body.scope.values)[place] for place in places)] for body in bodies]
    olds = [forms.UNDEFINED, *(before.get(place, forms.UNDEFINED) for place in places)]
    merged = [
        found.joined(found.form_of(a, old), found.form_of(b, old)) for a, b, old in zip(*values, olds, strict=True)
    ]
    if isinstance(merged[0], forms.Lost | forms.Optional):
        first, second = (str(found.typed(body.result)) for body in bodies)
        differs = f"one way gives {first}, and the other {second}"
        raise TypeChanges(differs if first != second else f"what it gives would be {merged[0]}")
    slots = [slot for form in merged for slot in form.slots]
    _refuse_needless_copies(bodies, slots)
    states = [body.state(merged, each, [None] * len(slots)) for body, each in zip(bodies, values, strict=True)]
    if _are_cheap_scalars(bodies, budget) and not any(slot.is_mutable or slot.shape for slot in slots):
        parts = _speculated(flag, bodies, states)
    else:
        parts = _branched(flag, bodies, states, slots)
    nodes = iter(parts)
    result, *news = (form.value(nodes) for form in merged)
    assign_all(dict(zip(places, news, strict=True)))
    return result


def _refuse_needless_copies(bodies: Sequence[Body], slots: Sequence[forms.Slot]) -> None:
    """Each way fills the whole state. If Python's might touch no large array at all, a graph break costs less."""

    def largest(nodes: Sequence[Node]) -> int:
        work = (node for node in nodes if node.kind not in ("view", "source"))
        return max((typical(each.size) for node in work for each in (node, *node.args)), default=0)

    trace, size = current_trace(), max((typical(math.prod(slot.shape)) for slot in slots), default=0)
    if trace.is_forced or trace.loop_depth or size <= MAX_NEEDLESS_ELEMENTS:
        return
    if size > 2 * max(largest(o.build().nodes), min(largest(body.nodes) for body in bodies)):
        raise GraphBreak("one way would have to copy a large array")


def _branched(flag: Node, bodies: Sequence[Body], states: list[list[Node]], slots: list[forms.Slot]) -> list[Node]:
    """A value that one way leaves as it was is the initial state, so that this way has nothing to copy."""
    recording, inside = current_recording(), {node for body in bodies for node in body.nodes}
    kept = (next((node for node in pair if node not in inside), None) for pair in zip(*states, strict=True))
    initial = [node or slot.blank() for node, slot in zip(kept, slots, strict=True)]
    for body, state in zip(bodies, states, strict=True):
        body.insert("if", (), state, slots)
    return parts_of(recording.build.add("if", [*initial, flag], SEVERAL, ()), slots)


def _are_cheap_scalars(bodies: Sequence[Body], budget: float) -> bool:
    nodes = [node for body in bodies for node in body.nodes if node.kind != "view"]
    is_harmless = all(node.kind in ("source", "pointwise") or node.op in ("copy", "require") for node in nodes)
    costs = (POINTWISE[node.op].cost for node in nodes if node.kind == "pointwise")
    is_scalar = not any(node.shape or "on_sizes" in node.attrs for node in nodes)
    return is_harmless and is_scalar and sum(costs) <= budget


def _speculated(flag: Node, bodies: Sequence[Body], states: list[list[Node]]) -> list[Node]:
    """Compute both ways, and choose among the values. This is *if-conversion*."""
    build = o.build()
    for body, is_first in zip(bodies, (True, False), strict=True):
        for node in body.nodes:
            if node.op == "require":
                taken = flag if is_first else build.pointwise("logical_not", flag)
                node = replace(node, args=(build.pointwise("logical_and", taken, node.args[0], dtype=BOOL),))
            build.nodes.append(node)
    return [a if a is b else build.pointwise("where", c, a, b) for c, a, b in zip(repeat(flag), *states, strict=False)]


def _do_the_same(first: Body, second: Body) -> bool:
    """Whether two ways record equal operations, as one statement often does for `0.0` and for `np.float64(0)`."""
    numbers: dict[Hashable, int] = {}

    def summary(body: Body) -> Hashable:
        known: dict[Node, int] = {}
        effects: list[int] = []
        for node in body.nodes:
            key = node.meaning, node.order, len(effects), *(known.get(arg, arg) for arg in node.args)
            known[node] = numbers.setdefault(key, len(numbers))
            effects += [known[node]] if node.kind in ("inplace", "check", "multiple") else []
        result = body.result
        if o.is_lazy(result) and result._node in known and not result._kinds:
            return (*effects, known[result._node], result._type, result._bounds)
        return (*effects, id(result))

    return not (first.scope.values or second.scope.values) and summary(first) == summary(second)
