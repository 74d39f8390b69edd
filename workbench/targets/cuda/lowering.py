"""What lowering does for a GPU alone: the threads of a block share each row."""

from workbench.ir.expr import Expr
from workbench.ir.loops import Barrier, Body, Statement
from workbench.ir.stages import Group, Stage, Tensor
from workbench.passes.loops.accumulators import Accumulator
from workbench.passes.loops.lower_kernel import Accumulators, Lowering
from workbench.passes.loops.lower_tiles import InMemory, Tiles
from workbench.targets.cuda.combine_threads import combine_threads
from workbench.targets.cuda.gpu import Gpu
from workbench.targets.cuda.half import in_half
from workbench.targets.cuda.lower_mma import mma_sweep
from workbench.targets.cuda.tiles import CudaTiles


class CudaLowering(Lowering):
    def __init__(self, group: Group, stored: frozenset[Tensor], gpu: Gpu) -> None:
        self._gpu = gpu
        super().__init__(group, stored)

    def _make_tiles(self, in_memory: InMemory) -> Tiles:
        return CudaTiles(self.group, in_memory, self._gpu)

    def _sweep_loops(self, stages: list[Stage], own: Accumulators, across_rows: Accumulators) -> Body:
        if self.group.is_tensorized:
            return mma_sweep(self.group, self.tiles, own[stages[0]].state[0])
        body = self._element_code(stages, own | across_rows)
        return self.tiles.within(self.nest.inner, body, self.tiles.needed_by(stages))

    def _combine_threads(self, accumulators: list[Accumulator]) -> list[Statement]:
        return combine_threads(self.nest, accumulators)

    def _end_of_row(self, body: list[Statement], is_in_a_loop: bool) -> list[Statement]:
        if self.nest.cluster:
            return [Barrier(cluster=True)]  # the other blocks may still be reading ours
        if is_in_a_loop and any(isinstance(statement, Barrier) for statement in body):
            return [Barrier()]  # the next row reuses the shared memory
        return []

    def _instruction_for(self, node: Expr) -> Expr:
        return in_half(node) if self._gpu.has_half_arithmetic else node
