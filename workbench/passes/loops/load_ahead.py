"""Move the loads of an unrolled loop ahead of it, into registers.

    >>> show(load_ahead, lambda x: x.sum(), np.ones(512, np.float32))
      plan(x: f32[512]):
        launch out(x, out) on current_stream(), 32-bit indices:
          for thread in threadIdx.x(32):
            local out_reg: f32 = 0.0
    +       local x_ahead: f32[16]
            for step in unrolled(4):
    -         local x_vec: f32[4]
    -         copy4(x_vec[0] <- x[step * 128 + thread * 4])
    +         copy4(x_ahead[step * 4] <- x[step * 128 + thread * 4])
    +       for step in unrolled(4):
              for lane in unrolled(4):
    -           out_reg = out_reg + x_vec[lane]
    +           out_reg = out_reg + x_ahead[step * 4 + lane]
            # combine the lanes of each warp
            for offset = 16; offset >= 1; offset = offset // 2:  # unrolled
              out_reg = out_reg + shuffle_xor(out_reg, offset)
            if thread < 1:
              out[0] = out_reg
        return out

A load from global memory takes hundreds of cycles, and a thread stalls only when it uses the value. The assembler
moves no load across a branch, and each guard and each division has one. So without this, the trips would wait in turn.

Where one trip reads from a tile what another does, as down a stencil's column, the trips share one sliding window.
A processor that runs out of order looks ahead by itself, so its kernels stay as they are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from workbench.ir.expr import TRUE, Expr, all_of, conjuncts, const, substitute, transform, variables, walk
from workbench.ir.indices import linear
from workbench.ir.layout import VECTOR_BYTES
from workbench.ir.loops import Launch, Loops
from workbench.ir.stmt import Body, Buffer, Declare, For, If, Let, Load, Statement, Store, VectorCopy, guarded
from workbench.ir.traversal import map_exprs, map_loops, map_statements, reads_memory, statements, written_elements
from workbench.passes.framework import Context, compiler_pass
from workbench.passes.loops.windows import with_windows

MAX_AHEAD_BYTES = 128  # of a thread's registers, for what it asks of global memory

Rule = Callable[[Statement, Expr], Sequence[Statement]]  # of a statement, and the condition under which it runs


@compiler_pass("loops", requires=["to_loops"], opt_level=2)
def load_ahead(program: Loops, context: Context) -> Loops:
    def slide(launch: Launch, loop: For) -> Sequence[Statement]:
        body, tiles = with_windows(loop)
        if tiles:
            context.remark(f"{launch.name}: {loop.var.extent} trips share a window on {', '.join(tiles)}")
        return body

    def batch(launch: Launch, loop: For) -> Sequence[Statement]:
        streams = _Streams(launch, loop)
        if streams.names:
            context.remark(f"{launch.name}: all {loop.var.extent} trips load {', '.join(streams.names)} at once")
        return [*streams.ahead, streams.loop]

    def change(launch: Launch) -> Body:
        def applied(rule: Callable[[Launch, For], Sequence[Statement]], loop: For) -> Sequence[Statement]:
            return [loop] if loop.var in launch.lane_loops or loop.var.extent == 1 else rule(launch, loop)

        body = map_loops(launch.body, "unrolled", partial(applied, slide))
        return map_loops(body, "unrolled", partial(applied, batch))

    return program.map_kernel_bodies(change) if context.settings.target.runs_in_order else program


def _is_known_ahead(loop: For, *values: Expr) -> bool:
    bound = {each.var for each in statements(loop.body) if isinstance(each, Let)}
    return not reads_memory(*values) and not variables(*values) & bound


def _map_straight(loop: For, rule: Rule) -> For:
    """Apply a rule to the statements that are in no inner loop, and under no condition on data."""

    def mapped(body: Body, condition: Expr) -> Body:
        result: list[Statement] = []
        for each in body:
            if isinstance(each, If) and _is_known_ahead(loop, each.condition):
                inner = mapped(each.body, all_of([*conjuncts(condition), *conjuncts(each.condition)]))
                result += [replace(each, body=inner)] if inner or each.otherwise else []
            else:
                result += [each] if each.bodies else rule(each, condition)
        return tuple(result)

    return replace(loop, body=mapped(loop.body, TRUE))


class _Streams:
    """The loads from arrays that are too large for a cache."""

    def __init__(self, launch: Launch, loop: For) -> None:
        self._launch, self._loop, self._room = launch, loop, MAX_AHEAD_BYTES
        self._held: dict[tuple[Load, Expr], Load] = {}
        self._widened: dict[Buffer, Buffer] = {}
        self._own = {each.buffer for each in statements(loop.body) if isinstance(each, Declare)}
        self.ahead: list[Statement] = []
        self.names: dict[str, None] = {}
        body = _map_straight(loop, self._moved).body
        body = map_statements(body, lambda s: [] if isinstance(s, Declare) and s.buffer in self._widened else [s])
        self.loop = replace(loop, body=map_exprs(body, lambda value: transform(value, self._in_wide_array)))

    def _moved(self, statement: Statement, condition: Expr) -> Sequence[Statement]:
        if isinstance(statement, VectorCopy):
            return self._vector(statement, condition)
        if not isinstance(statement, Let | Store):
            return [statement]
        if isinstance(statement, Store) and self._only_waits(statement.target) and isinstance(statement.value, Load):
            return [statement]
        for load in (node for node in walk(statement.value) if isinstance(node, Load)):
            if (load, condition) not in self._held and (array := self._registers(load, 1)):
                element = self._held[load, condition] = array[self._loop.var]
                self._emit(Declare(array), Store(element, load, origin=statement.origin), condition)
        values = {load: held for (load, at), held in self._held.items() if at is condition}
        return [replace(statement, value=substitute(statement.value, values))]

    def _vector(self, copy: VectorCopy, condition: Expr) -> Sequence[Statement]:
        vector = copy.target.buffer
        if self._only_waits(copy.target) or not (array := self._registers(copy.source, copy.lanes)):
            return [copy]
        first = array[linear([(self._loop.var, copy.lanes)])]
        writes = [target.buffer for each in statements(self._loop.body) for target in written_elements(each)]
        if vector.space != "local" or vector.size != copy.lanes or writes.count(vector) > 1:
            self._emit(Declare(array), replace(copy, target=first), condition)
            return [replace(copy, source=first)]
        self._widened[vector] = array
        is_masked = any(isinstance(s, Declare) and s.buffer is vector and s.fill for s in statements(self._loop.body))
        self._emit(Declare(array, const(0, array.dtype) if is_masked else None), replace(copy, target=first), condition)
        return []

    def _only_waits(self, target: Load) -> bool:
        """Whether a value goes to a register for use after the loop, so that its load holds nothing up."""
        return target.buffer.space == "local" and target.buffer not in self._own

    def _registers(self, load: Load, lanes: int) -> Buffer | None:
        """Room for every trip's share of a stream."""
        var, source = self._loop.var, load.buffer
        size = var.extent * lanes
        is_large = 4 * source.size >= size * math.prod(self._launch.grid + self._launch.block)
        is_stream = is_large and source in self._launch.constant and var in variables(load.index)
        needed = var.extent * max(lanes * load.dtype.itemsize, 4)
        if not (is_stream and _is_known_ahead(self._loop, load.index, load.mask)) or needed > self._room:
            return None
        self._room -= needed
        self.names[source.name] = None
        return Buffer(f"{source.name}_ahead", load.dtype, size, "local", VECTOR_BYTES)

    def _emit(self, declaration: Declare, load: Statement, condition: Expr) -> None:
        self.ahead += [replace(declaration, origin=load.origin), replace(self._loop, body=guarded(condition, [load]))]

    def _in_wide_array(self, node: Expr) -> Expr:
        if not (isinstance(node, Load) and node.buffer in self._widened):
            return node
        index = linear([(self._loop.var, node.buffer.size), (node.index, 1)])
        return replace(node, buffer=self._widened[node.buffer], index=index)
