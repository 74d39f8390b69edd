"""A generated program, and how to run it."""

import contextlib
import io
import itertools
import linecache
import warnings
from dataclasses import dataclass

FUNCTION_NAME = "under_test"
_file_numbers = itertools.count()


@dataclass(frozen=True)
class Call:
    preparation: str  # The statements that come before it.
    expression: str


@dataclass(frozen=True)
class Outcome:
    value: object
    error: Exception | None
    stdout: str


@dataclass(frozen=True)
class Program:
    """The setup may use the decorator `fuse`, and a call may use `run_cell()`."""

    setup: str
    cell: str | None
    calls: tuple[Call, ...]
    has_source: bool

    def __str__(self):
        """A script that runs plain as it stands, up to the first error."""
        parts = [f"# The source is {'in' if self.has_source else 'not in'} linecache.\nfuse = lambda f: f", self.setup]
        if self.cell is not None:
            parts.append(f"CELL = '''\n{self.cell}\n'''\nrun_cell = lambda: exec(CELL, globals())")
        for number, call in enumerate(self.calls, 1):
            parts.append(f"\n# Call {number}\n{call.preparation}\nresults.append({call.expression})")
        return "\n".join(parts)

    def run(self, namespace, fuse, run_cell):
        """Yields the outcome of each call. `run_cell` takes the cell's source and the namespace."""
        namespace.update(__name__="generated", fuse=fuse, run_cell=lambda: run_cell(self.cell, namespace))
        filename = f"<generated {next(_file_numbers)}>" if self.has_source else "<string>"
        with warnings.catch_warnings(action="ignore"), self._registered(filename):
            exec(compile(self.setup, filename, "exec"), namespace)
            for call in self.calls:
                exec(call.preparation, namespace)
                yield _outcome(call.expression, namespace)

    @contextlib.contextmanager
    def _registered(self, filename):
        if self.has_source:
            linecache.cache[filename] = (len(self.setup), None, self.setup.splitlines(keepends=True), filename)
        try:
            yield
        finally:
            linecache.cache.pop(filename, None)


def _outcome(expression, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        try:
            value = eval(expression, namespace)
        except Exception as error:
            return Outcome(None, error, stdout.getvalue())
    # Keeping results shows whether a later call reuses or overwrites their memory.
    namespace["results"].append(value)
    return Outcome(value, None, stdout.getvalue())
