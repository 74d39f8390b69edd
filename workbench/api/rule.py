"""`wb.rule`: a pass from two NumPy functions."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.origins import callers_origin
from workbench.frontend.patterns import Definition, Patterns
from workbench.ir.graph import Graph
from workbench.passes.framework import Context, Pass
from workbench.passes.rules.matching import Sketch
from workbench.passes.rules.rewriting import rewrite_matches

# A pattern is first tried at these, and then at those of the program.
_COMMON_TYPES = [(np.dtype(code), (12,) * rank) for code in ("f4", "i8", "?", "c8") for rank in (2, 1, 4, 0)]


def rule(
    pattern: Callable[..., Any],
    replacement: Callable[..., Any],
    name: str | None = None,
    when: Callable[..., Any] | None = None,
) -> Pass:
    """A Graph pass that replaces what `pattern` computes by what `replacement` does, until no match is left.

    Both are functions of the same arrays, as in `wb.rule(lambda x: x * 2, lambda x: x + x)`, and serve at every
    dtype and shape. The operands of a commutative op match in either order. `when` is called with each operand's
    `dtype`, `shape`, `ndim`, `size` and, for a constant, `value`, and says whether to rewrite.

    Run it with `Compilation.apply`, or put it in a pipeline. Nothing checks that the two functions agree.
    """
    origin = callers_origin()
    if name is None:
        name = own if (own := getattr(pattern, "__name__", "")).isidentifier() else "rule"
    if not isinstance(name, str) or not name:
        raise FuseError(f"The name of a rule must be a string, and this is {name!r}, at {origin}")
    definition = Definition(name, origin, _variables(pattern), pattern, replacement, when)
    _check_signatures(definition)
    sketches = _first_sketches(definition)

    def run(graph: Graph, context: Context) -> Graph:
        patterns = Patterns(definition, ((node.dtype, node.shape) for node in graph.inputs + graph.nodes), sketches)
        if patterns.failures and not patterns.sketches:
            context.remark(f"{definition.name} fits no type in this program: its pattern {patterns.failures[-1]}")
        return rewrite_matches(patterns, graph, context)

    return Pass(name, "graph", run, doc=f"Apply the rule of {origin}")


def _variables(function: Any) -> tuple[str, ...]:
    """The parameters that a call has to give."""
    if isinstance(function, np.ufunc):
        return tuple(f"x{i + 1}" for i in range(function.nin))
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty)


def _takes(function: Callable[..., Any], count: int) -> bool:
    if isinstance(function, np.ufunc):
        return function.nin == count
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)  # it has no signature to go by
    return True


def _check_signatures(rule: Definition) -> None:
    functions = {"pattern": rule.pattern, "replacement": rule.replacement}
    for role, function in (functions if rule.when is None else functions | {"condition": rule.when}).items():
        if not callable(function):
            example = "wb.rule(lambda x: x * 2, lambda x: x + x)"
            raise rule.error(f"Its {role} is a {type(function).__name__}. Give it functions, as in `{example}`.")
        if not rule.variables:
            raise rule.error("Its pattern has no parameters. Give it one for each array that it should match.")
        if not _takes(function, len(rule.variables)):
            raise rule.error(f"Its {role} must take the pattern's parameters: ({', '.join(rule.variables)}).")


def _first_sketches(rule: Definition) -> list[Sketch]:
    patterns = Patterns(rule, _COMMON_TYPES)
    # A pattern such as `x.reshape(4, 8)` fails until it meets the right type.
    for failure in [] if patterns.sketches else patterns.failures:
        if not failure.only_at_these_types:
            way_out = "Build it from its parameters, with operations that compile"
            raise rule.error(f"Its pattern {failure}. {way_out}.") from failure
    return patterns.sketches
