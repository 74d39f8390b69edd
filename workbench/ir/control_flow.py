"""Control flow: `wb.fori_loop` and `wb.cond`, at every level.

A body is a closed program of the level that it sits in, so every pass runs on it unchanged.

    fori_loop(*carried, *captured)   one body: (index, *carried, *captured) -> the new carried values
    cond(predicate, *captured)       two bodies: (*captured) -> results of the same types

In a Graph, each is a node with the attribute `bodies` and, for a loop, `start`, `stop` and `step`.
`part` nodes read its results, which are new arrays. As traced, a body may write to what it captures;
carried values are passed by value. After `remove_inplace`, whatever it wrote is one more result.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from workbench.ir.basics import Array
from workbench.ir.graph import Graph, base_of
from workbench.ir.node import Node

RunBody: TypeAlias = Callable[[Sequence[Array]], list[Array]]


def trips_of(control: Node) -> range | None:
    return range(control["start"], control["stop"], control["step"]) if control.op == "fori_loop" else None


def written_by(node: Node) -> list[Node]:
    """The arrays whose memory a node changes, as seen from the graph that it is in."""
    if node.kind == "inplace":
        return [base_of(node.args[0])]
    return [node.args[position] for position in written_operands(node)]


def written_operands(control: Node) -> list[int]:
    """The positions of the captured operands that some body writes to."""
    positions: set[int] = set()
    for body in control.bodies:
        first = len(body.outputs) if control.op == "fori_loop" else 1
        written, shift = written_inputs(body), len(body.inputs) - len(control.args)
        positions.update(i for i in range(first, len(control.args)) if i + shift in written)
    return sorted(positions)


def written_inputs(graph: Graph) -> frozenset[int]:
    bases = {base for node in graph.nodes for base in written_by(node)}
    return frozenset(i for i, node in enumerate(graph.inputs) if node in bases)


def run_control_flow(
    trips: range | None, bodies: Sequence[RunBody], operands: Sequence[Array], results: int
) -> list[Array]:
    """What a loop or a branch means. The interpreters and the host plan differ only in how they run a body."""
    if trips is None:
        return bodies[0 if operands[0] else 1](operands[1:])
    carried, captured = list(operands[:results]), operands[results:]
    for index in trips:
        carried = bodies[0]([np.int64(index), *carried, *captured])
    return carried
