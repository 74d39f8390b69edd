"""What loops and branches share: recording a body, and taking it back if it cannot be compiled.

nesting.py shows how each lies in the recording.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any

from workbench.frontend.lazy import LazyArray
from workbench.frontend.state import LeftToPython, standing_for
from workbench.frontend.trace import current_trace
from workbench.frontend.values import GraphBreak
from workbench.ir.basics import BOOL, SEVERAL, Shape
from workbench.ir.graph import base_of
from workbench.ir.layout import Layout
from workbench.ir.node import Node


class ControlFlow:
    """The context in which one loop or branch is recorded. If that fails, nothing of it stays."""

    def __init__(self, op: str) -> None:
        self._trace, self._op = current_trace(), op
        self._recording = recording = self._trace.recording
        self._build, self._first, self._origin = recording.build, len(recording.build.nodes), recording.build.origin
        self._undo, self._inside = recording.checkpoint(), self._trace.in_body()

    def __enter__(self) -> "ControlFlow":
        self._inside.__enter__()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._inside.__exit__(None, None, None)
        if error is not None:
            self._undo()
        if isinstance(error, GraphBreak):
            raise LeftToPython(f"line {self._trace.origin.line}: {error.reason}", error.is_about_effects) from None

    @property
    def nodes(self) -> list[Node]:
        return self._build.nodes[self._first :]

    @property
    def written(self) -> set[Node]:
        return {base_of(node.args[0]) for node in self.nodes if node.kind == "inplace"}

    def body(self, run: Callable[[], Any]) -> Any:
        """Record a body. `run` must freeze what it returns."""
        self._build.add(self._op, [], SEVERAL, (), mark="begin")
        checks, first = self._recording.checks, len(self._recording.checks)
        results = run()
        self._build.origin = self._origin
        checks[first:] = [(self._flag_for(failed), error, message) for failed, error, message in checks[first:]]
        return results

    def end_body(self, results: Sequence[Node], orders: Sequence[Shape | None]) -> Node:
        return self._build.add(self._op, results, SEVERAL, (), mark="end", orders=tuple(orders))

    def parameter(self, initial: LazyArray, name: str, order: Shape | None = None) -> LazyArray:
        node = self._build.add("input", [], initial.dtype, initial.shape, order)
        self._recording.names[node], self._recording.initial[node] = name, initial._as_node()
        return standing_for(node, initial, initial._layout, initial._can_be_written)

    def substitute(self, values: Mapping[Node, Node]) -> dict[Node, Node]:
        """Put outer values in the place of some parameters. Returns what has become of each node that changed."""
        new, nodes, names = dict(values), [node for node in self.nodes if node not in values], self._recording.names
        for node in nodes:
            if any(arg in new for arg in node.args):
                new[node] = replace(node, args=tuple(new.get(arg, arg) for arg in node.args))
                names.update({new[node]: names[node]} if node in names else {})
        self._build.nodes[self._first :] = [new.get(node, node) for node in nodes]
        return new

    def finish(
        self, operands: Sequence[Node], like: Sequence[LazyArray], orders: Sequence[Shape | None], **attrs: Any
    ) -> list[LazyArray]:
        """Add the loop or the branch itself, and return its results."""
        self._check_writes()
        control = self._build.add(self._op, operands, SEVERAL, (), **attrs)
        results = []
        for index, (each, order) in enumerate(zip(like, orders, strict=True)):
            part = self._build.add("part", [control], each.dtype, each.shape, order, index=index)
            results.append(standing_for(part, each, Layout.dense(each.dtype, each.shape, order)))
        return results

    def _check_writes(self) -> None:
        arrays = self._recording.arrays
        for target in self.written & arrays.keys():
            if self._trace.was_made_in_body(arrays[target]):  # each run of the body would have to make it anew
                raise LeftToPython("it writes to an array that NumPy made for it")
            self._recording.note_write(target)

    def _flag_for(self, failed: Node) -> Node:
        """An outer flag, which is set if a check fails in any run of the body."""
        flag = self._build.add("copy", [self._build.constant(False, BOOL)], BOOL, ())
        self._build.nodes[self._first : self._first] = [self._build.nodes.pop(-2), self._build.nodes.pop()]
        self._build.add("logical_or_", [flag, failed], BOOL, ())
        self._recording.names[flag] = "failed"
        return flag
