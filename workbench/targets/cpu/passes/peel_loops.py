"""Cut a loop where a condition on its index changes, so that each piece needs none.

    for j in 1000: y[j] = x[j] if j < 997 else 0     becomes     for j in 997: y[j] = x[j]
                                                                 for j in 3: y[997 + j] = 0

A ragged end, the border of a pad, and the seam of a concatenation or a roll are all such conditions. The C compiler
makes poor vectors of a loop that has one. This is *loop peeling*, also called index-set splitting.
"""

import itertools

from workbench.ir.expr import Var, variables
from workbench.ir.indices import Below, Remainder, bounds, linear, shifted, stride
from workbench.ir.loops import Launch, Loops
from workbench.ir.nest import PARALLEL
from workbench.ir.stmt import Body, For, Statement
from workbench.ir.traversal import expressions, index_conditions, statements
from workbench.passes.framework import Context, compiler_pass
from workbench.passes.loops.tidy import fold, fresh_copy, specialised, tidy

MAX_PIECES = 6  # of one loop; each is a copy of its body, which takes time to compile


@compiler_pass("loops", requires=["to_loops"], opt_level=2)
def peel_loops(program: Loops, context: Context) -> Loops:
    return program.map_kernel_bodies(lambda launch: tidy(_cut_loops(launch.body, launch), launch))


def seams(body: Body, lanes: set[Var]) -> list[Below]:
    """Where an index goes round the end of its axis, as in `roll`. On either side, it needs no remainder."""
    seams = []
    for node in expressions(body):
        if isinstance(node, Remainder) and variables(node) & lanes:
            first, last = (end // node.n for end in bounds(node.operand))
            if last - first < MAX_PIECES:
                seams += [Below(node.operand, turn * node.n) for turn in range(first + 1, last + 1)]
    return seams


def _cut_loops(body: Body, launch: Launch) -> Body:
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, For) and len(ends := _cuts(statement)) > 2:
            for start, end in itertools.pairwise(ends):
                var = Var(statement.var.name, end - start)
                if inner := specialised(fresh_copy(statement.body), {statement.var: shifted(var, start)}, launch):
                    result += fold(For(var, statement.kind, _cut_loops(inner, launch)))
        else:
            result.append(statement.map_bodies(lambda inner: _cut_loops(inner, launch)))
    return tuple(result)


def _cuts(loop: For) -> list[int]:
    """The ends of the pieces in which each condition on the lanes always holds, never does, or changes."""
    loops = [each for each in statements((loop,)) if isinstance(each, For)]
    lanes, own = {each.var for each in loops if each.kind == "vector"}, {each.var for each in loops}
    if loop.kind == PARALLEL or not lanes:
        return []
    ends = {0, loop.var.extent}
    for condition in index_conditions(loop.body) + seams(loop.body, lanes):
        used, step = variables(condition), stride(condition.operand, loop.var)
        if used & lanes and not used <= own:  # the vectors have to be tested anyway
            return []
        if step and used <= own and (used & lanes or len(own - lanes) == 1):
            low, high = bounds(linear([(condition.operand, 1), (loop.var, -step)]))
            if high - low < abs(step):  # so that it changes within one iteration
                gaps = (condition.n - rest for rest in (low, high))
                ends |= {-(-gap // step) if step > 0 else gap // step + 1 for gap in gaps}
    inside = sorted(end for end in ends if 0 <= end <= loop.var.extent)
    return inside if len(inside) <= MAX_PIECES + 1 else []
