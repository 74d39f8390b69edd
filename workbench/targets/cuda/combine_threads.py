"""The statements that combine the partial results of the threads that share a row.

Within a warp, lanes swap values by shuffles. Across warps, values go through shared memory, behind
one barrier, and the blocks of a cluster then read each other's. Afterwards every thread of the row
holds the result.
"""

import math
from collections.abc import Sequence
from functools import cache

from workbench.ir.basics import BOOL, INT64, NOWHERE
from workbench.ir.context import ContextCall
from workbench.ir.expr import TRUE, Call, Expr, Named, Var, all_of, call
from workbench.ir.indices import ZERO, Below, Quotient, Remainder, at_least, flatten, number
from workbench.ir.lets import in_sequence
from workbench.ir.nest import WARP, Loop, Nest, iterations, position
from workbench.ir.reducers import State
from workbench.ir.simplify import simplify
from workbench.ir.stmt import Barrier, Body, Buffer, Comment, Declare, For, Load, PolyFor, Statement, Store, guarded
from workbench.passes.loops.accumulators import Accumulator, within

MAX_SERIAL_VALUES = 8  # with more partial values than this, a second round of shuffles is cheaper than a loop

# Every phase counts with the same variables, so that they keep their plain names.
_counter = cache(Var)


def combine_threads(nest: Nest, accumulators: list[Accumulator]) -> list[Statement]:
    return _within_block(nest, accumulators) + (_across_cluster(nest, accumulators) if nest.cluster else [])


def _shared_twins(accumulators: list[Accumulator], suffix: str, size: int) -> dict[Load, Buffer]:
    parts = (part for each in accumulators for part in each.state)
    return {part: Buffer(part.buffer.name.removesuffix("_reg") + suffix, part.dtype, size, "shared") for part in parts}


def _within_block(nest: Nest, accumulators: list[Accumulator]) -> list[Statement]:
    threads, rows = nest.threads, [loop for loop in nest.inner if not loop.reduces]
    sharing: list[tuple[Expr, int]] = [(loop.var, loop.var.extent) for loop in threads if loop.reduces]
    statements: list[Statement] = []
    lane: Expr | None = None

    width = nest.extent("threadIdx.x")
    whole_warps = iterations(threads) % WARP == 0
    if width > 1 and threads[-1].reduces and whole_warps and (width % WARP == 0 or WARP % width == 0):
        statements += [Comment("combine the lanes of each warp"), *_shuffle(accumulators, rows, min(width, WARP))]
        thread = threads[-1].var
        lane, warp = (ContextCall(name, (thread,), INT64) for name in ("lane_index", "warp_index"))
        lane, sharing[-1] = (lane, (warp, width // WARP)) if width > WARP else (thread, (ZERO, 1))

    count = math.prod(n for _, n in sharing)
    if count == 1:
        return statements
    # Neighbouring threads get neighbouring slots, which lie in different banks.
    others = rows + [loop for loop in threads if not loop.reduces]
    per_partial = iterations(others)
    shared = _shared_twins(accumulators, "_shared", count * per_partial)

    def slot(part: Load, partial: Expr, mask: Expr = TRUE) -> Load:
        index = [position(rows), partial, position(others[len(rows) :])]
        sizes = [1, count, iterations(others[len(rows) :])]
        return Load(shared[part], flatten(index, sizes), mask, part.dtype)

    mine = flatten([index for index, _ in sharing], [n for _, n in sharing])
    publish = within(rows, [Store(slot(part, mine), part) for part in shared])
    statements.append(Comment(f"combine the {'warps' if lane else 'threads'} through shared memory"))
    statements += [*map(Declare, shared.values()), *guarded(Below(lane, 1) if lane else TRUE, publish), Barrier()]

    if lane and width >= WARP and count * max(len(each.state) for each in accumulators) > MAX_SERIAL_VALUES:
        lanes = 1 << (count - 1).bit_length()
        partial = simplify(Remainder(lane, lanes))
        valid = simplify(Below(partial, count))
        for each in accumulators:
            pairs = zip(each.state, each.identity, strict=True)
            fetched = tuple(call("where", valid, slot(part, partial, valid), unit) for part, unit in pairs)
            statements += within(rows, in_sequence([each.set_to(fetched)]))
        return statements + list(_shuffle(accumulators, rows, lanes))
    partial = _counter("each", count)
    others_states = [tuple(slot(part, partial) for part in each.state) for each in accumulators]
    return statements + list(within(rows, _gather(accumulators, partial, others_states)))


def _gather(accumulators: list[Accumulator], partial: Var, states: Sequence[State]) -> list[Statement]:
    """Start again, and take in every partial result in the same order, so that all threads agree."""
    restart = in_sequence([each.set_to(each.identity) for each in accumulators])
    updates = in_sequence([each.taking_in(state) for each, state in zip(accumulators, states, strict=True)])
    return [*restart, For(partial, "serial", tuple(updates))]


def _across_cluster(nest: Nest, accumulators: list[Accumulator]) -> list[Statement]:
    assert nest.cluster
    rows = [loop for loop in nest.inner if not loop.reduces]
    others = rows + [loop for loop in nest.threads if not loop.reduces]
    shared = _shared_twins(accumulators, "_of_block", iterations(others))
    slots = {part: buffer[position(others)] for part, buffer in shared.items()}
    leader, rank = all_of(Below(t.var, 1) for t in nest.threads if t.reduces), _counter("rank", nest.cluster.var.extent)
    states = [tuple(Call("in_block", (slots[p], rank), p.dtype) for p in each.state) for each in accumulators]
    return [
        Comment("combine the blocks of the cluster, which can read each other's shared memory"),
        *map(Declare, shared.values()),
        *guarded(leader, within(rows, [Store(slot, part) for part, slot in slots.items()])),
        Barrier(cluster=True),
        *within(rows, _gather(accumulators, rank, states)),
    ]


def _shuffle(accumulators: list[Accumulator], rows: list[Loop], width: int) -> Body:
    offset = _counter("offset", WARP)
    updates = []
    for each in accumulators:
        other: State = tuple(Call("shuffle_xor", (part, offset), part.dtype) for part in each.state)
        if len(other) > 1 or other[0].dtype == BOOL:  # every lane must shuffle, so `||` may not skip it
            names = (f"other_{part.buffer.name.rpartition('_')[2]}" for part in each.state)
            other = tuple(Named(name, NOWHERE, part, part.dtype) for name, part in zip(names, other, strict=True))
        updates += in_sequence([each.taking_in(other)])
    halved = Quotient(offset, 2)
    return within(rows, [PolyFor(offset, number(width // 2), at_least(offset, 1), halved, "unroll", tuple(updates))])
