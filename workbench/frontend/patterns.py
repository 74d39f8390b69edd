"""The two functions of a rule, traced at whatever types they are needed."""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.template import Dialect, Type, Untraceable, template
from workbench.ir.basics import DType, Origin, Shape, type_text
from workbench.ir.graph import Graph, needed_by
from workbench.ir.node import Node
from workbench.passes.framework import Pass, Settings, run_pass
from workbench.passes.graph.cast_inplace import cast_inplace
from workbench.passes.graph.decompose import decompose, is_composite
from workbench.passes.graph.remove_inplace import remove_inplace
from workbench.passes.graph.simplify import simplify
from workbench.passes.rules.matching import History, Sketch, match_exactly
from workbench.passes.rules.rewriting import Match
from workbench.targets.cpu.target import Cpu


@dataclass(frozen=True)
class Operand:
    """What a rule's condition is told of a matched operand."""

    dtype: DType
    shape: Shape
    value: Any  # a NumPy scalar if the operand is a constant, and otherwise None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


@dataclass(frozen=True)
class Definition:
    name: str
    origin: Origin
    variables: tuple[str, ...]
    pattern: Callable[..., Any]
    replacement: Callable[..., Any]
    when: Callable[..., Any] | None

    def error(self, problem: str) -> FuseError:
        return FuseError(f"The rule {self.name!r} is wrong, at {self.origin}\n{problem}")


def _type(node: Node) -> Type:
    return node.dtype, node.shape


def _dialects(types: Iterable[Type]) -> Iterator[Dialect]:
    yield Dialect()
    if not all(shape for _, shape in types):
        yield Dialect(scalars=True)
    if cupy := sys.modules.get("cupy"):
        yield Dialect(cupy)


def _tidied(graph: Graph, *passes: Pass) -> Graph:
    """The graph after these passes, without writes or unused nodes."""
    for a_pass in ([cast_inplace, remove_inplace] if graph.effects else []) + list(passes):
        graph = run_pass(a_pass, graph, Settings(Cpu())).after  # type: ignore[assignment]
    needed = needed_by([graph.outputs[0].value])
    return replace(graph, nodes=tuple(node for node in graph.nodes if node in needed))


class Patterns:
    """Finds the matches of a rule. It learns the pattern's ops, beyond those `known`, by trying it at `types`."""

    def __init__(self, rule: Definition, types: Iterable[Type], known: Iterable[Sketch] = ()) -> None:
        self._rule, self.name, self.origin, self.failures = rule, rule.name, rule.origin, list[Untraceable]()
        self._forms, self._replacement = cache(self._trace_pattern), cache(self._trace_replacement)
        sketches = {sketch.key: sketch for sketch in known}
        for probe in self._probes(types):
            sketches |= {sketch.key: sketch for sketch in (Sketch(form) for _, form in self._forms(probe))}
        self.sketches = list(sketches.values())

    def _probes(self, types: Iterable[Type]) -> Iterator[tuple[Type, ...]]:
        count = len(self._rule.variables)
        for each in dict.fromkeys(types):
            yield (each,) * count
            if not self._forms((each,) * count):  # its variables may need shapes that differ, and 0-d fits all
                yield from (tuple(each if i == j else (each[0], ()) for i in range(count)) for j in range(count))

    def _trace_pattern(self, types: tuple[Type, ...]) -> list[tuple[Dialect, Graph]]:
        """Each form in which the pattern may stand in a program."""
        forms: dict[Hashable, tuple[Dialect, Graph]] = {}
        for dialect in _dialects(types):
            try:
                pattern = self._checked(_tidied(template(self._rule.pattern, types, dialect)))
            except Untraceable as failure:
                self.failures.append(failure)
                break
            openings = [(decompose,), (decompose, simplify)] if any(map(is_composite, pattern.nodes)) else []
            for form in [pattern, *(_tidied(pattern, *passes) for passes in openings)]:
                forms.setdefault(form.key(), (dialect, form))
        return list(forms.values())

    def _checked(self, pattern: Graph) -> Graph:
        if not pattern.nodes:
            raise Untraceable("only returns a parameter, and so would match everything")
        if any(node.kind == "multiple" for node in pattern.nodes):
            raise Untraceable("holds a loop or a branch, which no rule matches; a rule does run inside their bodies")
        used = {arg for node in pattern.nodes for arg in node.args}
        for name, variable in zip(self._rule.variables, pattern.inputs, strict=True):
            if variable not in used:
                raise Untraceable(f"does not compute with {name}, so a match would not say what {name} is")
        return pattern

    def _trace_replacement(self, types: tuple[Type, ...], dialect: Dialect, wanted: Type) -> Graph:
        graph = _tidied(template(self._rule.replacement, types, dialect, wanted))
        if (found := _type(graph.outputs[0].value)) != wanted:
            raise Untraceable(f"gives {type_text(*found)} where the pattern gives {type_text(*wanted)}")
        return graph

    def matches(self, node: Node, history: History) -> Iterator[Match]:
        for sketch in self.sketches:
            for proposals in sketch.proposals(node):
                exact = (
                    (operands, dialect, nodes)
                    for operands in proposals
                    for dialect, form in self._forms(tuple(map(_type, operands)))
                    if (nodes := match_exactly(form, node, operands, history.are_equal))
                )
                if (best := next(exact, None)) and (match := self._accepted(node, *best)):
                    yield match

    def _accepted(self, root: Node, operands: tuple[Node, ...], dialect: Dialect, nodes: list[Node]) -> Match | None:
        def error(problem: str, way_out: str) -> FuseError:
            pairs = zip(self._rule.variables, operands, strict=True)
            types = ", ".join(f"{name}: {type_text(*_type(each))}" for name, each in pairs)
            return self._rule.error(f"{problem}.\nIt matched with {types}, at {root.origin}\n{way_out}.")

        facts = (Operand(*_type(each), each["value"] if each.op == "constant" else None) for each in operands)
        try:
            if self._rule.when and not self._rule.when(*facts):
                return None
        except Exception as failure:
            way_out = "An operand has `dtype`, `shape`, `ndim`, `size` and `value`, which is None but for a constant"
            raise error(f"Its condition raises {type(failure).__name__}: {failure}", way_out) from failure
        try:
            return Match(operands, nodes, self._replacement(tuple(map(_type, operands)), dialect, _type(root)))
        except Untraceable as failure:
            raise error(f"Its replacement {failure}", "Mend it, or leave such operands out with `when=`") from failure
