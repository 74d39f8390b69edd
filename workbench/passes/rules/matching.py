"""Match a pattern, which is a small graph whose inputs are its variables, at a node.

The nodes that a function gives depend on its operands' types, which are not known before it has matched.
So there are two rounds. A `Sketch` has only the ops, and proposes nodes for the variables. The pattern is
then traced at their types, and must be there exactly.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TypeAlias

from workbench.ir.control_flow import written_by
from workbench.ir.graph import Graph, base_of
from workbench.ir.node import Node

Binding: TypeAlias = Mapping[Node, Node]  # from the pattern's nodes to the program's
Matcher: TypeAlias = Callable[[Node, Node, Binding], Iterator[Binding]]

_COMMUTE = """add multiply equal not_equal logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor maximum minimum fmax fmin hypot logaddexp logaddexp2 gcd lcm""".split()
# The op that does the same with its operands exchanged.
_MIRROR = {op: op for op in _COMMUTE} | {"less": "greater", "less_equal": "greater_equal"}
_MIRROR |= {mirror: op for op, mirror in _MIRROR.items()}
_ADAPTERS = ("broadcast", "cast", "copy", "reshape")  # they come and go with the types
_MAX_ADAPTERS = 8


def _operand_orders(pattern: Node, node: Node) -> Iterator[tuple[Node, ...]]:
    if pattern.op == node.op and len(pattern.args) == len(node.args):
        yield node.args
    if _MIRROR.get(pattern.op) == node.op:
        yield node.args[::-1]


def _through_adapters(node: Node) -> list[Node]:
    chain = [node]
    while chain[-1].op in _ADAPTERS and len(chain) <= _MAX_ADAPTERS:
        chain.append(chain[-1].args[0])
    return chain


def _all_operands(match: Matcher, patterns: Sequence[Node], nodes: Sequence[Node], bound: Binding) -> Iterator[Binding]:
    if not patterns:
        yield bound
        return
    for more in match(patterns[0], nodes[0], bound):
        yield from _all_operands(match, patterns[1:], nodes[1:], more)


class Sketch:
    """A pattern without its types, attributes and adapters."""

    def __init__(self, pattern: Graph) -> None:
        self._variables, self._root = pattern.inputs, pattern.outputs[0].value
        numbers = {node: i for i, node in enumerate(pattern.inputs)}
        ops: list[Hashable] = []
        for node in pattern.nodes:
            if node.op in _ADAPTERS:
                numbers[node] = numbers[node.args[0]]
            else:
                numbers[node] = len(pattern.inputs) + len(ops)
                ops.append((node.op, *map(numbers.get, node.args)))
        self.key: Hashable = self._root.op, numbers[self._root], *ops

    def proposals(self, node: Node) -> Iterator[Iterator[tuple[Node, ...]]]:
        """For each way in which the ops fit, the nodes that the variables may stand for, the best first.

        A variable is best bound before a broadcast, so that the replacement does no more work than it must,
        and after a cast, so that it computes in the dtype that the pattern did.
        """
        if node.op in (self._root.op, _MIRROR.get(self._root.op)):
            for bound in self._match(self._root, node, {}):
                chains = ([each for each in _through_adapters(bound[v]) if each is not node] for v in self._variables)
                yield itertools.product(*(sorted(chain, key=lambda each: each.op == "broadcast") for chain in chains))

    def _match(self, pattern: Node, node: Node, bound: Binding) -> Iterator[Binding]:
        pattern, core = _through_adapters(pattern)[-1], _through_adapters(node)[-1]
        if pattern in bound or pattern.op == "input":
            yield {pattern: node, **bound}
        else:
            for operands in _operand_orders(pattern, core):
                yield from _all_operands(self._match, pattern.args, operands, {**bound, pattern: core})


def _details(node: Node) -> Hashable:
    """All of its meaning but the op, which may be mirrored."""
    return (node.dtype, node.shape) if node.op in _MIRROR else node.meaning


def match_exactly(
    pattern: Graph, root: Node, operands: Sequence[Node], are_equal: Callable[[Node, Node], bool]
) -> list[Node]:
    """The nodes from `operands` up to `root`, if they are the pattern's. Otherwise, none."""

    def match(wanted: Node, node: Node, bound: Binding) -> Iterator[Binding]:
        if wanted in bound:
            if are_equal(bound[wanted], node):
                yield bound
        elif _details(wanted) == _details(node):
            for order in _operand_orders(wanted, node):
                yield from _all_operands(match, wanted.args, order, {**bound, wanted: node})

    found = next(match(pattern.outputs[0].value, root, dict(zip(pattern.inputs, operands, strict=True))), None)
    return [node for wanted, node in (found or {}).items() if wanted.op != "input"]


def _memory_of(node: Node) -> Hashable:
    """Inputs that overlap share theirs. Any other goes by name, which a replacement inherits."""
    base = base_of(node)
    return base["input"].memory if base.op == "input" else base.name


def _reads(node: Node) -> tuple[Node, ...]:
    """A view reads nothing of the array that it looks at."""
    return node.args[1:] if node.kind == "view" else node.args


class History:
    """What is known of the nodes that a walk has passed: which are equal, and who saw which write."""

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
            value = node.meaning, *map(self._numbers.get, node.args), *seen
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
