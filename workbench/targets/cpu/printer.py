"""Print a kernel for a CPU: C, with C++'s templates for the helpers that it shares with CUDA."""

from collections.abc import Iterator
from functools import cache

from workbench.ir.basics import BOOL, FLOAT16, FLOAT32, Names
from workbench.ir.context import ContextCall
from workbench.ir.expr import FALSE, call, cast
from workbench.ir.lines import indented
from workbench.ir.loops import Source
from workbench.ir.nest import PARALLEL
from workbench.ir.reducers import REDUCERS
from workbench.ir.stmt import Body, Buffer, Declare, Exchange, For, Let, Repeat, Return, Statement, Store
from workbench.ir.traversal import expressions, statements
from workbench.targets.c.expressions import Dialect, Expressions
from workbench.targets.c.helpers import Helper, names_in, needed_helpers, portable_helpers, read_headers
from workbench.targets.c.printer import KernelPrinter
from workbench.targets.cpu.passes.merge_launches import POOLED

# A call into the C library would keep a loop from being vectorised, so these have versions in headers/vector_math.h.
_OWN_OPS = {name: f"vector_{name}" for name in ("exp", "log", "log1p", "tanh", "erf", "sin", "cos", "hypot")}
_OWN_OPS |= {"power": "vector_pow", "multiply_add": "add_product"}
DIALECT = Dialect("half", "half_to_float", "float_to_half", "double_to_half", _OWN_OPS, skips_operands=False)


@cache
def _header() -> list[Helper]:
    return read_headers(__package__, ("vector_math.h", "cpu.h"))


@cache
def _shared_helpers() -> list[Helper]:
    """The portable helpers, but for those of which the header has a version."""
    portable, own = portable_helpers(function="inline", unroll="#pragma GCC unroll 32"), names_in(_header())
    return [helper for helper in portable if not helper.names & own]


def header_for(source: Source) -> str:
    """The `cpu.h` that a kernel includes. Reading all of it would take a fifth of a build's time."""
    library = _header() + _shared_helpers()
    needed = set(library if source.helpers is None else needed_helpers(library, source.helpers))
    return "\n\n".join(helper.text for helper in _header() if helper in needed) + "\n"


class CPrinter(KernelPrinter):
    def _expressions(self) -> Expressions:
        return Expressions(self._name, DIALECT)

    def _reserved(self) -> frozenset[str]:
        return names_in(_header()) | {"first", "end", "half", "truth", "scratch_buffer", "fuel", "COMPLEX_SIMD"}

    def _preamble(self, used: frozenset[str]) -> list[str]:
        return ['#include "cpu.h"', *(helper.text for helper in needed_helpers(_shared_helpers(), used))]

    def _kernel(self, name: str) -> list[str]:
        if (tasks := self._launch.grid[0]) == 1:
            return self._function(f"KERNEL {name}", self._parameters())
        note = f"// Each thread of the pool calls this for some of the {tasks} iterations."
        return [note, *self._function(f"KERNEL {name}", [*self._parameters(), "long first", "long end"])]

    def _statement(self, statement: Statement) -> Iterator[str]:
        outside = self._names, self._named
        if statement.bodies:  # its names are free again after it
            self._names, self._named = Names([*self._reserved(), *self._named.values()]), dict(self._named)
        yield from self._lines(statement)
        self._names, self._named = outside

    def _lines(self, statement: Statement) -> Iterator[str]:
        match statement:
            case For(kind=kind) if kind == PARALLEL and statement.var.extent > 1:
                var = self._name(statement.var)
                yield from self._braces(f"for ({self._index} {var} = first; {var} < end; ++{var})", statement.body)
            case For(kind=kind) if kind == POOLED:
                self._expr.used.add("in_parallel")
                yield f"in_parallel({self._end(statement)}, [=]({self._index} {self._name(statement.var)}) {{"
                yield from [*indented(self._body(statement.body)), "});"]
            case Repeat():
                yield from self._repeat(statement)
            case Return():
                yield "return;"
            case Exchange(first=first, second=second):
                yield self._expr.call("exchange", self._name(first.buffer), self._name(second.buffer)) + ";"
            case For(kind="vector"):
                is_complex = any(node.dtype.kind == "c" for node in expressions(statement.body))
                yield from self._braces(f"{'COMPLEX_' * is_complex}SIMD {self._loop_head(statement)}", statement.body)
            case For(kind="unrolled"):
                yield f"#pragma GCC unroll {statement.var.extent}"
                yield from super()._statement(statement)
            case Let(value=ContextCall(function="scratch_buffer")):
                yield f"char* const {self._name(statement.var)} = {self._expr(statement.value)};"
            case _:
                yield from super()._statement(statement)

    def _repeat(self, loop: Repeat) -> Iterator[str]:
        goes_on = [] if loop.until is FALSE else [self._expr(call("logical_not", loop.until))]
        if loop.var is None:
            yield f"while ({goes_on[0]}) {{"
        else:
            var, start, stop = self._name(loop.var), self._expr(loop.start), self._expr(loop.stop)
            condition = " && ".join([f"{var} {'<' if loop.step > 0 else '>'} {stop}", *goes_on])
            step = {1: f"++{var}", -1: f"--{var}"}.get(loop.step, f"{var} += {loop.step}")
            yield f"for ({self._index} {var} = {start}; {condition}; {step}) {{"
        poll = [f"if ({self._expr.call('is_interrupted', 'fuel', str(loop.work))}) return;"] if loop.work else []
        yield from [*indented([*poll, *self._body(loop.body)]), "}"]

    def _body(self, body: Body, spaced: bool = False) -> Iterator[str]:
        if body is self._launch.body and any(isinstance(each, Repeat) and each.work for each in statements(body)):
            yield "long fuel = 0;"
        yield from super()._body(body, spaced)

    def _element_type(self, buffer: Buffer) -> str:
        return "truth" if buffer.dtype == BOOL and not buffer.is_scalar else self._expr.type(buffer.dtype)

    def _array(self, declaration: Declare) -> str:
        buffer, kind = declaration.buffer, self._element_type(declaration.buffer)
        if not declaration.scratch:
            return f"{kind} {self._name(buffer)}[{buffer.size}]{' = {}' if declaration.fill else ''};"
        place = self._expr(declaration.scratch)
        place = f"({place} + {declaration.offset})" if declaration.offset else place
        return f"{kind}* const {self._name(buffer)} = ({kind}*){place};  // {buffer.size} elements"

    def _atomic(self, store: Store) -> str:
        """One thread makes all the stores of a scatter, so none has to be atomic."""
        wide = FLOAT32 if store.value.dtype == FLOAT16 else store.value.dtype
        (value,) = REDUCERS[store.atomic].combine((cast(store.target, wide),), (cast(store.value, wide),))
        return self._store(Store(store.target, cast(value, store.value.dtype)))
