"""Take the conditions out of a CPU kernel's loops over lanes, so that the C compiler vectorises them well.

A ragged end, the border of a pad and the seam of a concatenation are all conditions on an index. Where it
is known which iterations meet one, the loop is cut there. Otherwise, each vector is tested as a whole.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.ir.expr import FALSE, TRUE, Call, Expr, Var, all_of, substitute, transform, variables, walk
from workbench.ir.indices import ZERO, Below, Remainder, at_least, bounds, linear, number, shifted, stride
from workbench.ir.loops import (
    Block,
    For,
    If,
    Launch,
    Let,
    Load,
    Statement,
    Store,
    expressions,
    map_exprs,
    map_statements,
    statements,
)
from workbench.ir.nest import PARALLEL
from workbench.ir.ops import LIBM, POINTWISE
from workbench.ir.simplify import instantiate, simplify
from workbench.passes.framework import Context
from workbench.passes.loops.simd_breaks import broken_up
from workbench.passes.loops.simd_memory import with_prefetches, with_scattered_loads_hoisted, with_streaming_stores
from workbench.passes.loops.tidy import fold, fresh_copy, tidy

MAX_PIECES = 6  # of one loop; each is a copy of its body, which takes time to compile
MIN_SHARE = 16  # a stretch is wide if it has more than one in so many of an index's values
_LONG_OPS = {name for name, op in POINTWISE.items() if op.cost >= LIBM}


def for_simd(launch: Launch, context: Context) -> Launch:
    body = map_statements(launch.body, lambda statement: with_scattered_loads_hoisted(launch, statement))
    cut = tidy(_cut_loops(with_prefetches(replace(launch, body=body)), launch), launch)
    body = map_statements(cut, lambda statement: _by_whole_vectors(statement, launch))
    body = with_streaming_stores(replace(launch, body=body))
    lanes = sorted({s.var.extent for s in statements(body) if isinstance(s, For) and s.kind == "vector"})
    context.remark(f"{launch.name}: " + (f"loops have up to {lanes[-1]} lanes" if lanes else "no loop has lanes"))
    return replace(launch, body=map_statements(map_statements(body, broken_up), _without_branches))


def _conditions(block: Block) -> list[Below]:
    return [node for node in expressions(block) if isinstance(node, Below)]


def _seams(block: Block, lanes: set[Var]) -> list[Below]:
    """Where an index goes round the end of its axis, as in `roll`. On either side, it needs no remainder."""
    seams = []
    for node in expressions(block):
        if isinstance(node, Remainder) and variables(node) & lanes:
            first, last = (end // node.n for end in bounds(node.operand))
            if last - first < MAX_PIECES:
                seams += [Below(node.operand, turn * node.n) for turn in range(first + 1, last + 1)]
    return seams


def _cut_loops(block: Block, launch: Launch) -> Block:
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, For) and len(ends := _cuts(statement)) > 2:
            for start, end in itertools.pairwise(ends):
                var = Var(statement.var.name, end - start)
                if body := _with(fresh_copy(statement.body), {statement.var: shifted(var, start)}, launch):
                    result += fold(For(var, statement.kind, _cut_loops(body, launch)))
        else:
            inner = {name: _cut_loops(body, launch) for name, body in statement.blocks.items()}
            result.append(replace(statement, **inner))
    return tuple(result)


def _cuts(loop: For) -> list[int]:
    """The ends of the pieces in which each condition on the lanes always holds, never does, or changes."""
    loops = [each for each in statements((loop,)) if isinstance(each, For)]
    lanes, own = {each.var for each in loops if each.kind == "vector"}, {each.var for each in loops}
    if loop.kind == PARALLEL or not lanes:
        return []
    ends = {0, loop.var.extent}
    for condition in _conditions(loop.body) + _seams(loop.body, lanes):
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


def _by_whole_vectors(loop: Statement, launch: Launch) -> Sequence[Statement]:
    """A vector that lies within a wide stretch runs a copy of the loop with no conditions. Others go lane by lane."""
    if not (isinstance(loop, For) and loop.kind == "vector"):
        return [loop]
    limits: dict[Expr, set[int]] = defaultdict(set)
    bound = {statement.var for statement in statements(loop.body) if isinstance(statement, Let)}
    for each in _conditions(loop.body):
        is_data = variables(each) & bound or any(isinstance(node, Load) for node in walk(each))
        if not is_data and stride(each.operand, loop.var) is not None:
            limits[each.operand].add(each.n)
    choices = itertools.product(*(_stretches(index, sorted(ns), loop.var) for index, ns in limits.items()))
    cases = []
    for choice in itertools.islice(choices, 4 * MAX_PIECES if limits else 0):
        known = {condition: value for _, values in choice for condition, value in values.items()}
        if (inside := all_of(test for test, _ in choice)) is not FALSE and (body := _with(loop.body, known, launch)):
            cases.append((inside, replace(loop, body=body)))
    if not 0 < len(cases) <= MAX_PIECES:
        return [loop]
    result: Block = (replace(loop, kind="serial"),)
    for inside, plain in reversed(cases):
        result = tuple(fold(If(inside, (plain,), result)))
    return result


def _stretches(index: Expr, limits: list[int], lane: Var) -> Iterator[tuple[Expr, dict[Expr, Expr]]]:
    """For each wide gap between an index's limits: whether all lanes are in it, and what the conditions are then."""
    ends = [instantiate(index, {lane: end}) for end in (ZERO, number(lane.extent - 1))]
    first, last = ends if (stride(index, lane) or 0) >= 0 else ends[::-1]
    low, high = bounds(index)
    for start, end in itertools.pairwise([low, *limits, high + 1]):
        if (end - start) * MIN_SHARE > high - low:
            inside = all_of(map(simplify, [at_least(first, start), Below(last, end)]))
            yield inside, {Below(index, n): TRUE if end <= n else FALSE for n in limits}


def _without_branches(loop: Statement) -> Sequence[Statement]:
    """C's `?:` skips an operand, which a vector cannot. So what it chooses from is computed first."""
    if not (isinstance(loop, For) and loop.kind == "vector"):
        return [loop]
    body: list[Statement] = []

    def ahead(operand: Expr) -> Expr:
        if not any(isinstance(n, Load) or (isinstance(n, Call) and n.op in _LONG_OPS) for n in walk(operand)):
            return operand
        body.append(Let(var := Var("t", 0, operand.dtype), operand))
        return var

    def rule(node: Expr) -> Expr:
        if isinstance(node, Call) and node.op == "where":
            return node.with_children([node.args[0], *map(ahead, node.args[1:])])
        return node

    for statement in loop.body:
        if isinstance(statement, Let | Store):
            statement = replace(statement, value=transform(statement.value, rule))
        body.append(statement)
    return [replace(loop, body=tuple(body))]


def _with(block: Block, values: Mapping[Any, Expr], launch: Launch) -> Block:
    body = tidy(map_exprs(block, lambda value: substitute(value, values)), launch)
    return body if any(statement.exprs for statement in statements(body)) else ()
