"""Print a kernel for a CPU: C, with C++'s templates for the helpers that it shares with CUDA."""

import re
from collections.abc import Iterator

from workbench.codegen.c_header import defined_names
from workbench.codegen.expressions import Expressions, c_type
from workbench.codegen.helpers import helpers_for
from workbench.codegen.statements import Printer
from workbench.ir.basics import BOOL, FLOAT16, FLOAT32, Names
from workbench.ir.context import ContextCall
from workbench.ir.expr import cast
from workbench.ir.loops import Buffer, Declare, For, Launch, Let, Statement, Store
from workbench.ir.nest import PARALLEL
from workbench.ir.reducers import REDUCERS

# What a CPU says in place of CUDA's words. No variable can have one of these names.
_WORDS = {
    "__device__ inline": "inline",
    "__device__": "inline",
    "__half": "half",
    "__half2float": "half_to_float",
    "__float2half": "float_to_half",
    "__double2half": "double_to_half",
    "fma(": "add_product(",
    "fmaf(": "add_product(",
    "#pragma unroll": "#pragma GCC unroll 32",
}
_VECTORISED = "exp log tanh erf sin cos pow hypot".split()
_WORDS |= {f"{name}{f}(": f"vector_{name}(" for name in _VECTORISED for f in ("", "f")}
_CUDA_WORD = re.compile(r"//.*|(?<!\w)(?:__device__ inline|#pragma unroll|\w+\(|__\w+)")


def _translated(match: re.Match[str]) -> str:
    word = match[0].removesuffix("(")
    return _WORDS.get(match[0]) or _WORDS.get(word, word) + match[0][len(word) :]


class CPrinter(Printer):
    def __init__(self, launch: Launch, anonymous: bool) -> None:
        super().__init__(launch, anonymous)
        self._expr = Expressions(self._name, skips_operands=False)
        self._taken = ["first", "end", *defined_names()]
        self._names.reserve(self._taken)

    @staticmethod
    def _with_helpers(kernel: str) -> str:
        return (
            _CUDA_WORD.sub(
                _translated, "\n\n".join(['#include "cpu.h"', *helpers_for(kernel, defined_names()), kernel])
            )
            + "\n"
        )

    def _kernel(self, name: str) -> str:
        tasks = self._launch.grid[0]
        note = f"// Each thread of the pool calls this for some of the {tasks} iterations.\n" * (tasks > 1)
        return note + self._function(f"KERNEL {name}", self._parameters() + ["long first", "long end"] * (tasks > 1))

    def _statement(self, statement: Statement) -> Iterator[str]:
        outside = self._names, self._named
        if statement.blocks:  # its names are free again after it
            self._names, self._named = Names([*self._taken, *self._named.values()]), dict(self._named)
        yield from self._lines(statement)
        self._names, self._named = outside

    def _lines(self, statement: Statement) -> Iterator[str]:
        match statement:
            case For(kind=kind) if kind == PARALLEL and statement.var.extent > 1:
                var = self._name(statement.var)
                yield from self._braces(f"for ({self._index} {var} = first; {var} < end; ++{var})", statement.body)
            case For(kind="vector"):
                yield from self._braces(f"SIMD {self._loop_head(statement)}", statement.body)
            case For(kind="unrolled"):
                yield f"#pragma GCC unroll {statement.var.extent}"
                yield from super()._statement(statement)
            case Let(value=ContextCall(function="scratch_buffer")):
                yield f"char* const {self._name(statement.var)} = {self._expr(statement.value)};"
            case _:
                yield from super()._statement(statement)

    def _element_type(self, buffer: Buffer) -> str:
        return "truth" if buffer.dtype == BOOL and not buffer.is_scalar else c_type(buffer.dtype)

    def _array(self, declaration: Declare) -> str:
        buffer, kind = declaration.buffer, self._element_type(declaration.buffer)
        if not declaration.scratch:
            return f"{kind} {self._name(buffer)}[{buffer.size}]{' = {}' * bool(declaration.fill)};"
        place = self._expr(declaration.scratch)
        place = f"({place} + {declaration.offset})" if declaration.offset else place
        return f"{kind}* const {self._name(buffer)} = ({kind}*){place};  // {buffer.size} elements"

    def _atomic(self, store: Store) -> str:
        """One thread makes all the stores of a scatter, so none has to be atomic."""
        wide = FLOAT32 if store.value.dtype == FLOAT16 else store.value.dtype
        (value,) = REDUCERS[store.atomic].combine((cast(store.target, wide),), (cast(store.value, wide),))
        return self._store(Store(store.target, cast(value, store.value.dtype)))
