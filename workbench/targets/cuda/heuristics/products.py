"""Matrix products on the tensor cores.

A block takes a tile of the result, and each of its warps a part of that, which it keeps in registers.
The factors pass through shared memory, a few terms at a time.
"""

from collections.abc import Iterator

from workbench.ir.expr import variables
from workbench.ir.nest import ScheduleStep
from workbench.ir.stages import Group
from workbench.schedule.context import ScheduleContext
from workbench.schedule.shorthand import ceil, merged, size
from workbench.targets.cuda.gpu import Gpu
from workbench.targets.cuda.heuristics.common import through_tiles
from workbench.targets.cuda.tensorize import FRAGMENT, factors_of

# Rows and columns of a block's tile, then of a warp's part. Larger ones read less, and smaller ones fill the chip.
TILES = ((128, 128, 64, 32), (64, 64, 32, 32), (32, 32, 16, 16))
TERMS = 32
DEPTH = 3  # three such tiles of both factors fill the 48 KB that a block may declare


def products(group: Group, context: ScheduleContext, gpu: Gpu) -> Iterator[list[ScheduleStep]]:
    if not (group.is_product and gpu.has_tensor_cores and (factors := factors_of(group))):
        return
    (k,), (left, right) = group.reduced, map(variables, factors)
    *batch, i, j = group.rows
    if not (i in left - right and j in right - left and k in left & right):
        return
    fills = (t for t in TILES if size(batch) * ceil(i.extent, t[0]) * ceil(j.extent, t[1]) >= gpu.multiprocessors)
    tile = next(fills, TILES[-1])

    steps: list[ScheduleStep] = []
    for axis, name, whole, part, fragment in zip((i, j), ("m", "n"), tile[:2], tile[2:], FRAGMENT, strict=False):
        steps.append(("split", axis.name, whole, f"block_{name}", name))
        steps.append(("split", name, part, f"warp_{name}", name))
        steps.append(("split", name, fragment, f"fragment_{name}", name))
    steps += [("split", k.name, TERMS, "tile", "term"), ("split", "term", FRAGMENT[2], "slice", "term")]
    blocks = [*(axis.name for axis in batch), "block_m", "block_n"]
    steps.append(("reorder", *blocks, *"warp_m warp_n tile slice fragment_m fragment_n m n term".split()))
    steps += merged(blocks, "block")[0]
    steps += [("bind", "block", "blockIdx.x"), ("bind", "warp_m", "threadIdx.z"), ("bind", "warp_n", "threadIdx.y")]
    steps += [("unroll", "slice"), ("unroll", "fragment_m"), ("unroll", "fragment_n")]
    names = [read.tensor.name for read in factors]
    steps += [*(("cache", name, "tile") for name in names), ("tensorize", "m", "n", "term")]
    steps += [("swizzle", name, "xor") for name in names]
    if k.extent > TERMS:
        steps.append(("pipeline", "tile", DEPTH))
    # A lane holds only two neighbouring results, so they leave through a tile too, if there is room for one.
    yield steps + through_tiles({tensor.name: 2 for tensor in group.producers if tensor in context.stored})
    yield steps
