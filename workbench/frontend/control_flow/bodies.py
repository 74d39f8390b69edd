"""What loops and branches share: recording a body apart, and putting it in place. nesting.py shows how they lie."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from workbench.frontend.control_flow.forms import Describer, Form, Slot
from workbench.frontend.evaluator.storage import peek, store
from workbench.frontend.recording import current_recording
from workbench.frontend.trace import Place, Scope, current_trace
from workbench.frontend.values import UNREAD, GraphBreak
from workbench.ir.basics import SEVERAL
from workbench.ir.graph import base_of
from workbench.ir.node import Node


@dataclass
class Body:
    """The nodes of one way through, which are not yet in the recording, and what it did to the variables."""

    nodes: list[Node]
    scope: Scope
    result: Any

    @staticmethod
    def of(run: Callable[[], Any]) -> "Body":
        trace, recording = current_trace(), current_recording()
        first, position, origin = len(recording.build.nodes), trace.position, trace.origin
        with trace.in_body() as scope:
            result = run()
        trace.position, recording.build.origin = position, origin
        body = Body(recording.cut(first), scope, result)
        for target in body.written & recording.arrays.keys():
            if id(recording.arrays[target]) in scope.young:  # each run of the body would have to make it anew
                raise GraphBreak("it writes to an array that NumPy made for it")
        return body

    @property
    def written(self) -> set[Node]:
        return {base_of(node.args[0]) for node in self.nodes if node.kind == "inplace"}

    def state(self, forms: Sequence[Form], values: Sequence[Any], old: Sequence[Node | None]) -> list[Node]:
        """Extend it by the nodes that pass these values on."""
        recording, slots = current_recording(), iter(old)
        first = len(recording.build.nodes)
        with current_trace().in_body():
            nodes = [node for form, value in zip(forms, values, strict=True) for node in form.nodes(value, slots)]
        self.nodes += recording.cut(first)
        return nodes

    def insert(self, op: str, parameters: Sequence[Node], state: Sequence[Node], slots: Sequence[Slot]) -> None:
        build = current_recording().build
        build.add(op, [], SEVERAL, (), mark="begin")
        build.nodes += [*parameters, *self.nodes]
        build.add(op, state, SEVERAL, (), mark="end", orders=tuple(slot.order for slot in slots))


def describer(bodies: Sequence[Body], parameters: Sequence[Node], first_symbol: int) -> Describer:
    inside = [*parameters, *(node for body in bodies for node in body.nodes)]
    values = [[body.result, *body.scope.values.values()] for body in bodies]
    return Describer(inside, first_symbol, lambda made: any(id(made) in body.scope.young for body in bodies), values)


def parts_of(control: Node, slots: Sequence[Slot]) -> list[Node]:
    recording = current_recording()
    parts = [recording.build.part(control, i, slot.dtype, slot.shape, slot.order) for i, slot in enumerate(slots)]
    recording.by_value.update(part for part, slot in zip(parts, slots, strict=True) if slot.is_mutable)
    return parts


def assign_all(values: Mapping[Place, Any]) -> None:
    names = current_recording().names
    for place, value in values.items():
        if (node := getattr(value, "_node", None)) and not place.name.startswith("."):
            names.setdefault(node, place.name)
        if value is not UNREAD and value is not peek(place, is_read=False):
            store(place.holder, place.key, value, place.name)


@contextmanager
def taken_back_on_failure() -> Iterator[None]:
    undo = current_recording().checkpoint()
    try:
        current_recording().flush_checks()  # a body must not run on values that have failed one
        yield
    except Exception:
        undo()
        raise


def tentatively(run: Callable[[], Any]) -> Any:
    """Record plain code. If that fails, nothing of it stays, in the recording or in any variable."""
    with taken_back_on_failure(), current_trace().in_body() as scope:
        result = run()
    assign_all(scope.values)
    return result


def dry_run(run: Callable[[], Any]) -> None:
    """See whether some code can be recorded, and keep nothing of it."""
    undo = current_recording().checkpoint()
    try:
        current_recording().flush_checks()
        with current_trace().in_body():
            run()
    finally:
        undo()
