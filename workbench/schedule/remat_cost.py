"""The cost model of *rematerialization*: hold a value in registers across a reduction, or compute it again.

A float32 takes twice the register space of the float16 it came from. So keep the float16, and convert it again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from workbench.ir.nest import ScheduleStep
from workbench.ir.phases import FIRST_SWEEP, Phase, live_ranges
from workbench.ir.stages import READ_COST, Group, Read, Stage
from workbench.schedule.access import streams
from workbench.schedule.context import ScheduleContext
from workbench.schedule.storage import cache, cacheable, chain_of, recompute

INSTRUCTIONS_PER_BYTE = 3  # what it is worth to hold one byte less for each element


@dataclass(frozen=True)
class Verdict:
    stage: Stage
    cost: int  # instructions for each element
    before: int  # bytes held for each element
    after: int

    @property
    def pays(self) -> bool:
        return self.cost <= INSTRUCTIONS_PER_BYTE * (self.before - self.after) > 0


def held(group: Group) -> dict[Read, tuple[Phase, Phase]]:
    """What would wait in registers between phases, if every operand that streams were cached."""
    streamed = set(streams(group)) & set(cacheable(group))
    values = live_ranges(group).items()
    in_registers = {tensor for tensor in group.producers if group.storage.get(tensor) in (None, "registers")}
    return {read: when for read, when in values if read in streamed or read.tensor in in_registers}


def held_bytes(group: Group) -> int:
    """The most bytes that one element keeps alive at once. Before the first sweep, loads hold nothing up."""
    ranges = [(max(first, FIRST_SWEEP), last, read.dtype.itemsize) for read, (first, last) in held(group).items()]
    return max((sum(size for first, last, size in ranges if first <= at < last) for at, _, _ in ranges), default=0)


def cache_steps(group: Group) -> list[ScheduleStep]:
    operands = dict.fromkeys(read.tensor.name for read in held(group) if read.tensor not in group.producers)
    return [("cache", name) for name in operands]


def computed_values(group: Group) -> list[Stage]:
    """The stages whose values wait for a later phase, the last first."""
    waiting = {read.tensor for read in held(group)} - group.storage.keys()
    return [stage for stage in reversed(group.stages) if stage.tensors[0] in waiting & group.producers.keys()]


def weigh(group: Group, context: ScheduleContext) -> Iterator[tuple[Verdict, Group]]:
    """A verdict on each such value, with the kernel as it stands once that has been acted on."""
    for name in [stage.name for stage in computed_values(group)]:
        stage = next((each for each in computed_values(group) if each.name == name), None)
        if stage and stage.tensors[0] not in context.neighbours.program.outputs:
            trial = recompute(group, context, name)
            cost = sum(each.cost - READ_COST * len(each.reads) for each in chain_of(group, stage))
            verdict = Verdict(stage, cost, held_bytes(group), held_bytes(trial))
            group = trial if verdict.pays else group
            yield verdict, group


def with_operands_cached(group: Group, context: ScheduleContext) -> Group:
    steps = cache_steps(group)
    for _, name in steps:
        group = cache(group, context, name, "registers")
    return replace(group, steps=(*group.steps, *steps))


def holding_nothing(group: Group, context: ScheduleContext) -> tuple[Group, list[ScheduleStep]]:
    """For a row that is too long to hold: compute each value again, or read it back if it is a result."""
    steps: list[ScheduleStep] = []
    while stages := computed_values(group):
        name = stages[0].name
        if stages[0].tensors[0] in context.neighbours.program.outputs:
            group, step = cache(group, context, name, "global"), ("cache", name, "global")
        else:
            group, step = recompute(group, context, name), ("recompute", name)  # type: ignore[assignment]
        steps.append(step)
    return group, steps
