"""Hand 16 x 8 x 16 pieces of a matrix product to the tensor cores: the schedule step, and its lowering."""

from dataclasses import replace

from workbench.errors import FuseError
from workbench.ir.basics import FLOAT16
from workbench.ir.expr import TRUE, Call, Expr, Var, variables
from workbench.ir.indices import ZERO, Below, Quotient, Remainder, linear, parts, stride
from workbench.ir.layout import VECTOR_BYTES
from workbench.ir.nest import THREADS, WARP, Loop, Nest, iterations, position
from workbench.ir.simplify import instantiate
from workbench.ir.stages import Group, Read, Stage
from workbench.ir.stmt import Body, Buffer, Comment, Declare, Load, Statement, effect
from workbench.passes.loops.accumulators import within
from workbench.passes.loops.lower_tiles import Tiles
from workbench.schedule.access import is_plain_index
from workbench.schedule.footprints import MATRIX_ROW, Footprint
from workbench.schedule.primitives import replace_loops, serial_loop
from workbench.targets.cuda.gpu import Gpu

FRAGMENT = (16, 8, 16)  # rows, columns and terms of one instruction


def factors_of(group: Group) -> tuple[Read, Read] | None:
    """The two float16 elements whose products a kernel sums, if that is all that its sweep does."""
    match [stage for stage in group.stages if not group.per_row(stage)]:
        case [
            Stage(body=(Call(op="multiply", args=(Call("cast", (Read() as a,)), Call("cast", (Read() as b,)))),)) as s
        ]:
            is_sum = s.reducer is not None and s.reducer.name == "sum" and s.guard is TRUE
            return (a, b) if is_sum and a.dtype == b.dtype == FLOAT16 and s.body[0].dtype.itemsize == 4 else None
    return None


def tensorize(group: Group, nest: Nest, gpu: Gpu, rows: str, columns: str, terms: str) -> Nest:
    """A warp runs these three loops as one instruction. Each lane is left with two pairs of the results."""
    m, n, k = loops = [serial_loop(nest, name) for name in (rows, columns, terms)]
    if not gpu.has_tensor_cores:
        raise FuseError("this device has no `mma.sync` for 16 x 8 x 16; that takes sm_80")
    if not factors_of(group):
        raise FuseError("this kernel is not a sum of products of two float16 arrays")
    if [(loop.var.extent, loop.reduces) for loop in loops] != list(zip(FRAGMENT, (False, False, True), strict=True)):
        raise FuseError("it takes a loop over 16 rows, one over 8 columns and one over 16 terms")
    if any(loop.kind in (THREADS[0], "vector") for loop in nest.loops):
        raise FuseError("it needs threadIdx.x for the lanes of a warp, and the vector loop for their results")
    lane, half, pair = Var("lane", WARP), Var("half", 2), Var("pair", 2)
    values = {m.var: linear([(half, 8), (Quotient(lane, 4), 1)]), n.var: linear([(Remainder(lane, 4), 2), (pair, 1)])}
    own = [Loop(lane, False, THREADS[0]), Loop(half, False, "unroll"), Loop(pair, False, "vector")]
    nest = replace_loops(nest, values, own)
    others = (loop for loop in nest.loops if loop not in (k, *own))
    return replace(nest, loops=(*others, own[0], replace(k, kind="mma"), *own[1:]))


def fragments(group: Group, footprints: list[Footprint]) -> list[tuple[Footprint, list[Expr], int, int]]:
    """For the left factor and the right: its tile, a fragment's corner in it, its own axis, and that of the terms."""
    nest, factors = group.nest, factors_of(group)
    assert nest
    lane, k, half, pair = (loop.var for loop in nest.loops[-4:])
    if not factors or [nest.loops[at].kind for at in (-4, -3, -1)] != [THREADS[0], "mma", "vector"]:
        raise FuseError("the loops of `tensorize` have to stay innermost, around a plain sum of products")
    if any(loop.reduces and loop.is_bound for loop in nest.loops):
        raise FuseError("a warp has to sum all the terms of its fragments itself")
    found = {}
    for read in factors:
        footprint = next((each for each in footprints if each.tile.tensor is read.tensor), None)
        if footprint is None:
            name = read.tensor.name
            raise FuseError(f'tensor cores read from shared memory, so ("cache", "{name}", loop) has to come first')
        local = footprint.local([instantiate(i, nest.bindings) for i in read.index])
        own, step = (half, 8) if half in variables(*local) else (pair, 1)
        moving = [[axis for axis, i in enumerate(local) if var in variables(i)] for var in (own, k)]
        corner = [instantiate(i, dict.fromkeys((lane, k, half, pair), ZERO)) for i in local]
        fast = footprint.order[-1]
        numbers = [parts(corner[fast])[1], *(factor for _, factor in parts(corner[fast])[0]), footprint.pitch]
        if not (
            all(len(axes) == 1 for axes in moving)
            and moving[0] != moving[1]
            and (stride(local[moving[0][0]], own), stride(local[moving[1][0]], k)) == (step, 1)
            and not {half, pair} <= variables(*local)
            and [fast] in moving
            and all(n % MATRIX_ROW == 0 for n in numbers)
            and all(map(is_plain_index, read.index))
            and footprint.shape[moving[1][0]] % FRAGMENT[2] == 0
        ):
            raise FuseError(f"the fragments of {footprint.tile.name} are not aligned blocks of its tile")
        found[own] = footprint, corner, moving[0][0], moving[1][0]
    if len(found) != 2:
        raise FuseError("one factor has to run along the rows, and the other along the columns")
    if any(guard not in _edges(nest) for guard in nest.guards):
        raise FuseError("a split inside a tile is ragged, and a fragment cannot be guarded")
    return [found[half], found[pair]]


def _edges(nest: Nest) -> set[Expr]:
    return {Below(value, axis.extent) for axis, value in nest.bindings.items()}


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
    factors = fragments(group, list(tiles.footprints.values()))
    for (footprint, corner, own, terms), (count, down, along) in zip(factors, places, strict=True):
        is_transposed = footprint.order[-1] == own
        local = list(corner)
        local[own] = linear([(corner[own], 1), (down, 8), (row, 0 if is_transposed else 1)])
        local[terms] = linear([(corner[terms], 1), (along, 8), (row, 1 if is_transposed else 0)])
        varying = [loop for loop in over_fragments if loop.var in variables(*corner)]
        size = 2 * count * iterations(varying)
        registers = Buffer(f"{footprint.tile.name}_fragment", FLOAT16, size, "local", VECTOR_BYTES)
        operands.append(registers[linear([(position(varying), 2 * count)])])
        function = f"load_matrix_transposed<{count}>" if is_transposed else f"load_matrix<{count}>"
        source = tiles.buffers[footprint.tile.tensor][footprint.offset(local)]
        body += [Declare(registers), *within(varying, [effect(function, operands[-1], source, addresses=2, outputs=1)])]
    first = sums.buffer[instantiate(sums.index, {half: ZERO, pair: ZERO})]
    body += within(over_fragments, [effect("mma_m16n8k16", first, *operands, addresses=3, outputs=1)])
    return tiles.within(over_terms, [Comment("multiply on the tensor cores"), *body], tiles.needed_by(group.stages))
