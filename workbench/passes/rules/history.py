"""What is known of the nodes that a walk through a graph has passed: which are equal, and who saw which write."""

from collections import Counter
from collections.abc import Hashable

from workbench.ir.blocks import written_by
from workbench.ir.graph import Graph, base_of
from workbench.ir.node import Node


def _memory_of(node: Node) -> Hashable:
    """Inputs that overlap share theirs. Any other goes by name, which a replacement inherits."""
    base = base_of(node)
    return base["input"].memory if base.op == "input" else base.name


def _reads(node: Node) -> tuple[Node, ...]:
    """A view reads nothing of the array that it looks at."""
    return node.args[1:] if node.kind == "view" else node.args


class History:
    def __init__(self, graph: Graph) -> None:
        self._all_writes = Counter(_memory_of(array) for node in graph.nodes for array in written_by(node))
        self._writes: Counter[Hashable] = Counter()  # so far
        self._seen: dict[Node, list[int]] = {}  # how many writes to each operand came before a node
        self._numbers: dict[Node, int] = {}
        self._values: dict[Hashable, int] = {}
        for node in graph.inputs:
            self.add(node)

    def add(self, node: Node) -> None:
        seen = self._seen[node] = [self._version(arg) for arg in _reads(node)]
        value: Hashable = node
        if node.kind == "view" or not (node.op == "input" or node.bodies or self._all_writes[node.name]):
            value = node.cse_key, *map(self._numbers.get, node.args), *seen
        self._numbers[node] = self._values.setdefault(value, len(self._values))
        self._writes.update(map(_memory_of, written_by(node)))

    def _version(self, node: Node) -> int:
        return self._writes[_memory_of(node)] if self._writes else 0

    def are_equal(self, a: Node, b: Node) -> bool:
        """Whether two nodes always hold the same, though `cse` may not have run."""
        return a is b or self._numbers[a] == self._numbers[b]

    def overwritten_for(self, node: Node) -> Node | None:
        """The array whose writes would keep `node` from holding what computing it now would give."""
        if node not in self._seen:
            return None
        if node.kind != "view" and self._writes[node.name]:
            return node
        versions = zip(_reads(node), self._seen[node], strict=True)
        return next((base_of(arg) for arg, seen in versions if self._version(arg) != seen), None)

    def will_be_written(self, node: Node) -> bool:
        return bool(self._all_writes) and self._all_writes[_memory_of(node)] > self._version(node)
