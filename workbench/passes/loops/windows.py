"""A *sliding window*: the trips of an unrolled loop read what they share of a tile once, into registers.

    for step: y = t[step] + t[step + 1]     becomes     for row: t_window[row] = t[row]
                                                        for step: y = t_window[step] + t_window[step + 1]

Where all its trips are in range, the loop runs with no guard. So the back end can share arithmetic among them too.
"""

from collections import defaultdict
from dataclasses import replace

from workbench.ir.expr import TRUE, Expr, Var, all_of, conjuncts, substitute, variables
from workbench.ir.indices import linear, parts, shifted, stride
from workbench.ir.simplify import for_every_trip
from workbench.ir.stmt import Body, Buffer, Comment, Declare, For, If, Let, Load, Statement, Store, guarded
from workbench.ir.traversal import expressions, map_exprs, reads_memory

MAX_WINDOW_BYTES = 256  # of a thread's registers


def with_windows(loop: For) -> tuple[Body, list[str]]:
    """What stands for the loop, and the names of the tiles that it has windows on."""
    var, body = loop.var, loop.body
    guard: Expr = TRUE
    match body:
        case (*comments, If(otherwise=()) as only) if all(isinstance(each, Comment) for each in comments):
            body, guard = (*comments, *only.body), only.condition
    wholly = [for_every_trip(each, var) if var in variables(each) else each for each in conjuncts(guard)]
    if None in wholly or reads_memory(guard) or not all(isinstance(each, Let | Store | Comment) for each in body):
        return (loop,), []
    fills: list[Statement] = []
    values: dict[Expr, Expr] = {}
    tiles, room = dict[str, None](), MAX_WINDOW_BYTES
    for (tile, start, step), trips in _families(body, var).items():
        first, last = min(trips.values()), max(trips.values())
        size = var.extent + last - first
        if 0 < last - first < var.extent and (room := room - size * max(tile.dtype.itemsize, 4)) >= 0:
            row, window = Var("row", size), Buffer(f"{tile.name}_window", tile.dtype, size, "local")
            fill = Store(window[row], tile[linear([(start, 1), (row, step)], first * step)])
            fills += [Declare(window), For(row, "unrolled", (fill,))]
            values |= {load: window[shifted(var, trip - first)] for load, trip in trips.items()}
            tiles[tile.name] = None
    if not tiles:
        return (loop,), []
    whole = (*fills, replace(loop, body=map_exprs(body, lambda value: substitute(value, values))))
    if var not in variables(guard):
        return guarded(guard, whole), list(tiles)
    in_registers = (each.index for each in expressions(body) if isinstance(each, Load) and each.buffer.space == "local")
    ragged = loop if var in variables(*in_registers) else replace(loop, kind="serial")
    return (If(all_of(filter(None, wholly)), whole, (ragged,)),), list(tiles)


def _families(body: Body, var: Var) -> dict[tuple[Buffer, Expr, int], dict[Load, int]]:
    """The loads that differ only by whole trips, each with by how many, under their tile, start and step."""
    bound = {each.var for each in body if isinstance(each, Let)}
    written = {each.target.buffer for each in body if isinstance(each, Store)}
    families: dict[tuple[Buffer, Expr, int], dict[Load, int]] = defaultdict(dict)
    for load in expressions(body):
        if isinstance(load, Load) and load.buffer.space == "shared" and load.buffer not in written:
            is_plain = load.mask is TRUE and not reads_memory(load.index) and not variables(load.index) & bound
            if is_plain and (step := stride(load.index, var) or 0) > 0:
                trip = parts(load.index)[1] // step
                families[load.buffer, linear([(load.index, 1), (var, -step)], -trip * step), step][load] = trip
    return families
