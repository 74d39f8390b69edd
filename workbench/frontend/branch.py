"""Record `wb.cond` as one node. Both branches are traced, and must give the same types."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from workbench.frontend.control_flow import ControlFlow
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.state import LeftToPython, frozen, is_label, is_same_constant, outline, type_of, with_leaves
from workbench.frontend.trees import leaves_of
from workbench.ir.basics import BOOL


def traced_cond(predicate: LazyArray, branches: Sequence[Callable[..., Any]], operands: Any) -> Any:
    """Raises LeftToPython, with nothing recorded, if Python has to take the branch."""
    try:
        with ControlFlow("cond") as control:
            return _record(control, predicate, branches, operands)
    except LeftToPython:
        raise
    except Exception as error:  # it may come from the branch that is not taken
        raise LeftToPython(f"a branch raises {type(error).__name__}: {error}") from None


def _record(control: ControlFlow, predicate: LazyArray, branches: Sequence[Callable[..., Any]], operands: Any) -> Any:
    def run(branch: Callable[..., Any]) -> tuple[Any, str, list[LazyArray]]:
        result = branch(*operands)
        return result, outline(result), [frozen(leaf) for leaf in leaves_of(result) if not is_label(leaf)]

    def record(branch: Callable[..., Any]) -> tuple[Any, str, list[LazyArray]]:
        result, shown, values = control.body(functools.partial(run, branch))
        control.end_body([each._as_node() for each in values], [None] * len(values))
        return result, shown, values

    test = o.build().reshape(o.node(predicate, BOOL, predicate._xp), ())
    results, outlines, values = zip(*map(record, branches), strict=True)
    if outlines[0] != outlines[1]:
        raise LeftToPython("its branches give different tuples, lists or dicts")
    for a, b in zip(*values, strict=True):
        if type_of(a) != type_of(b):
            raise LeftToPython(f"one branch gives {type_of(a)}, and the other {type_of(b)}")
    parts = iter(control.finish([test], values[0], [None] * len(values[0])))
    leaves = [leaf if is_label(leaf) else next(parts) for leaf in leaves_of(results[0])]
    # A number that both give stays known, and so can serve as a shape.
    pairs = zip(*map(leaves_of, results), leaves, strict=True)
    return with_leaves(results[0], (a if is_same_constant(a, b) else part for a, b, part in pairs))
