"""Fill and drain tiles in shared memory. All the threads of a block share that work."""

from collections.abc import Sequence

from workbench.ir.expr import TRUE, Expr, Var, all_of
from workbench.ir.indices import ZERO, Below, Remainder, linear, unflatten
from workbench.ir.nest import SECTOR_BYTES, WARP, iterations, position
from workbench.ir.simplify import simplify
from workbench.ir.stages import Group
from workbench.ir.stmt import Barrier, Body, For, Load, Statement, Store, effect, guarded
from workbench.passes.loops.lower_tiles import InMemory, Tiles, in_range, tile_comments
from workbench.schedule.footprints import Footprint
from workbench.targets.cuda.gpu import Gpu

MAX_UNROLLED_STEPS = 32


class CudaTiles(Tiles):
    barrier = (Barrier(),)

    def __init__(self, group: Group, in_memory: InMemory, gpu: Gpu) -> None:
        super().__init__(group, in_memory)
        self._gpu = gpu

    def _commit_and_wait(self, footprints: list[Footprint], depth: int) -> tuple[Body, Body]:
        if not any(map(self._is_async, footprints)):
            return (), ()
        return (effect("commit_async"),), (effect(f"wait_async<{depth - 2}>"),)

    def _is_async(self, footprint: Footprint) -> bool:
        tile = footprint.tile
        from_memory = tile.is_copy and footprint.memory not in self.footprints
        is_wide = min(footprint.lanes * tile.tensor.dtype.itemsize, footprint.memory.alignment) >= 4
        return tile.depth > 1 and from_memory and is_wide and self._gpu.has_tensor_cores

    def _transfer(self, footprint: Footprint) -> list[Statement]:
        """Neighbouring threads take neighbouring vectors of the box."""
        tile, order, lanes = footprint.tile, footprint.order, footprint.lanes
        # Where rows start inside sectors, the threads start early, so that each warp's request is whole sectors.
        period = SECTOR_BYTES // tile.tensor.dtype.itemsize if footprint.has_odd_rows else 1
        width = -(-(footprint.pitch + period - 1) // WARP) * WARP if period > 1 else footprint.pitch // lanes
        threads, vectors = iterations(self._nest.threads), footprint.rows * width
        step, lane = Var("step", -(-vectors // threads)), Var("lane", lanes)
        vector = linear([(step, threads), (position(self._nest.threads), 1)])
        *row, column = unflatten(vector, [*(footprint.shape[axis] for axis in order[:-1]), width])
        first, axes = dict(zip(order, row, strict=False)), range(len(footprint.shape))
        row_start = footprint.memory[footprint.index([first.get(axis, ZERO) for axis in axes])]
        early = Remainder(row_start.address, period) if period > 1 else ZERO
        first[order[-1]] = simplify(linear([(column, lanes), (early, -1)]))

        def element(offset: Expr) -> tuple[Load, list[Expr]]:
            local = [linear([(first.get(a, ZERO), 1), (offset if a == order[-1] else ZERO, 1)]) for a in axes]
            return self.buffers[tile.tensor][footprint.offset(local)], list(map(simplify, footprint.index(local)))

        (slot, index), (first_slot, first_index) = element(lane), element(ZERO)
        # What lies past the box's last row is cut off by the guard, so it needs no check of its own.
        inside = self._inside(footprint, first_index)
        body: Sequence[Statement]
        if tile.drains:
            body = guarded(inside, [Store(self._in_memory(tile.stage.tensors[0][index], TRUE), slot)])
        elif self._is_async(footprint):
            source = self._in_memory(tile.stage.operands[0][first_index], TRUE)
            mask = [] if inside is TRUE else [inside]
            body = [effect(f"copy_async<{lanes}>", first_slot, source, *mask, addresses=2, outputs=1)]
        else:
            body = self._computed(footprint, slot, index, inside)
        if lanes > 1 and not self._is_async(footprint):
            body = [For(lane, "vector", tuple(body))]
        in_row = in_range([first[order[-1]]], [footprint.shape[order[-1]]])
        in_box = all_of(map(simplify, [Below(vector, vectors), in_row]))
        loop = For(step, "unroll" if step.extent <= MAX_UNROLLED_STEPS else "serial", guarded(in_box, body))
        return [*tile_comments(footprint), loop]
