"""Simplify index arithmetic by the range of each loop, and use 32 bits for it where they are enough.

    >>> show(simplify_indices, lambda x: np.zeros_like(x), np.ones((8, 4), np.complex128))
      plan(x: c128[8, 4]):
    -   launch out(out) on current_stream(), 64-bit indices:
    -     for block in blockIdx.x(1):
    -       for thread in threadIdx.x(32):
    -         out[(block * 32 + thread) // 4 * 4 + (block * 32 + thread) % 4] = 0j
    +   launch out(out) on current_stream(), 32-bit indices:
    +     for thread in threadIdx.x(32):
    +       out[thread] = 0j
        return out

A merged loop reaches memory as `k // n * n + k % n`, which is just `k` when the array is contiguous.
Guards that always hold, and loops that run once, go too. Without a 64-bit integer unit, 64-bit
indices cost twice the instructions and the registers.
"""

from dataclasses import replace

from workbench.ir.expr import Expr
from workbench.ir.indices import WithNumber, bounds, is_index, parts
from workbench.ir.loops import Launch, Loops
from workbench.ir.simplify import simplify
from workbench.ir.traversal import expressions, map_exprs, map_statements
from workbench.passes.framework import Context, compiler_pass
from workbench.passes.loops.tidy import fold


@compiler_pass("loops", requires=["to_loops"])
def simplify_indices(program: Loops, context: Context) -> Loops:
    def change(launch: Launch) -> Launch:
        done: dict[Expr, Expr] = {}
        body = map_statements(map_exprs(launch.body, lambda value: simplify(value, done)), fold)
        reach = max(map(_reach, expressions(body)), default=0)
        bits = 32 if reach < 2**31 else 64
        context.remark(f"{launch.name}: indices reach {reach:,}, and take {bits} bits")
        return replace(launch, body=body, index_bits=bits)

    return program.map_kernels(change)


def _reach(node: Expr) -> int:
    """A bound on the size of an index, and of every partial result on the way to it."""
    if isinstance(node, WithNumber):  # C divides a negative operand only after it is lifted by a multiple of n
        low, high = bounds(node.operand) if is_index(node.operand) else (0, 0)
        return max(abs(node.n), high - low + abs(node.n) if low < 0 else 0)
    if not is_index(node):
        return 0
    terms, constant = parts(node)
    return abs(constant) + sum(abs(factor) * max(1, *map(abs, bounds(atom))) for atom, factor in terms)
