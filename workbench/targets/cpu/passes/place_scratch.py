"""Put each large array in the thread's scratch buffer, since a thread's stack is too small for a tile or a long row.

    local e: f32[4096]     becomes     local e: f32[4096] at scratch_buffer(16384) + 0

`combine_context_calls` later makes one call of them all.
"""

from dataclasses import replace

from workbench.ir import Loops, map_statements, number, statements
from workbench.ir.basics import INT64
from workbench.ir.context import ContextCall
from workbench.ir.loops import Launch
from workbench.ir.stmt import Declare, Statement
from workbench.passes.framework import Context, compiler_pass
from workbench.schedule.shorthand import round_up

STACK_BYTES = 1024  # a larger array goes to the scratch buffer
LINE_BYTES = 64


@compiler_pass("loops", requires=["to_loops"], opt_level=0)
def place_scratch(program: Loops, context: Context) -> Loops:
    return program.map_kernels(_placed)


def _placed(launch: Launch) -> Launch:
    offsets, size = {}, 0
    for statement in statements(launch.body):
        if isinstance(statement, Declare) and statement.buffer.nbytes > STACK_BYTES:
            offsets[statement.buffer] = size
            size += round_up(statement.buffer.nbytes, LINE_BYTES)
    scratch = ContextCall("scratch_buffer", (number(size),), INT64)

    def change(statement: Statement) -> list[Statement]:
        if isinstance(statement, Declare) and statement.buffer in offsets:
            return [replace(statement, scratch=scratch, offset=offsets[statement.buffer])]
        return [statement]

    return replace(launch, body=map_statements(launch.body, change)) if offsets else launch
