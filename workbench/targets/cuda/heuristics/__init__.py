"""Choose schedule steps from a kernel's shape and strides. Nothing here knows what the kernel computes.

Neighbouring threads always take neighbouring addresses. Each file has one way to bring that about:

    products     a sum of float16 products       tiles, a pipeline and the tensor cores
    whole_rows   short odd rows, or all pairs    a thread for each row, fed through tiles
    reductions   anything else that reduces      part of a warp, a block or a cluster for each row
    stencils     neighbours are read             a tile with a halo
    layouts      operands lie in other orders    a detour through a tile
    pointwise    anything else                   a thread for each vector of the merged axes
"""

from collections.abc import Iterator

from workbench.ir.nest import ScheduleStep
from workbench.ir.stages import Group
from workbench.schedule.context import ScheduleContext
from workbench.targets.cuda.gpu import Gpu
from workbench.targets.cuda.heuristics.layouts import interleaved, transposes
from workbench.targets.cuda.heuristics.pointwise import pointwise
from workbench.targets.cuda.heuristics.products import products
from workbench.targets.cuda.heuristics.reductions import reductions
from workbench.targets.cuda.heuristics.stencils import stencils
from workbench.targets.cuda.heuristics.whole_rows import whole_rows


def candidates(group: Group, context: ScheduleContext, gpu: Gpu, may_spread: bool) -> Iterator[list[ScheduleStep]]:
    if group.reduced:
        yield from products(group, context, gpu)
        yield from whole_rows(group, context, gpu)
        yield from reductions(group, context, gpu, may_spread)
    else:
        yield from stencils(group, context)
        yield from interleaved(group)
        yield from transposes(group)
        yield pointwise(group)
