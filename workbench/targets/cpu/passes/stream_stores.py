"""Write large results past the caches. A plain store would first read the line that it overwrites.

    for lane: y[i + lane] = ...     becomes     for lane: y_lanes[lane] = ...
                                                write_past_cache(y[i], y_lanes)

These are *non-temporal stores*.
"""

from collections.abc import Sequence
from dataclasses import replace

from workbench.ir import For, Load, Loops, Store, Var, statements, walk
from workbench.ir.indices import ZERO, stride
from workbench.ir.loops import Launch
from workbench.ir.simplify import instantiate
from workbench.ir.stmt import Body, Buffer, Declare, Statement, effect
from workbench.passes.framework import Context, compiler_pass
from workbench.targets.cpu.passes.streams import is_stream, vector_loops, with_replaced

CACHE_BYTES = 3 * 2**23  # of all that a kernel touches
FRESH_BYTES = 2**25  # so large a result always gets new pages, which the system has just zeroed in the cache
PIECE_BYTES = 16  # that one store writes past the caches


@compiler_pass("loops", requires=["to_loops"], opt_level=2)
def stream_stores(program: Loops, context: Context) -> Loops:
    return program.map_kernel_bodies(_streamed)


def _streamed(launch: Launch) -> Body:
    if sum(buffer.nbytes for buffer in launch.parameters) < CACHE_BYTES:
        return launch.body
    values = (value for each in statements(launch.body) for name, value in each.exprs.items() if name != "target")
    read = {node.buffer for node in walk(*values) if isinstance(node, Load)}
    streamed: dict[Statement, Sequence[Statement]] = {}
    for loop, around in vector_loops(launch.body):
        stores = (each for each in loop.body if isinstance(each, Store) and each.target.buffer not in read)
        whole = [store for store in stores if _fills_lines(store.target, loop.var, around)]
        arrays = {s: Buffer(f"{s.target.buffer.name}_lanes", s.target.dtype, loop.var.extent, "local") for s in whole}
        redirected: dict[Statement, Statement] = {s: replace(s, target=array[loop.var]) for s, array in arrays.items()}
        body = (redirected.get(each, each) for each in loop.body)
        firsts = ((instantiate(store.target, {loop.var: ZERO}), lanes[ZERO]) for store, lanes in arrays.items())
        writes = (effect(f"write_past_cache<{loop.var.extent}>", *pair, addresses=2, outputs=1) for pair in firsts)
        streamed[loop] = [*map(Declare, arrays.values()), replace(loop, body=tuple(body)), *writes]
    return with_replaced(launch.body, streamed)


def _fills_lines(target: Load, lane: Var, around: Sequence[For]) -> bool:
    """Whether a result's next vector follows this one at once. Half a cache line takes longer to write than a whole."""
    tensor, size = target.buffer.tensor, lane.extent * target.dtype.itemsize
    is_result = tensor is not None and not tensor.input and is_stream(target, lane)
    is_result &= target.buffer.nbytes < FRESH_BYTES
    is_contiguous = bool(around) and stride(target.index, around[-1].var) == lane.extent
    return is_result and size % PIECE_BYTES == 0 and is_contiguous
