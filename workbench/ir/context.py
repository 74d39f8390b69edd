"""Context calls: functions whose value is the same throughout one thread.

Lowering writes such a call wherever it needs the value, and `combine_context_calls` tidies up.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.ir.basics import INT64, DType
from workbench.ir.expr import Expr


@dataclass(frozen=True)
class ContextFunction:
    variable: str  # what its value is called, once it is bound
    c: str = ""  # its portable C, with `{}` for the operand; the host's functions have none
    evaluate: Callable[..., Any] | None = None
    extent: int = 0  # if it is an index


CONTEXT_FUNCTIONS = {
    "lane_index": ContextFunction("warp_lane", "{} % 32", lambda thread: thread % 32, 32),
    "warp_index": ContextFunction("warp", "{} / 32", lambda thread: thread // 32, 32),
    "random_key": ContextFunction("key", "{}", lambda key: key),
    "scratch_buffer": ContextFunction("scratch", "scratch_buffer({})"),  # of the calling thread, with so many bytes
    "current_stream": ContextFunction("stream"),
    "workspace": ContextFunction("scratch"),
}


@dataclass(frozen=True, eq=False, repr=False)
class ContextCall(Expr):
    function: str
    args: tuple[Expr, ...]
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return ContextCall(self.function, tuple(children), self.dtype)

    @property
    def definition(self) -> ContextFunction:
        return CONTEXT_FUNCTIONS[self.function]


CURRENT_STREAM = ContextCall("current_stream", (), INT64)
WORKSPACE = ContextCall("workspace", (), INT64)
