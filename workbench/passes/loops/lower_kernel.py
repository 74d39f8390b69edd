"""Write one scheduled kernel out, phase by phase."""

import math
from collections.abc import Sequence
from functools import partial

from workbench.ir.basics import is_anonymous
from workbench.ir.expr import TRUE, Expr, Named, all_of, conjuncts, transform, variables, walk
from workbench.ir.indices import Below
from workbench.ir.layout import VECTOR_BYTES
from workbench.ir.lets import in_sequence
from workbench.ir.loops import (
    Barrier,
    Buffer,
    Comment,
    Declare,
    Evaluate,
    Launch,
    Load,
    Space,
    Statement,
    Store,
    guarded,
    map_exprs,
)
from workbench.ir.nest import Loop, position
from workbench.ir.phases import LOAD, timetable
from workbench.ir.simplify import simplify
from workbench.ir.stages import Group, Read, Stage, Tensor
from workbench.passes.loops.combine_threads import Accumulator, combine_threads, within
from workbench.passes.loops.half import in_half
from workbench.passes.loops.lower_cpu import RunningResults, on_one_thread
from workbench.passes.loops.lower_mma import mma_sweep
from workbench.passes.loops.lower_tiles import Tiles, in_range
from workbench.passes.loops.multiply_add import accumulate
from workbench.schedule.device import Device

MAX_COMMENT_LINES = 6


def lower_kernel(group: Group, stored: frozenset[Tensor], device: Device) -> Launch:
    launch = _Kernel(group, stored, device).lower()
    return on_one_thread(launch) if device.is_cpu else launch


class _Kernel:
    def __init__(self, group: Group, stored: frozenset[Tensor], device: Device) -> None:
        assert group.nest
        self.group, self.nest, self.device = group, group.nest, device
        self.times = timetable(group)
        self.row_loops = [loop for loop in self.nest.inner if not loop.reduces]
        self.column_loops = [loop for loop in self.nest.inner if loop.reduces]
        self.registers: dict[Tensor, Load] = {}  # where a value waits for later phases
        self.buffers: dict[Tensor, Buffer] = {}
        self.tiles = Tiles(group, device, self._element)
        self.stored = {t for t in group.tensors if t in stored or t in self.tiles.regions}
        reducing = [loop for loop in self.nest.loops if loop.reduces]
        self.row_guard = all_of(g for g in self.nest.guards if not variables(g) & {each.var for each in reducing})
        self.leader = all_of(Below(loop.var, 1) for loop in reducing if loop.is_bound)

    def lower(self) -> Launch:
        nest, regions = self.nest, list(self.tiles.regions.values())
        riders = {stage: self._accumulator(stage, self.column_loops) for stage in self.group.riders}
        bound, serial = ([loop for loop in nest.outer if loop.is_bound == which] for which in (True, False))
        body = self._phases(riders)
        if serial and any(isinstance(s, Barrier) for s in body) and not nest.cluster:
            body.append(Barrier())  # the next row reuses the shared memory
        body += [Barrier(cluster=True)] * bool(nest.cluster)  # the other blocks may still be reading ours
        body = self.tiles.around(self.tiles.within(serial, body, regions), [r for r in regions if not r.anchor])
        starts = [s for each in riders.values() for s in self._declare(each, self.column_loops)]
        body = [*self.tiles.declarations, *starts, *body, *self._partial_results(riders)]

        done: dict[Expr, Expr] = dict(nest.bindings.items())
        block = map_exprs(within(bound, body), lambda value: transform(value, None, done))
        order = dict.fromkeys(self.group.operands + self.group.tensors)
        return Launch(
            self.group.name,
            tuple(self.buffers[tensor] for tensor in order if tensor in self.buffers),
            block,
            positions=tuple((axis.name, simplify(value)) for axis, value in nest.bindings.items()),
            lane_loops=tuple(loop.var for loop in nest.loops if loop.kind == "vector"),
            cluster=nest.cluster.var.extent if nest.cluster else 1,
        )

    def _phases(self, riders: dict[Stage, Accumulator]) -> list[Statement]:
        body: list[Statement] = []
        comments: list[str] = []
        last_sweep = max(time for time in self.times.values() if time % 2)
        for time in sorted(set(self.times.values())):
            stages = [stage for stage in self.group.stages if self.times[stage] == time]
            previous, comments = comments, self._comments(stages, time)
            body += map(Comment, comments if time % 2 or comments != previous else [])
            body += self._sweep(stages, riders) if time % 2 else self._row_values(stages, is_last=time > last_sweep)
        return body

    def _sweep(self, stages: list[Stage], riders: dict[Stage, Accumulator]) -> list[Statement]:
        declarations: list[Statement] = []
        accumulators: dict[Stage, Accumulator] = {}
        for stage in (stage for stage in stages if stage not in riders):
            if stage.reduced:
                accumulators[stage] = self._accumulator(stage, self.row_loops)
                declarations += self._declare(accumulators[stage], self.row_loops)
            elif self._needed_later(stage):
                declarations += self._home(stage)
        if self.group.is_tensorized:
            loops = mma_sweep(self.group, self.tiles, accumulators[stages[0]].state[0])
        else:
            lanes = RunningResults(self.nest, accumulators if self.device.is_cpu else {})
            body = self._compute(stages, accumulators | riders | lanes.innermost)
            body = list(guarded(all_of([*self.nest.guards, stages[0].guard]), body))
            loops = lanes.around(body, partial(self.tiles.within, regions=self.tiles.needed_by(stages)))
        if not accumulators:
            return [*declarations, *loops]
        results = [target for stage in accumulators for target in stage.targets if target.tensor in self.stored]
        stores = [Store(self._target(target), self.registers[target.tensor]) for target in results]
        combine = combine_threads(self.nest, list(accumulators.values()))
        return [*declarations, *loops, *combine, *self._by_leader(stores)]

    def _partial_results(self, riders: dict[Stage, Accumulator]) -> list[Statement]:
        """What this thread has gathered down its columns."""
        part = position([loop for loop in self.nest.loops if loop.is_bound and not loop.reduces])
        stores = [
            Store(self._element(tensor[part, *stage.index[1:]]), value)
            for stage, accumulator in riders.items()
            for tensor, value in zip(stage.tensors, accumulator.state, strict=True)
        ]
        guard = all_of(each for each in self.nest.guards if each not in conjuncts(self.row_guard))
        comment = Comment("leave the partial results of the columns to the next kernel")
        return [comment, *within(self.column_loops, guarded(guard, stores))] if stores else []

    def _row_values(self, stages: list[Stage], is_last: bool) -> list[Statement]:
        if is_last:  # no sweep needs these, so one thread of the row computes them
            return self._by_leader(self._compute(stages, {}))
        registers = [self._register(stage.tensors[0], self.row_loops) for stage in stages]
        body = self._compute(stages, {}, mask=self.row_guard)
        to_memory = [s for s in body if isinstance(s, Store) and s.target.buffer.space != "local"]
        body = [statement for statement in body if statement not in to_memory]
        if self.row_loops:
            body = [*(Declare(register.buffer) for register in registers), *within(self.row_loops, body)]
        else:
            body = [Declare(s.target.buffer, s.value) if isinstance(s, Store) else s for s in body]
        return body + self._by_leader(to_memory)

    def _by_leader(self, body: Sequence[Statement]) -> list[Statement]:
        return list(guarded(self.leader, within(self.row_loops, guarded(self.row_guard, body)))) if body else []

    def _compute(self, stages: list[Stage], sums: dict[Stage, Accumulator], mask: Expr = TRUE) -> list[Statement]:
        """The straight-line code of some stages, for one element."""
        values: dict[Tensor, Expr] = dict(self.registers.items())
        done: dict[Expr, Expr] = {}
        read_here = {tensor for stage in stages for tensor in stage.operands}

        def load(node: Expr) -> Expr:
            if not isinstance(node, Read):
                return in_half(node) if self.device.has_half_arithmetic else node
            if node.tensor in values:
                return values[node.tensor]
            if node.tensor in self.tiles.regions:
                return self.tiles.element(node)
            return self._element(node, all_of([mask, _in_range(node, stages[0].guard)]))

        assignments: list[list[Store | Evaluate]] = []
        bodies: dict[Stage, tuple[Expr, ...]] = {}
        terms: dict[Stage, list[Store | Evaluate]] = {}  # filled in below, once every use of a product is known
        for stage in stages:
            body = bodies[stage] = tuple(transform(value, load, done) for value in stage.body)
            if stage in sums:
                assignments.append(terms.setdefault(stage, []))
                continue
            (tensor,), (value,) = stage.tensors, body
            if tensor in self.registers and self.group.homes.get(tensor) != "global":
                assignments.append([Store(self.registers[tensor], value)])
                value = self.registers[tensor]
            elif tensor in read_here and tensor in self.group.producers:
                name = f"{tensor.name}_value" if tensor in self.stored else tensor.name
                value = values[tensor] = Named(name, stage.origin, value, tensor.dtype)
            if tensor in self.stored:
                target = self._target(tensor[[transform(i, load, done) for i in stage.index]])
                assignments.append([Store(target, value, stage.reducer.name if stage.reducer else "")])
        for stage, statements in terms.items():
            others = (value for other in stages if other is not stage for value in bodies[other])
            statements += accumulate(sums[stage], bodies[stage], others)
        return in_sequence(assignments)

    def _needed_later(self, stage: Stage) -> bool:
        readers = (other for other in self.group.stages if stage.tensors[0] in other.operands)
        return stage.tensors[0] in self.group.producers and any(self.times[r] > self.times[stage] for r in readers)

    def _register(self, tensor: Tensor, loops: Sequence[Loop]) -> Load:
        name = f"{tensor.name}_reg" if tensor in self.stored else tensor.name
        size = math.prod(loop.var.extent for loop in loops)
        self.registers[tensor] = Buffer(name, tensor.dtype, size, "local", VECTOR_BYTES)[position(loops)]
        return self.registers[tensor]

    def _home(self, stage: Stage) -> list[Statement]:
        """Decide where a value waits. Only the thread that computed it reads it, so it needs no barrier."""
        (tensor,), inner = stage.tensors, self.nest.inner
        match self.group.homes.get(tensor):
            case "global":
                self.registers[tensor] = self._element(stage.targets[0])
                return []
            case "shared":
                lanes = [loop for loop in inner if loop.kind == "vector"]
                loops = [*inner[: len(inner) - len(lanes)], *self.nest.threads, *lanes]
                size = math.prod(loop.var.extent for loop in loops)
                self.registers[tensor] = Buffer(tensor.name, tensor.dtype, size, "shared", VECTOR_BYTES)[
                    position(loops)
                ]
            case _:
                self._register(tensor, inner)
        return [Declare(self.registers[tensor].buffer)]

    def _accumulator(self, stage: Stage, loops: Sequence[Loop]) -> Accumulator:
        assert stage.reducer
        return Accumulator(stage.reducer, tuple(self._register(tensor, loops) for tensor in stage.tensors))

    @staticmethod
    def _declare(accumulator: Accumulator, loops: Sequence[Loop]) -> list[Statement]:
        pairs = list(zip(accumulator.state, accumulator.identity, strict=True))
        if accumulator.state[0].buffer.is_scalar:
            return [Declare(part.buffer, start) for part, start in pairs]
        return [*(Declare(part.buffer) for part, _ in pairs), *within(loops, [Store(*pair) for pair in pairs])]

    def _target(self, write: Read) -> Load:
        """Writes are guarded, and not masked."""
        element = self.tiles.element(write) if write.tensor in self.tiles.regions else self._element(write)
        return element.buffer[element.index]

    def _element(self, read: Read, mask: Expr = TRUE) -> Load:
        tensor = read.tensor
        by_value = bool(tensor.input and tensor.input.by_value)
        if tensor not in self.buffers:
            space: Space = "argument" if by_value else "global"
            self.buffers[tensor] = Buffer(tensor.name, tensor.dtype, tensor.size, space, tensor.alignment, tensor)
        return Load(self.buffers[tensor], read.address, TRUE if by_value else mask, read.dtype)

    def _comments(self, stages: list[Stage], time: int) -> list[str]:
        if time == LOAD:
            operands = dict.fromkeys(t.name for stage in stages for t in stage.operands if not is_anonymous(t.name))
            return [f"read this thread's share of {', '.join(operands) or 'the row'} once, for all the phases"]
        named = {node.origin for stage in stages for node in walk(*stage.body) if isinstance(node, Named)}
        origins = sorted(origin for origin in named | {stage.origin for stage in stages} if origin.line)
        return [str(origin) for origin in origins[-MAX_COMMENT_LINES:]]


def _in_range(read: Read, known: Expr) -> Expr:
    """The bounds checks of a read that neither its indices' ranges nor the stage's guard settle."""
    checks = conjuncts(in_range(read.index, [range(n) for n in read.tensor.shape]))
    return all_of(check for check in checks if check not in conjuncts(known))
