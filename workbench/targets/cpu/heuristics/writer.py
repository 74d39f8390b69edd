"""Write a CPU schedule step by step, keeping track of the loops that it has made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from workbench.ir.expr import Expr, Var, walk
from workbench.ir.indices import Below, complexity, unflatten
from workbench.ir.nest import PARALLEL, ScheduleStep
from workbench.ir.simplify import instantiate
from workbench.ir.sizes import typical
from workbench.ir.stages import Group, Read
from workbench.schedule.access import memory_order
from workbench.schedule.shorthand import ceil, merged, round_up

RUN = 256  # terms in one running sum


@dataclass(frozen=True)
class Span:
    """A loop, as a schedule knows it."""

    name: str
    extent: int
    reduces: bool = False
    typical: int = 0  # if the loop is over a symbolic size, of which `extent` is the capacity

    @staticmethod
    def of(axis: Var, reduces: bool) -> "Span":
        return Span(axis.name, axis.extent, reduces, typical(axis.stop) if axis.stop else 0)


def iterations(loops: Sequence[Span]) -> int:
    return math.prod(loop.typical or loop.extent for loop in loops)


def runs_of(group: Group) -> list[list[Var]]:
    """The axes in memory order, with those together that can be one loop without a division in any index."""
    nodes = [*walk(*(value for stage in group.stages for value in stage.body)), *(s.targets[0] for s in group.stages)]
    on_chip = group.producers.keys() - group.stored
    indices: list[Expr] = [node.address for node in nodes if isinstance(node, Read) and node.tensor not in on_chip]
    indices += [node.operand for node in nodes if isinstance(node, Below)]

    def is_flat(axes: list[Var]) -> bool:
        extents = [axis.extent for axis in axes]
        values = dict(zip(axes, unflatten(Var("flat", math.prod(extents)), extents), strict=True))
        return all(complexity(instantiate(index, values)) <= complexity(index) for index in indices)

    runs: list[list[Var]] = []
    for axis in reversed(memory_order(group)):
        if (
            runs
            and (axis in group.reduced) == (runs[0][0] in group.reduced)
            and not runs[0][0].stop
            and is_flat([axis, *runs[0]])
        ):
            runs[0].insert(0, axis)
        else:
            runs.insert(0, [axis])
    return runs


class Writer:
    def __init__(self, group: Group) -> None:
        self.steps: list[ScheduleStep] = []
        self._order = [axis.name for axis in group.domain]

    def merge(self, loops: Sequence[Span], name: str) -> Span:
        steps, name = merged([loop.name for loop in loops], name)
        self.steps += steps
        first, others = loops[0].name, [loop.name for loop in loops[1:]]
        self._order = [name if each == first else each for each in self._order if each not in others]
        usually = iterations(loops) if any(loop.typical for loop in loops) else 0
        return Span(name, math.prod(loop.extent for loop in loops), loops[0].reduces, usually)

    def split(self, loop: Span, factor: int, outer: str, inner: str) -> tuple[Span, Span]:
        self.steps.append(("split", loop.name, factor, outer, inner))
        self._order = [new for each in self._order for new in ((outer, inner) if each == loop.name else (each,))]
        high = Span(outer, ceil(loop.extent, factor), loop.reduces, ceil(loop.typical, factor))
        return high, Span(inner, factor, loop.reduces)

    def cut(self, loops: Sequence[Span], budget: int, name: str) -> tuple[list[Span], list[Span]]:
        """The outer loops and the inner ones, of which the latter have about `budget` iterations together."""
        outer, inner = list(loops), list[Span]()
        while outer and iterations([outer[-1], *inner]) <= budget:
            inner.insert(0, outer.pop())
        if outer and (most := budget // iterations(inner)) > 1:
            loop = outer.pop()
            even = most if loop.typical else ceil(loop.extent, ceil(loop.extent, most))
            factor = next((n for n in range(even, even // 2, -1) if loop.extent % n == 0), even)
            factor = round_up(even, RUN) if loop.reduces and even > 2 * RUN else factor  # it is cut into runs next
            name = f"{name}_of_{loop.name}" if outer else name
            high, low = self.split(loop, factor, name, "step" if loop.name == "step" else f"{loop.name}_inner")
            return [*outer, high], [low, *inner]
        return outer, inner

    def runs(self, loops: Sequence[Span]) -> tuple[list[Span], list[Span]]:
        """Cut reducing loops so that no running sum is long, whatever a symbolic size turns out to be."""
        return self.cut([replace(loop, typical=0) for loop in loops], RUN, "run")

    def arrange(self, tasks: Sequence[Span], serial: Sequence[Span], lanes: Sequence[Span], is_parallel: bool) -> None:
        """Put the loops in this order. The `tasks` become one, for the threads to share."""
        # Only the outermost of the merged loops can end early, so one symbolic loop goes there, and the others inside.
        symbolic = [loop for loop in tasks if loop.typical] if is_parallel else []
        tasks, serial = [*symbolic[:1], *(loop for loop in tasks if loop not in symbolic)], [*symbolic[1:], *serial]
        tasks = [self.merge(tasks, "task")] if tasks and is_parallel else tasks
        if (order := [loop.name for loop in (*tasks, *serial, *lanes)]) != self._order:
            self.steps.append(("reorder", *order))
        self.steps += [("bind", loop.name, PARALLEL) for loop in tasks if is_parallel]
        self.steps += [("vectorize", loop.name) for loop in lanes]
