"""Trace a function at given types, with no arrays, into a graph of one result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.evaluator.host import fixed, is_plain
from workbench.frontend.following import new_trace, package_of, read_scope
from workbench.frontend.lazy import LazyArray
from workbench.frontend.nesting import nested
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.trace import Trace, tracing
from workbench.frontend.values import GraphBreak
from workbench.ir.basics import DType, Shape
from workbench.ir.graph import Graph, Output
from workbench.ir.layout import Input, Layout
from workbench.ir.node import Node
from workbench.ir.sizes import is_symbolic

Type: TypeAlias = tuple[DType, Shape]

_ABOUT_TYPES = (ValueError, TypeError, IndexError, ArithmeticError, AssertionError)


@dataclass(frozen=True)
class Dialect:
    """What the variables pose as. The same code may give other nodes for each: `x ** 2` is not always `square`."""

    xp: Any = np
    scalars: bool = False  # whether a 0-d variable is a NumPy scalar


class Untraceable(FuseError):
    """The message completes the sentence "The function ..."."""

    def __init__(self, problem: str, only_at_these_types: bool = False) -> None:
        super().__init__(problem)
        self.only_at_these_types = only_at_these_types


def template(function: Callable[..., Any], types: Sequence[Type], dialect: Dialect, like: Type | None = None) -> Graph:
    """The function's graph. If it returns a number, that fills an array of the type `like`."""
    trace = new_trace(package_of(function))
    layouts = [Layout.dense(*each) for each in types]
    facts = [Input(layout, i) for i, layout in enumerate(layouts)]
    variables = [Node("input", (), f.layout.dtype, f.layout.shape, {"input": f}, f"variable_{f.memory}") for f in facts]
    try:
        result = _traced(trace, function, variables, dialect)
        if like and o.is_number(result):
            result = _filled(trace, result, *like)
    except GraphBreak as stop:
        raise Untraceable(f"has a graph break, since {stop.reason}") from None
    except Exception as error:
        raise Untraceable(f"raises {type(error).__name__}: {error}", isinstance(error, _ABOUT_TYPES)) from error
    if not isinstance(result, Node):
        raise Untraceable(f"returns a {type(result).__name__}, and should return one array made from its parameters")
    if is_symbolic(result.shape) or any(node.op == "bind" for node in trace.recording.build.nodes):
        raise Untraceable("has a size that depends on data")
    if trace.recording.arrays:
        raise Untraceable("uses an array or a random key that is not one of its parameters")
    return nested(Graph(tuple(variables), tuple(trace.recording.build.nodes), (Output(result.name, result),)))


def _traced(trace: Trace, function: Callable[..., Any], variables: list[Node], dialect: Dialect) -> Any:
    lazies = [LazyArray(node, node["input"].layout, dialect.xp) for node in variables]
    for lazy in lazies:
        lazy._writeable, lazy._is_scalar = False, dialect.scalars and not lazy.shape
    with tracing(trace):
        result = trace.call(*read_scope(trace, [function], ["the function"]), lazies, {})
        return result._as_node() if type(result) is LazyArray else fixed(result) if is_plain(result) else result


def _filled(trace: Trace, number: Any, dtype: DType, shape: Shape) -> Node:
    """A number that does not fit `dtype` keeps one of its own."""
    build = trace.recording.build
    fits = type(number) is int and number in (0, 1)  # a bool too
    return build.broadcast(build.constant(number, dtype if fits else np.result_type(number, dtype)), shape)
