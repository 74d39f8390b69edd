"""Generate a Python program around NumPy arrays. `python -m python.generator SEED [--kernels]` prints one."""

import contextlib
import sys
from dataclasses import replace
from random import Random

import numpy as np
from frontend.grammar import Grammar
from frontend.program import FUNCTION_NAME, Call, Program
from frontend.world import World, add_model, declare_globals, indent

LARGEST = 2**15  # Float32 holds a sum of 120 such numbers exactly.
MOST_CHECKS = 1000  # This rejects the few programs whose loops and helpers multiply into a long run.
FORMS = {"cell": 4, "function": 4, "closure": 2, "method": 2}

CLOSURE = """\
def enclose(cv, cs):
{function}
    def set_cells(vector=None, scalar=None):
        nonlocal cv, cs
        cv, cs = cv if vector is None else vector, cs if scalar is None else scalar
    return {name}, set_cells

{name}, set_cells = enclose(fill(1, N), 2)"""


class Unsuitable(BaseException):
    """Generated code catches every `Exception`."""


def generate(random, short=False):
    """A program whose sums are all exact. A `short` one makes few kernels."""
    while True:
        draft = _Author(random, short).program()
        if _is_suitable(draft):
            return _without_marks(draft)


def _is_suitable(draft):
    checks = 0

    def check(value):
        nonlocal checks
        checks += 1
        if checks > MOST_CHECKS or np.abs(value).max(initial=0) > LARGEST:
            raise Unsuitable
        return value

    # The driver's own writes can fail too, after the code under test has left an array of another length.
    with contextlib.suppress(Unsuitable, IndexError, ValueError):
        outcomes = list(draft.run({"SMALL": check}, lambda function: function, exec))
        # A program that never finishes tests little, though a few are wanted.
        return any(outcome.error is None for outcome in outcomes) or len(draft.setup) % 4 == 0
    return False


def _without_marks(draft):
    def strip(text):
        return text and text.replace("SMALL", "")

    calls = tuple(Call(strip(call.preparation), call.expression) for call in draft.calls)
    return replace(draft, setup=strip(draft.setup), cell=strip(draft.cell), calls=calls)


class _Author:
    def __init__(self, random, short):
        self.random, self.short = random, short
        self.grammar = Grammar(random, integers=random.random() < 0.2)
        self.world = World(self.grammar)
        self.form = random.choices(list(FORMS), list(FORMS.values()))[0]

    def program(self):
        cell = self._body() if self.form == "cell" else None
        definition = "" if cell else self._definition()
        # A method joins its class before any instance is made.
        setup = "\n".join([self._sizes(), self.world.source, definition, "", self.world.arrays(), ""])
        return Program(setup, cell, self._calls(), has_source=self.random.random() >= 0.15)

    def _sizes(self, lengths=range(3, 11)):
        return f"M, N = {self.random.randint(2, 4)}, {self.random.choice(lengths)}"

    def _body(self):
        is_cell = self.form == "cell"
        scope = self.world.scope.child() if is_cell else self.world.scope.function("result")
        declarations = "" if is_cell else declare_globals(self.random, scope)
        scope.add_targets("vector", *["x", "y"] * 3)
        scope.add_targets("matrix", "m", "m")
        scope.add_targets("scalar", "k", "k", "bias")
        add_model(scope, "self" if self.form == "method" else "obj")
        if self.form == "closure":
            scope.add("vector_place", "cv", "cv")
            scope.add("scalar_place", "cs", "cs")
            if self.random.random() < 0.6:
                declarations += "nonlocal cv, cs\n"
                scope.add_targets("vector", "cv", "cv")
                scope.add_targets("scalar", "cs", "cs")
        count = self.random.randint(2, 3) if self.short else self.random.randint(2, 8)
        body = self.grammar.statements(scope, count, 1 if self.short else self.random.choice((1, 2, 2)))
        return (
            declarations + body + self.grammar.expand("\nresult = <result>" if is_cell else "\nreturn <result>", scope)
        )

    def _definition(self):
        first = "self" if self.form == "method" else "obj"
        function = f"@fuse\ndef {FUNCTION_NAME}({first}, x, y, m, k=2, *, bias=1):\n{indent(self._body())}"
        if self.form == "closure":
            return CLOSURE.format(function=indent(function), name=FUNCTION_NAME)
        return function + (f"\n\nModel.step = {FUNCTION_NAME}" if self.form == "method" else "")

    def _driver_scope(self):
        scope = self.world.data.child()
        scope.add("helper", "first_helper", "second_helper")
        if self.form == "cell":
            scope.add("own_change", "<argument_change>")
        else:
            scope.add("own_change", "<argument_change>", f"{FUNCTION_NAME}.__defaults__ = (<fresh_scalar>,)")
            scope.add("own_change", FUNCTION_NAME + ".__kwdefaults__ = {'bias': <fresh_scalar>}")
        if self.form == "closure":
            scope.add(
                "own_change", "set_cells(<fresh_vector>)", "set_cells(<alias>)", "set_cells(None, <fresh_scalar>)"
            )
        return scope

    def _calls(self):
        scope, calls, repair = self._driver_scope(), [], []
        arguments = self._arguments()
        for number in range(4 if self.short else self.random.randint(4, 7)):
            lines, repair = repair, []
            # Some calls follow no change, since only a warm cache can be stale.
            if number and self.random.random() < 0.75:
                if self.random.random() < 0.15:
                    lines += self._resize()
                lines += [self.grammar.expand("<change>", scope, 1) for _ in range(self.random.randint(1, 4))]
                if self.random.random() < 0.15:
                    arguments = self._arguments()
            if self.random.random() < 0.08:
                lines.append(f"at[{self.random.choice((0, -1))}] = {self.random.choice(('N', '-N - 1', '99'))}")
                repair = ["at %= N"]
            calls.append(self._call(lines, *arguments))
        return tuple(calls)

    def _resize(self):
        lines = [self._sizes((1, 2, *range(3, 11), *range(3, 11))), self.world.arrays()]
        return lines + (["set_cells(fill(2, N))"] if self.form == "closure" else [])

    def _arguments(self):
        owner = self.random.choice(("model", "other"))
        vectors = self.random.choice(["a, b"] * 6 + ["a, a", "b, a", "a, a[::-1]", "gv, b", "a, model.u", "c[0], b"])
        return owner, vectors, self.random.choice(("", "", ", s", ", s", ", k=s", ", bias=s", ", *[s], **{'bias': gs}"))

    def _call(self, lines, owner, vectors, rest):
        if self.form == "cell":
            binding = f"obj, x, y, m, k, bias = {owner}, {vectors}, c, s, 1"
            return Call("\n".join([*lines, binding]), "run_cell()")
        start = f"{owner}.step(" if self.form == "method" else f"{FUNCTION_NAME}({owner}, "
        return Call("\n".join(lines), f"{start}{vectors}, c{rest})")


if __name__ == "__main__":
    print(generate(Random(int(sys.argv[1])), short="--kernels" in sys.argv))
