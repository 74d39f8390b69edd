"""Trace a region: follow the code from one step, or through one call, as far as the evaluator gets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from workbench.driver.program import Program
from workbench.frontend.control_flow import aliasing
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.exits import Exit, code_of, ways_of
from workbench.frontend.evaluator.frames import Frame
from workbench.frontend.evaluator.syntax import Walker
from workbench.frontend.following import as_break
from workbench.frontend.recording import Wanted
from workbench.frontend.regions.effects import Effects, outside_effects
from workbench.frontend.regions.hoisting import RESULT
from workbench.frontend.regions.steps import Step
from workbench.frontend.trace import Trace, tracing
from workbench.frontend.values import UNREAD, GraphBreak, Maybe
from workbench.ir.basics import Array

# How a whole call goes on, unless a region returns its result: as the user's function, or as its resumable form.
PLAIN, RESUMABLE = (), (None, None)
Plan: TypeAlias = Callable[[Effects], str]  # gives an expression for how to go on


@dataclass
class Region:
    trace: Trace
    fallback: tuple[Any, ...]  # the plan by which Python runs these statements itself
    cut: GraphBreak | None = None  # what ended it
    plan: str = ""  # an expression for how to go on once it has run
    effects: Effects = field(init=False)
    program: Program = field(init=False)
    inputs: list[Array] = field(default_factory=list)  # those of the run that was traced
    through_the_cut: tuple[Any, ...] = PLAIN  # the plan by which Python runs the statement that ended it too
    given_up: tuple[str, ...] = ()  # a cell's names, under `-o`
    spare_bytes: int = 0  # what `-o` would save
    results: tuple[str, ...] = ()  # a cell's names that are no intermediates

    @property
    def computes(self) -> bool:
        return bool(self.plan) and self.program.computes

    def finish(self, effects: Effects, plan: str, present: Any = None) -> "Region":
        self.effects, self.plan = effects, plan
        self.program = program_of(self.trace, effects)
        self.inputs = list(self.trace.recording.arrays.values())
        if present:
            self.program = replace(self.program, present=present)
        return self


def program_of(trace: Trace, effects: Effects) -> Program:
    results = [
        Wanted(x._as_node(), x._xp, x._is_scalar, x._is_number or x._is_python_complex, x._kinds, x._tag)
        for x in effects.results
    ]
    aliasing.refuse_hazards(trace.recording, effects.results)
    program = trace.recording.program(results)
    tables = {id(lazy._value) for lazy in trace.guards.arrays if lazy._source is not None and lazy._source.is_fixed}
    arrays = enumerate(trace.recording.arrays.values())
    return replace(program, tables={i: array.tobytes() for i, array in arrays if id(array) in tables})


class Body(Protocol):
    """A function or a cell."""

    def frame(self, trace: Trace, scope: Any, start: Step) -> Frame: ...

    def finish(self, region: Region, frame: Frame, live: frozenset[str], plan: Plan) -> Region:
        """Complete the region with its effects."""


def trace_steps(new_trace: Callable[[], Trace], body: Body, start: Step, scope: Any) -> Region:
    """The evaluator cannot take a statement back. So after a graph break it starts again, and stops before that."""
    opened: set[Step] = set()
    stop: Step | None = None
    last_break: Region | None = None
    while True:
        attempt = _Attempt(new_trace(), body, start)
        try:
            region = attempt.follow(scope, opened, stop)
        except Exception as error:
            cut, step = as_break(error, attempt.trace), attempt.step
        else:
            region.cut = last_break.cut if last_break else None
            region.through_the_cut = last_break.through_the_cut if last_break else ()
            if last_break and last_break.fallback and not region.computes:
                return last_break  # its guards have the reasons for the break too
            return region
        if step.parts and step not in opened:
            opened.add(step)
            continue
        whole = step.whole or step
        is_in_first = whole is (start.whole or start)
        first = start.parts[0] if start in opened else start
        fallback = (first.number, step.number + 1) if is_in_first else ()
        last_break = Region(attempt.trace, fallback, last_break.cut if last_break and attempt.is_followed else cut)
        last_break.through_the_cut = start.number, whole.after.number if whole.after else whole.suite.end
        if step is first:
            return last_break
        # There is no point in stopping inside a statement whose first parts compute nothing.
        stop = step if is_in_first or attempt.has_work_in(whole) else whole


class _Attempt:
    def __init__(self, trace: Trace, body: Body, start: Step) -> None:
        self.trace, self._body, self._start = trace, body, start
        self.step = start  # the last that it has begun
        self.is_followed = False  # so what failed was to build the effects
        self._work_before: dict[Step, int] = {}

    def _work(self) -> int:
        return sum(node.kind not in ("view", "source") for node in self.trace.recording.build.nodes)

    def has_work_in(self, whole: Step) -> bool:
        return whole in self._work_before and self._work_before[self.step] > self._work_before[whole]

    def follow(self, scope: Any, opened: set[Step], stop: Step | None) -> Region:
        suite, exit = self._start.suite, None
        at: Step | None = self._start
        with tracing(self.trace):
            frame = self._body.frame(self.trace, scope, self._start)
            walker = Walker(frame)
            while at is not None and at is not stop and exit is None:
                if at in opened or at.whole:
                    self._work_before[at] = self._work()
                if at in opened:
                    at = at.parts[0]
                else:
                    self.step = at
                    exit, at = walker.run([at.statement]), at.after
            self.is_followed = True
            ways = ways_of(exit)
            live = frozenset().union(*(at.live if way is None and at else suite.live_at[way] for way in ways))  # type: ignore[index]
            number, until = (at.number, (at.whole or at).number) if at and None in ways else (suite.end, suite.end)
            if Exit.RETURN in ways:
                has_result = ops.binary("==", code_of(exit), int(Exit.RETURN))
                frame.store(RESULT, walker.result if has_result is True else Maybe(has_result, walker.result, UNREAD))
                live |= {RESULT}
            first = self._start.number
            if until <= first and at is not None:  # it ends inside the statement that it began in
                first, until = self._start.parts[0].number if self._start in opened else first, at.number + 1

            def plan(effects: Effects) -> str:
                return f"({effects.value(code)} or {number}, 0)" if len(ways) > 1 else f"({code or number}, 0)"

            code = code_of(exit)
            return self._body.finish(Region(self.trace, (first, until)), frame, live, plan)


def trace_call(trace: Trace, follow: Callable[[], Any], present: Callable[[Any, Effects], Any] | None = None) -> Region:
    """A whole call as one region. `follow` gives its result, and `present` what `Program.present` is to be."""
    with tracing(trace):
        try:
            result = follow()
            effects = Effects(trace)
            plan, structure = f"({effects.value(result)},)", present(result, effects) if present else None
            effects.keeps_results |= bool(present) and bool(outside_effects(Effects(trace), trace).results)
            return Region(trace, PLAIN).finish(outside_effects(effects, trace), plan, structure)
        except Exception as error:
            return Region(trace, RESUMABLE, as_break(error, trace))
