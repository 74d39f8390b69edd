"""The sweep of a tensorized kernel: load fragments from the tiles, and multiply them on the tensor cores."""

import math

from workbench.ir.basics import FLOAT16
from workbench.ir.expr import Expr, variables
from workbench.ir.indices import ZERO, Quotient, Remainder, linear
from workbench.ir.layout import VECTOR_BYTES
from workbench.ir.loops import Body, Buffer, Comment, Declare, Load, Statement, effect
from workbench.ir.nest import position
from workbench.ir.simplify import instantiate
from workbench.ir.stages import Group
from workbench.passes.loops.accumulators import within
from workbench.passes.loops.lower_tiles import Tiles
from workbench.targets.cuda.tensorize import fragments


def mma_sweep(group: Group, tiles: Tiles, sums: Load) -> Body:
    """targets/cuda/headers/tensor_cores.cuh says which lane holds which element."""
    nest = group.nest
    assert nest
    lane, _, half, pair = (loop.var for loop in nest.loops[-4:])
    loops = nest.inner[:-3]
    last = max((i + 1 for i, loop in enumerate(loops) if loop.reduces), default=0)
    over_terms, over_fragments = loops[:last], loops[last:]
    # A fragment is made of matrices of 8 x 8. Eight lanes point to the rows of each.
    row, matrix = Remainder(lane, 8), Quotient(lane, 8)
    places = [(4, Remainder(matrix, 2), Quotient(matrix, 2)), (2, ZERO, Remainder(matrix, 2))]

    body: list[Statement] = []
    operands: list[Expr] = []
    for (footprint, corner, own, terms), (count, down, along) in zip(
        fragments(group, list(tiles.footprints.values())), places, strict=True
    ):
        is_transposed = footprint.order[-1] == own
        local = list(corner)
        local[own] = linear([(corner[own], 1), (down, 8), (row, 0 if is_transposed else 1)])
        local[terms] = linear([(corner[terms], 1), (along, 8), (row, 1 if is_transposed else 0)])
        varying = [loop for loop in over_fragments if loop.var in variables(*corner)]
        size = 2 * count * math.prod(loop.var.extent for loop in varying)
        registers = Buffer(f"{footprint.tile.name}_fragment", FLOAT16, size, "local", VECTOR_BYTES)
        operands.append(registers[linear([(position(varying), 2 * count)])])
        function = f"load_matrix_transposed<{count}>" if is_transposed else f"load_matrix<{count}>"
        source = tiles.buffers[footprint.tile.tensor][footprint.offset(local)]
        body += [Declare(registers), *within(varying, [effect(function, operands[-1], source, addresses=2, outputs=1)])]
    first = sums.buffer[instantiate(sums.index, {half: ZERO, pair: ZERO})]
    body += within(over_fragments, [effect("mma_m16n8k16", first, *operands, addresses=3, outputs=1)])
    return tiles.within(over_terms, [Comment("multiply on the tensor cores"), *body], tiles.needed_by(group.stages))
