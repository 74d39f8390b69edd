"""Control flow: `for`, `while` and `if`, and the checks that can end a run.

In a Graph, all three are nodes of one form. A body is a closed graph, so every pass runs on it unchanged.

    for(*state, *captured)     one body: (*state, *captured) -> the new state. It sees the loop's index as a symbol
    while(*state, *captured)   the same, with no index
    if(*state, *captured)      two bodies of that form. The last operand chooses the first or the second

A loop with the attribute `until` ends as soon as its first state is true. `part` nodes read the final state, which is
passed by value. As traced, a body may write to what it captures. After `remove_inplace`, that is state too.

    require(failed)            ends the run with `CheckFailed`, before any input has been written
    bind(value)                gives a symbol its value. A `require` ahead of it has seen to its range
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from workbench.ir.graph import Graph, base_of
from workbench.ir.indices import Symbol
from workbench.ir.node import Node
from workbench.ir.sizes import Size, Values, typical, with_symbols

CONTROL_FLOW = ("for", "while", "if")
TYPICAL_WHILE = 50  # trips, for cost models


class CheckFailed(Exception):
    """NumPy would have raised `error`, or the data is not as the compiler assumed. Python has to run the code."""

    def __init__(self, error: type[Exception], message: str) -> None:
        super().__init__(error, message)
        self.error, self.message = error, message


@contextmanager
def raising_as_numpy() -> Iterator[None]:
    """For a program that is run by itself, with no Python to fall back on."""
    try:
        yield
    except CheckFailed as failure:
        raise failure.error(failure.message) from None


@dataclass(frozen=True)
class Trips:
    """`for index in range(start, stop, step)`."""

    index: Symbol
    start: Size
    stop: Size
    step: int = 1

    @property
    def count(self) -> Size:
        """It is negative where the range is the wrong way round."""
        distance = self.stop - self.start if self.step > 0 else self.start - self.stop
        return (distance + abs(self.step) - 1) // abs(self.step)

    @property
    def last(self) -> Size:
        """The index of the last trip, if there is one."""
        return self.start + (self.count - 1) * self.step

    @property
    def ends(self) -> tuple[Size, ...]:
        """As `range` would be given them."""
        if self.step != 1:
            return self.start, self.stop, self.step
        return (self.stop,) if self.start == 0 else (self.start, self.stop)

    def __str__(self) -> str:
        return f"{self.index} in range({', '.join(map(str, self.ends))})"


def typical_trips(kind: str, trips: Trips | None) -> int:
    """How often a cost model takes a body to run."""
    return 1 if kind == "if" else max(typical(trips.count), 0) if trips else TYPICAL_WHILE


def each_trip(trips: Trips | None, values: Values, is_over: Callable[[], object]) -> Iterator[Values]:
    """What a loop means, for the interpreters: the symbols' values on each trip."""
    for index in range(*with_symbols(trips.ends, values)) if trips else itertools.count():
        if is_over():
            return
        yield {**values, trips.index: index} if trips else values


def resolved(node: Node, values: Values) -> Node:
    """A node with numbers for the sizes in its shape and its attributes."""
    attrs = {name: with_symbols(value, values) for name, value in node.attrs.items()}
    return replace(node, shape=with_symbols(node.shape, values), attrs=attrs)


def state_count(control: Node) -> int:
    return len(control.bodies[0].outputs)


def written_by(node: Node) -> list[Node]:
    """The arrays whose memory a node changes, as seen from the graph that it is in."""
    if node.kind == "inplace":
        return [base_of(node.args[0])]
    return [node.args[position] for position in written_operands(node)]


def written_operands(control: Node) -> list[int]:
    """The positions of the captured operands that some body writes to."""
    return sorted({i for body in control.bodies for i in written_inputs(body) if i >= len(body.outputs)})


def written_inputs(graph: Graph) -> frozenset[int]:
    bases = {base for node in graph.nodes for base in written_by(node)}
    return frozenset(i for i, node in enumerate(graph.inputs) if node in bases)
