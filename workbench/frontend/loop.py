"""Record `wb.fori_loop` as one node.

The node passes its state by value, and every iteration has the same types. Python passes the arrays
themselves, of any type. Three things close that gap:

- A leaf of the state that the body hands back as it is, written or not, is not carried but captured.
- Where written buffers change places, as in `return b, a`, the body is as many iterations as bring them back.
- An iteration that differs from the later ones is peeled: it is traced as plain code, ahead of the loop.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.frontend import state as states
from workbench.frontend.control_flow import ControlFlow
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.recording import current_recording
from workbench.frontend.state import LeftToPython, frozen, is_label, type_of, with_leaves
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import leaves_of
from workbench.ir.basics import Shape
from workbench.ir.graph import base_of
from workbench.ir.node import Node

MAX_PEELED = 6
MAX_STEP = 4


class _Differs(Exception):
    """The next iteration is not like the one after it."""


class _TraceAgain(Exception):
    """The body has shown how it must be traced."""


@dataclass
class _Slot:
    """A leaf of the state: before the loop, at the top of the body and at its end."""

    initial: LazyArray
    parameter: Node
    result: LazyArray

    @property
    def order(self) -> Shape | None:
        return self.parameter.order


class Loop:
    def __init__(self, body: Callable[[Any, Any], Any], index_name: str, state_name: str) -> None:
        self._body, self._names = body, (index_name, state_name)
        self._entry = current_trace().node_count
        self._step = 1
        self._changing: set[int] = set()  # the numbers that are carried; the others stay known

    def run(self, trips: range, state: Any) -> Any:
        """Raises LeftToPython if Python has to run the loop."""
        last_to_peel = trips.start + MAX_PEELED
        while trips:
            try:
                if len(trips) % self._step:
                    raise _Differs("the body does not divide the trips")
                with ControlFlow("fori_loop") as control:
                    state, parts = self._record(control, trips, state)
                return states.with_new_arrays(state, parts)
            except _TraceAgain:
                continue
            except LeftToPython:
                raise
            except Exception as error:  # if the peeled iteration raises it too, Python gets to raise it
                if trips.start >= last_to_peel:
                    is_ours = type(error) is _Differs
                    raise LeftToPython(str(error) if is_ours else f"its body raises {type(error).__name__}") from None
            state, trips = self._body(trips[0], state), trips[1:]
        return states.with_new_arrays(state)

    def _record(self, control: ControlFlow, trips: range, state: Any) -> tuple[Any, list[LazyArray]]:
        slots = self._trace_body(control, trips, state)
        carried = {k: slot for k, slot in slots.items() if slot.result._node is not slot.parameter}
        self._lengthen_for_swaps(control, carried)
        self._require_same_types(control, carried)
        new = control.substitute({s.parameter: s.initial._as_node() for k, s in slots.items() if k not in carried})
        for slot in carried.values():
            slot.result._node = new.get(slot.result._as_node(), slot.result._node)
        self._require_values_suffice(control, list(carried.values()), [slot.initial for slot in slots.values()])

        initial, orders = [slot.initial for slot in carried.values()], [slot.order for slot in carried.values()]
        control.end_body([slot.result._as_node() for slot in carried.values()], orders)
        attrs = {"start": trips.start, "stop": trips.stop, "step": self._step}
        parts = control.finish([each._as_node() for each in initial], initial, orders, **attrs)
        leaves = dict(enumerate(leaves_of(state))) | dict(zip(carried, parts, strict=True))
        return with_leaves(state, leaves.values()), parts

    def _trace_body(self, control: ControlFlow, trips: range, state: Any) -> dict[int, _Slot]:
        """Returns the slots, by their place among the leaves."""
        shown, leaves = states.outline(state), leaves_of(state)
        initial = {k: frozen(leaf) for k, leaf in enumerate(leaves) if not is_label(leaf)}
        known = {k for k in initial if o.is_number(leaves[k])} - self._changing
        first, (index_name, state_name) = frozen(trips.start), self._names

        def run() -> dict[int, _Slot]:
            index: Any = control.parameter(first, index_name)
            index._bounds = trips.start, trips.stop - self._step
            names = {k: f"{state_name}_{k}" if leaves[1:] else state_name for k in initial if k not in known}
            given = {k: control.parameter(initial[k], name, _order_of(initial[k])) for k, name in names.items()}
            result = with_leaves(state, [given.get(k, leaf) for k, leaf in enumerate(leaves)])
            for offset in range(self._step):
                result = self._body(index + offset if offset else index, result)
            if states.outline(result) != shown:
                raise _Differs("its body gives other tuples, lists or dicts than it takes")
            results = leaves_of(result)
            if changed := {k for k in known if not states.is_same_constant(leaves[k], results[k])}:
                for k in changed:
                    _require_same_type(initial[k], frozen(results[k]))
                self._changing |= changed
                raise _TraceAgain
            return {k: _Slot(initial[k], each._as_node(), frozen(results[k])) for k, each in given.items()}

        recording = current_recording()
        repeats, recording.repeats = recording.repeats, recording.repeats * (len(trips) // self._step)
        try:
            slots: dict[int, _Slot] = control.body(run)
        finally:
            recording.repeats = repeats
        return slots

    def _lengthen_for_swaps(self, control: ControlFlow, carried: dict[int, _Slot]) -> None:
        comes_from = {slot.parameter: slot.result._as_node() for slot in carried.values()}

        def period(start: Node) -> int:
            node = start
            for length in range(1, len(comes_from) + 1):
                if (node := comes_from.get(node, node)) is start:
                    return length
            return 1

        step = math.lcm(*map(period, control.written & comes_from.keys()))
        if self._step == 1 < step <= MAX_STEP:
            self._step = step
            raise _TraceAgain

    @staticmethod
    def _require_same_types(control: ControlFlow, carried: dict[int, _Slot]) -> None:
        written = control.written
        for slot in carried.values():
            _require_same_type(slot.initial, slot.result)
            if not slot.initial._layout.steps_like(slot.result._layout.strides):
                raise _Differs("the layout of its state keeps changing")
            if slot.parameter in written and not slot.result._can_be_written:
                raise _Differs("its state becomes read-only")

    def _require_values_suffice(self, control: ControlFlow, carried: list[_Slot], state: list[LazyArray]) -> None:
        """Copies can stand for the carried arrays if no write to one of them, or to its memory, is seen elsewhere."""
        inside, written, may_share = set(control.nodes), control.written, current_recording().may_share
        by_parameter = {slot.parameter: slot for slot in carried}
        for slot in carried:
            outer = {base_of(each._as_node()) for each in (slot.initial, slot.result)} - inside
            if any(may_share(each, target) for each in outer for target in written - inside):
                raise _Differs("its state shares memory with an array that it writes to")

        peeled = set(o.build().nodes[self._entry :])
        at_start = Counter(base_of(each._as_node()) for each in state)
        at_end = Counter(base_of(slot.result._as_node()) for slot in carried)
        holders = [slot for slot in carried if slot.parameter in written]
        for slot in holders:  # grows by the slots whose memory is handed on to these
            before, after = base_of(slot.initial._as_node()), base_of(slot.result._as_node())
            if not (before in peeled and after in inside and at_start[before] == at_end[after] == 1):
                raise _Differs("it writes to a part of its state that other names can see")
            if after in by_parameter and all(by_parameter[after] is not each for each in holders):
                holders.append(by_parameter[after])


def _order_of(lazy: LazyArray) -> Shape | None:
    return o.normal_order(lazy._layout.order, lazy.shape)


def _require_same_type(before: LazyArray, after: LazyArray) -> None:
    if type_of(before) != type_of(after):
        raise _Differs(f"its body takes {type_of(before)} and gives {type_of(after)}")
