"""The graph that a trace is building."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from workbench.driver.program import Check, Program, Result
from workbench.frontend.nesting import nested
from workbench.ir.basics import BOOL, Array, Names
from workbench.ir.graph import Builder, Graph, Output, base_of, views_to
from workbench.ir.node import Node
from workbench.runtime.arrays import address, layout_of, overlap, signature_of

this_thread = threading.local()  # its `trace` is the one under way


class Unsupported(Exception):
    """The graph cannot express this operation. NumPy or CuPy will run it, at a graph break."""


@dataclass(frozen=True)
class Operation:
    """One call of NumPy's, and the nodes that stand for it."""

    name: str
    nodes: Sequence[Node]
    repeats: int  # the trips of the `wb.fori_loop` around it

    @property
    def computes(self) -> bool:
        return any(node.kind not in ("view", "source") for node in self.nodes)


class Recording:
    def __init__(self) -> None:
        self.build = Builder()
        self.arrays: dict[Node, Array] = {}  # of the inputs
        self.names: dict[Node, str] = {}
        self.operations: list[Operation] = []
        self.repeats = 1
        self.checks: list[tuple[Node, type[Exception], str]] = []
        self.initial: dict[Node, Node] = {}  # for each parameter of a loop's body, its value in the first iteration
        self._inputs: dict[int, Node] = {}
        self.written: set[Node] = set()
        self.is_spelling = False  # true while one operation is being recorded
        self.has_numbers = False  # whether any lazy array has stood for a Python number

    def note_operation(self, name: str, first_node: int) -> None:
        self.operations.append(Operation(name, self.build.nodes[first_node:], self.repeats))

    def input(self, array: Array, name: str | None) -> Node:
        if id(array) not in self._inputs:
            for written in self.written:
                _require_expressible(self.arrays[written], array)
            node = self._inputs[id(array)] = Node("input", (), array.dtype, array.shape)
            self.arrays[node], self.names[node] = array, name or "array"
        return self._inputs[id(array)]

    def checkpoint(self) -> Callable[[], None]:
        """Returns a function that takes back whatever has been recorded since."""
        nodes, checks, operations = len(self.build.nodes), len(self.checks), len(self.operations)
        inputs = dict(self.arrays), dict(self._inputs), set(self.written)

        def undo() -> None:
            del self.build.nodes[nodes:], self.checks[checks:], self.operations[operations:]
            self.arrays, self._inputs, self.written = inputs

        return undo

    def may_share(self, a: Node, b: Node) -> bool:
        """Whether two arrays may have memory in common. A loop's parameter may turn out to be its initial value."""
        a, b = base_of(a), base_of(b)
        if a is not b and (a in self.initial or b in self.initial):
            return self.may_share(self.initial.get(a, a), self.initial.get(b, b))
        return a is b or (a in self.arrays and b in self.arrays and overlap(self.arrays[a], self.arrays[b]))

    def has_written(self, array: Array) -> bool:
        return any(overlap(self.arrays[node], array) for node in self.written)

    def note_write(self, target: Node) -> None:
        base = base_of(target)
        if base in self.arrays and base not in self.written:
            if not layout_of(self.arrays[base]).nests:
                raise Unsupported("it writes to an array whose elements may overlap each other")
            for node, array in self.arrays.items():
                if node is not base:
                    _require_expressible(self.arrays[base], array)
            self.written.add(base)

    def program(self, wanted: Sequence[tuple[Node, Any, tuple[bool, bool]]]) -> Program:
        """`wanted` has the node and the array module of each result, and whether it is a scalar and a Python number."""
        nodes = self._nodes_that_undo_on_failure() if self.checks and self.written else self.build.nodes
        modules = {base_of(node): xp for node, xp, _ in wanted if base_of(node).op != "input"}
        for node in modules:
            self.names.setdefault(node, "out")
        modules.update({node: np for node, _, _ in self.checks})
        indices = {node: [index for view in views_to(node) for index in view.args[1:]] for node, _, _ in wanted}
        modules.update({index: np for each in indices.values() for index in each})

        names, new = Names(), {}
        written = {i for i, node in enumerate(self.arrays) if node in self.written}
        for node, fact in zip(self.arrays, signature_of(list(self.arrays.values()), written), strict=True):
            new[node] = replace(node, name=names.fresh(self.names[node]), attrs={"input": fact})
        # The user's names go to the arrays that are kept first, and constants are printed by value.
        kept = {node: names.fresh(self.names.get(node, "%")) for node in modules}
        for node in nodes:
            name = kept.get(node) or names.fresh("%c" if node.op == "constant" else self.names.get(node, "%"))
            new[node] = replace(node, name=name, args=tuple(new[arg] for arg in node.args))

        outputs = tuple(Output(new[node].name, new[node], node.order) for node in modules)
        graph = Graph(tuple(new[node] for node in self.arrays), tuple(new[node] for node in nodes), outputs)
        position = {node: i for i, node in enumerate([*self.arrays, *modules])}
        chosen = {node: tuple(position[index] - len(self.arrays) for index in indices[node]) for node in indices}
        results = (Result(position[base_of(n)], tuple(views_to(n)), *form, chosen[n]) for n, _, form in wanted)
        checks = (Check(position[node] - len(self.arrays), error, message) for node, error, message in self.checks)
        return Program(nested(graph), tuple(modules.values()), tuple(results), tuple(checks))

    def _nodes_that_undo_on_failure(self) -> list[Node]:
        """If a check fails, Python runs the region from its start, and must find the inputs as they were.

        So the graph ends by putting their old values back in that case. Nothing is in fact written twice:
        `remove_inplace` makes one choice between the old value and the new, which has to wait for the checks.
        """
        before, after = Builder(), Builder()
        failed, *others = (flag for flag, _, _ in self.checks)
        before.origin = after.origin = failed.origin
        for flag in others:
            failed = after.pointwise("logical_or", failed, flag, dtype=BOOL)
        pieces: dict[Any, tuple[Node, list[Node]]] = {}
        for target in (node.args[0] for node in self.build.nodes if node.kind == "inplace"):
            path = list(takewhile(lambda view: view.op in ("slice", "transpose", "reshape"), views_to(target)))
            pieces[base_of(target), *(view.meaning for view in path)] = base_of(target), path
        for piece, path in pieces.values():
            if piece in self.written:
                for view in path:
                    piece = before.keep(replace(view, args=(piece,)))
                old = before.add("copy", [piece], piece.dtype, piece.shape)
                after.add("masked_fill_", [piece, old, failed], piece.dtype, piece.shape)
        return [*before.nodes, *self.build.nodes, *after.nodes]


def current_recording() -> Recording:
    recording: Recording = this_thread.trace.recording
    return recording


def _require_expressible(written: Array, other: Array) -> None:
    if not overlap(written, other):
        return
    if written.dtype != other.dtype or (address(written) - address(other)) % other.itemsize:
        raise Unsupported("it writes to memory that is also read as another dtype")
