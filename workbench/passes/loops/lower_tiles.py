"""The statements that fill a kernel's tiles and drain them. All the threads of a block share that work."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from workbench.ir.basics import BOOL
from workbench.ir.expr import TRUE, Call, Expr, Var, all_of, call, const, transform
from workbench.ir.indices import ZERO, Below, Remainder, at_least, linear, shifted, unflatten
from workbench.ir.layout import VECTOR_BYTES
from workbench.ir.lets import Lets
from workbench.ir.loops import Barrier, Block, Buffer, Comment, Declare, Evaluate, For, Load, Statement, Store, guarded
from workbench.ir.nest import SECTOR_BYTES, WARP, Loop, position
from workbench.ir.simplify import instantiate, simplify
from workbench.ir.stages import Group, Read, Stage, Tensor
from workbench.ir.substitution import replace_variables
from workbench.schedule.device import Device
from workbench.schedule.regions import Region, axes_at, regions_of, whole_tile_guards

MAX_UNROLLED_STEPS = 32
CPU_LANES = 16

InMemory: TypeAlias = Callable[[Read, Expr], Load]  # an element of global memory, under a mask


def in_range(index: Sequence[Expr], ranges: Sequence[range]) -> Expr:
    checks = (check for i, r in zip(index, ranges, strict=True) for check in (at_least(i, r.start), Below(i, r.stop)))
    return all_of(map(simplify, checks))


def effect(function: str, *args: Expr, addresses: int = 0, outputs: int = 0) -> Evaluate:
    return Evaluate(Call(function, args, BOOL), addresses, outputs)


def _comments(region: Region) -> list[Statement]:
    tile, box = region.tile, " x ".join(str(region.shape[axis]) for axis in region.order)
    verb = "write out" if tile.drains else "read" if tile.is_copy else "compute"
    return [
        *[Comment(str(tile.stage.origin))] * bool(tile.stage.origin.line),
        Comment(f"{verb} a tile of {tile.name}, {box}"),
    ]


class Tiles:
    def __init__(self, group: Group, device: Device, in_memory: InMemory) -> None:
        assert group.nest
        self._group, self._nest, self._device, self._in_memory = group, group.nest, device, in_memory
        self.regions = {region.tile.tensor: region for region in regions_of(group)}
        self.buffers = {
            tensor: Buffer(tensor.name, tensor.dtype, region.size, "shared", VECTOR_BYTES)
            for tensor, region in self.regions.items()
        }

    @property
    def declarations(self) -> list[Statement]:
        return [Declare(buffer) for buffer in self.buffers.values()]

    def element(self, read: Read) -> Load:
        region = self.regions[read.tensor]
        local = region.local([instantiate(i, self._nest.bindings) for i in read.index])
        return Load(
            self.buffers[read.tensor],
            region.offset(local),
            in_range(local, [range(n) for n in region.shape]),
            read.dtype,
        )

    def needed_by(self, stages: Sequence[Stage]) -> list[Region]:
        wanted: set[Tensor] = {tensor for stage in stages for tensor in stage.operands + stage.tensors}
        for tensor, region in reversed(self.regions.items()):
            wanted.update(region.tile.stage.operands if tensor in wanted else ())
        return [region for tensor, region in self.regions.items() if tensor in wanted]

    def within(self, loops: Sequence[Loop], body: Sequence[Statement], regions: list[Region]) -> Block:
        """The loops around a body, each with the tiles that sit in it."""
        for loop in reversed(loops):
            here = [region for region in regions if region.anchor == loop]
            if (depth := max((region.tile.depth for region in here), default=1)) > 1:
                body = self._pipelined(loop, body, here, depth)
            else:  # the last barrier lets the next iteration reuse the tiles
                body = [For(loop.var, loop.kind, (*self.around(body, here), *[Barrier()] * bool(here)))]
        return tuple(body)

    def around(self, body: Sequence[Statement], regions: list[Region]) -> list[Statement]:
        before: list[Statement] = []
        filling: set[Tensor] = set()
        for region in (region for region in regions if not region.tile.drains):
            if filling.intersection(region.tile.stage.operands):
                before.append(Barrier())
                filling.clear()
            before += self._transfer(region)
            filling.add(region.tile.tensor)
        after = [statement for region in regions if region.tile.drains for statement in self._transfer(region)]
        return [*before, *[Barrier()] * bool(before), *body, *[Barrier()] * bool(after), *after]

    def _pipelined(self, loop: Loop, body: Sequence[Statement], regions: list[Region], depth: int) -> list[Statement]:
        """While one copy of the tiles is in use, the next `depth - 1` are on their way."""
        ahead = [region for region in regions if region.tile.depth > 1]
        fill = tuple(statement for region in ahead for statement in self._transfer(region))
        is_async = any(map(self._is_async, ahead))

        def fill_for(iteration: Expr) -> list[Statement]:
            filled = guarded(
                simplify(Below(iteration, loop.var.extent)), replace_variables(fill, {loop.var: iteration})
            )
            return [*filled, *[effect("commit_async")] * is_async]

        early, others = Var("ahead", depth - 1), [region for region in regions if region not in ahead]
        wait = [*[effect(f"wait_async<{depth - 2}>")] * is_async, Barrier()]
        steady = (*wait, *fill_for(shifted(loop.var, depth - 1)), *self.around(body, others))
        return [For(early, "unroll", tuple(fill_for(early))), For(loop.var, loop.kind, steady), Barrier()]

    def _is_async(self, region: Region) -> bool:
        tile = region.tile
        from_memory = tile.is_copy and region.memory not in self.regions
        is_wide = min(region.lanes * tile.tensor.dtype.itemsize, region.memory.alignment) >= 4
        return tile.depth > 1 and from_memory and is_wide and self._device.has_tensor_cores

    def _transfer(self, region: Region) -> list[Statement]:
        """Neighbouring threads take neighbouring vectors of the box."""
        if self._device.is_cpu:
            return self._transfer_by_rows(region)
        tile, order, lanes = region.tile, region.order, region.lanes
        # Where rows start inside sectors, the threads start early, so that each warp's request is whole sectors.
        period = SECTOR_BYTES // tile.tensor.dtype.itemsize if region.has_odd_rows else 1
        width = -(-(region.pitch + period - 1) // WARP) * WARP if period > 1 else region.pitch // lanes
        threads, vectors = math.prod(loop.var.extent for loop in self._nest.threads), region.rows * width
        step, lane = Var("step", -(-vectors // threads)), Var("lane", lanes)
        vector = linear([(step, threads), (position(self._nest.threads), 1)])
        *row, column = unflatten(vector, [*(region.shape[axis] for axis in order[:-1]), width])
        first = dict(zip(order, row, strict=False))
        row_start = region.memory[
            [linear([(start, 1), (first.get(a, ZERO), 1)]) for a, start in enumerate(region.corner)]
        ]
        first[order[-1]] = simplify(linear([(column, lanes), (Remainder(row_start.address, period), -(period > 1))]))

        def element(offset: Expr) -> tuple[Load, list[Expr]]:
            local = [linear([(first.get(a, ZERO), 1), (offset, a == order[-1])]) for a in range(len(region.shape))]
            index = [simplify(linear([(i, 1), (start, 1)])) for i, start in zip(local, region.corner, strict=True)]
            return self.buffers[tile.tensor][region.offset(local)], index

        (slot, index), (first_slot, first_index) = element(lane), element(ZERO)
        # What lies past the box's last row is cut off by the guard, so it needs no check of its own.
        inside = self._inside(region, first_index)
        body: Sequence[Statement]
        if tile.drains:
            body = guarded(inside, [Store(self._in_memory(tile.stage.tensors[0][index], TRUE), slot)])
        elif self._is_async(region):
            source = self._in_memory(tile.stage.operands[0][first_index], TRUE)
            body = [
                effect(
                    f"copy_async<{lanes}>", first_slot, source, *[inside] * (inside is not TRUE), addresses=2, outputs=1
                )
            ]
        else:
            body = self._computed(region, slot, index, inside)
        if lanes > 1 and not self._is_async(region):
            body = [For(lane, "vector", tuple(body))]
        in_box = all_of(
            map(simplify, [Below(vector, vectors), in_range([first[order[-1]]], [range(region.shape[order[-1]])])])
        )
        loop = For(step, "unroll" if step.extent <= MAX_UNROLLED_STEPS else "serial", guarded(in_box, body))
        return [*_comments(region), loop]

    def _transfer_by_rows(self, region: Region) -> list[Statement]:
        """A CPU's thread takes the whole box, one row after another."""
        *slow, fast = region.order
        rows = {axis: Var("row", region.shape[axis]) for axis in slow}
        lane = Var("lane", min(region.shape[fast], CPU_LANES))
        step = Var("step", -(-region.shape[fast] // lane.extent))
        place: dict[int, Expr] = {**rows, fast: linear([(step, lane.extent), (lane, 1)])}
        local = [place.get(axis, ZERO) for axis in range(len(region.shape))]
        index = [simplify(linear([(i, 1), (start, 1)])) for i, start in zip(local, region.corner, strict=True)]
        slot, inside = self.buffers[region.tile.tensor][region.offset(local)], self._inside(region, index)
        if region.tile.drains:
            body = guarded(inside, [Store(self._in_memory(region.tile.stage.tensors[0][index], TRUE), slot)])
        else:
            body = tuple(self._computed(region, slot, index, inside))
        body = (For(lane, "vector", guarded(simplify(Below(place[fast], region.shape[fast])), body)),)
        for var in step, *reversed(rows.values()):
            body = (For(var, "serial", body),)
        return [*_comments(region), *body]

    def _inside(self, region: Region, index: list[Expr]) -> Expr:
        in_box = [
            linear([(start, 1), (Var("local", n), 1)]) for start, n in zip(region.corner, region.shape, strict=True)
        ]
        checks = whole_tile_guards(self._nest, region.tile) if region.tile.drains else []
        for i, whole, needed in zip(index, in_box, region.needed, strict=True):
            checks += [at_least(i, needed.start)] * (simplify(at_least(whole, needed.start)) is not TRUE)
            checks += [Below(i, needed.stop)] * (simplify(Below(whole, needed.stop)) is not TRUE)
        return all_of(map(simplify, checks))

    def _computed(self, region: Region, slot: Load, index: list[Expr], inside: Expr) -> list[Statement]:
        """Outside the tensor, a tile holds zeros, or values that nothing selects."""
        stage = region.tile.stage

        def load(node: Expr) -> Expr:
            if not isinstance(node, Read):
                return node
            if source := self.regions.get(node.tensor):
                local = source.local(node.index)
                mask = TRUE if source.holds_every_read else in_range(local, [range(n) for n in source.shape])
                return Load(self.buffers[node.tensor], source.offset(local), mask, node.dtype)
            if region.tile.is_copy:
                return self._in_memory(node, inside)
            return self._in_memory(node, in_range(node.index, [range(n) for n in node.tensor.shape]))

        value = transform(instantiate(stage.body[0], axes_at(stage, index)), load)
        if self._group.is_tensorized and not (region.tile.is_copy and stage.operands[0] not in self.regions):
            value = call("where", inside, value, const(0, value.dtype))
        lets, value = Lets([value]).bind(value)
        return [*lets, Store(slot, value)]
