"""Find the loops over lanes that run through arrays too large for the caches."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from workbench.ir.expr import Expr, Var
from workbench.ir.indices import stride
from workbench.ir.stmt import Body, For, Load, Statement
from workbench.ir.traversal import reads_memory

LARGE_BYTES = 2**22  # of one array


def is_stream(access: Expr, lane: Var) -> bool:
    if not (isinstance(access, Load) and access.buffer.space == "global" and access.buffer.nbytes >= LARGE_BYTES):
        return False
    return stride(access.index, lane) == 1 and not reads_memory(access.index)


def vector_loops(body: Body, around: tuple[For, ...] = ()) -> Iterator[tuple[For, tuple[For, ...]]]:
    for statement in body:
        if isinstance(statement, For) and statement.kind == "vector":
            yield statement, around
        for inner in statement.bodies.values():
            yield from vector_loops(inner, (*around, statement) if isinstance(statement, For) else around)


def with_replaced(body: Body, new: Mapping[Statement, Sequence[Statement]]) -> Body:
    inner = partial(with_replaced, new=new)
    return tuple(each for statement in body for each in new.get(statement) or [statement.map_bodies(inner)])
