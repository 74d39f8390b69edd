"""Which scalars are constants in a kernel, and which are its arguments."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from workbench.ir.basics import Names
from workbench.ir.graph import Graph, Node
from workbench.ir.layout import Input, Layout

MAX_REMEMBERED_GRAPHS = 64
MAX_VALUES_ON_A_LINE = 16  # more than a formula has, so a loop must be changing it


class ChangingScalars:
    """Makes a constant a kernel argument once it has changed: from one run to the next, or along a loop."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, list[bytes | None]] = {}  # None stands for a value that has changed
        self._in_loops: set[Hashable] = set()

    def _changing_in_loops(self, graph: Graph) -> set[Node]:
        operands: dict[Hashable, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for position, arg in enumerate(node.args):
                if arg.op == "constant":
                    operands[node.origin, node.op, position].append(arg)
        for place, constants in operands.items():
            if len({constant.meaning for constant in constants}) > MAX_VALUES_ON_A_LINE:
                self._in_loops.add(place)
        return {constant for place in operands.keys() & self._in_loops for constant in operands[place]}

    def lift(self, graph: Graph) -> tuple[Graph, list[np.generic]]:
        constants = [node for node in graph.nodes if node.op == "constant"]
        if not constants:
            return graph, []
        key = graph.key(lambda node: node.dtype if node.op == "constant" else node.meaning)
        values = [node["value"].tobytes() for node in constants]
        before = self._seen.pop(key, values)
        self._seen[key] = now = [new if new == old else None for new, old in zip(values, before, strict=True)]
        if len(self._seen) > MAX_REMEMBERED_GRAPHS:
            self._seen.pop(next(iter(self._seen)), None)
        in_loops = self._changing_in_loops(graph)
        changing = [node for node, value in zip(constants, now, strict=True) if value is None or node in in_loops]
        if not changing:
            return graph, []

        names, new = Names(node.name for node in graph.inputs + graph.nodes), {node: node for node in graph.inputs}
        for node in changing:
            fact = Input(Layout.dense(node.dtype, ()), len(new), by_value=True)
            new[node] = replace(node, op="input", attrs={"input": fact}, name=names.fresh("scalar"))
        inputs, nodes = tuple(new.values()), [node for node in graph.nodes if node not in new]
        for node in nodes:
            new[node] = replace(node, args=tuple(new[arg] for arg in node.args))
        outputs = tuple(replace(output, value=new[output.value]) for output in graph.outputs)
        return Graph(inputs, tuple(new[node] for node in nodes), outputs), [node["value"] for node in changing]
