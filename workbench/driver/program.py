"""What a trace hands to the compiler: a graph, and how its outputs become the user's arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from workbench.ir.basics import Array, Origin
from workbench.ir.control_flow import resolved, written_inputs
from workbench.ir.graph import Graph
from workbench.ir.indices import Symbol
from workbench.ir.node import OPS, Node
from workbench.runtime.arrays import module_of


@dataclass(frozen=True)
class Result:
    """An array for the user: views of one of the program's inputs and outputs, numbered in that order."""

    base: int
    views: tuple[Node, ...]
    is_scalar: bool
    is_number: bool  # a Python one
    indices: tuple[int, ...] = ()  # the outputs that its `select` views take, in order
    kinds: tuple[type, ...] = ()  # for a scalar whose type depends on data: those that its one index chooses from


@dataclass(frozen=True)
class Check:
    """An error that depends on data: NumPy would have raised it if this output is true."""

    output: int
    error: type[Exception]
    message: str


@dataclass(frozen=True)
class Break:
    """A graph break: a line that Python runs, and why."""

    origin: Origin
    reason: str

    @property
    def line(self) -> int:
        return self.origin.line

    def __str__(self) -> str:
        return f"{f'line {self.line}' if self.line else 'the start'}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Program:
    """A graph, and how its outputs become the user's results. It holds no array, so caches may keep it."""

    graph: Graph
    modules: tuple[Any, ...]  # NumPy or CuPy, for each output
    results: tuple[Result, ...]
    checks: tuple[Check, ...] = ()
    present: Callable[[list[Array]], Any] = lambda results: results[0] if len(results) == 1 else tuple(results)
    tables: Mapping[int, bytes] = field(default_factory=dict)  # the inputs whose values the trace relied on
    symbols: Mapping[Symbol, int] = field(default_factory=dict)  # those in the results' views, each with its output

    @cached_property
    def written(self) -> frozenset[int]:
        """The positions of the inputs that it writes to."""
        return written_inputs(self.graph)

    @property
    def array_inputs(self) -> list[Node]:
        return [node for node in self.graph.inputs if not node["input"].by_value]

    @property
    def computes(self) -> bool:
        """False if every result is only a view of an input."""
        return bool(self.graph.outputs or self.written)

    def assemble(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Array]:
        bases, results = [*inputs, *outputs], []
        values = {symbol: int(outputs[place]) for symbol, place in self.symbols.items()}
        for result in self.results:
            array, indices = bases[result.base], (outputs[i] for i in result.indices)
            if result.kinds:
                kind = result.kinds[int(next(indices))]
                results.append(kind((array if np.dtype(kind).kind == "c" else array.real).item()))
                continue
            for view in (resolved(each, values) if values else each for each in result.views):
                array = OPS[view.op].evaluate(module_of(array), view, array, *(next(indices) for _ in view.args[1:]))
            results.append(array.item() if result.is_number else array[()] if result.is_scalar else array)
        return results

    def raise_failed_check(self, outputs: Sequence[Array]) -> None:
        for check in self.checks:
            if outputs[check.output]:
                raise check.error(check.message)
