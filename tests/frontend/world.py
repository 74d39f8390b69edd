"""The classes, globals and helpers around the code under test."""

import textwrap

from frontend.scope import Scope

PRELUDE = """\
import collections, contextlib, dataclasses, functools, heapq, io, itertools, math, operator, random
import numpy as np

log, history, results, inexact, inexact_by_tag = [], [], [], [], {}
rng, dice, stream = np.random.default_rng(<digit>), random.Random(<digit>), io.StringIO()
counter, heap, queue = itertools.count(), [0, 1, 2], collections.deque([1, 2, 3])
flag, steps, position, factors = <digit> > 4, 2, 1, [<constant>, <constant>]
Pair = collections.namedtuple('Pair', 'left right')

class Failure(Exception):
    pass

ERRORS = (Failure, LookupError, ValueError, NameError)

def fill(seed, *shape, dtype=<dtype>):
    numbers = np.arange(math.prod(shape)) + seed
    return ((numbers * numbers * seed + numbers) % 11 % 7 - 3).reshape(shape).astype(dtype)

def note(tag, value):
    log.append((tag, value.copy() if isinstance(value, np.ndarray) else value))
    return value

def make_tick():
    ticks = 0
    def tick():
        nonlocal ticks
        ticks += 1
        return ticks % 4
    return tick

def cycle():
    while True:
        yield from (1, 2, 0)

tick, ticker = make_tick(), cycle()

class Logged:
    def __init__(self, watched, swallows=False):
        self.watched, self.swallows = watched, swallows
    def __enter__(self):
        return note('enter', self.watched)
    def __exit__(self, kind, error, traceback):
        note(kind.__name__ if kind else 'exit', self.watched)
        return self.swallows

@contextlib.contextmanager
def shifted(array):
    array += 1
    try:
        yield array[0]
    finally:
        array -= 1

@dataclasses.dataclass
class Config:
    weights: np.ndarray
    scale: float = 1

class Slots:
    __slots__ = ('p', 'q')
    def __init__(self, p, q):
        self.p, self.q = p, q

class Base:
    gain = <constant>
    def __init__(self, seed):
        self.u, self.v, self.grid, self.count = <fresh_vector>, fill(seed, N), <fresh_matrix>, 0
        self.hidden = rng.integers(-2, 3, N).astype(self.v.dtype)
        self.inexact_noise = rng.standard_normal(N)
"""

PROPERTIES = """\
@property
def level(self):
    return <scalar>
@property
def state(self):
    <reading>
    return self.hidden
@state.setter
def state(self, row):
    self.count += 1
    self.hidden = <setting>
"""

VARIANT = """\
class Variant(Model):
    gain = <constant>
    def apply(self, row, gain=2):
        return super().apply(row[::-1], gain=gain) + <constant>
"""

# This runs again whenever the sizes change.
ARRAYS = """\
gv, gw, gm, at = <fresh_vector>, <fresh_vector>, <fresh_matrix>, (np.arange(N) * <digit> + 1) % N - 1
model, other, slots = Model(<digit>), Model(<digit>), Slots(<fresh_vector>, <constant>)
config, pair = Config(<fresh_vector>, <constant>), Pair(<fresh_vector>, <fresh_vector>)
table, rates = {'a': <fresh_vector>, 'b': <fresh_vector>}, {model: <constant>}
layers, stack = [<fresh_vector>, <fresh_vector>], [<fresh_vector>]
a, b, c, s, gs = <fresh_vector>, <fresh_vector>, <fresh_matrix>, <fresh_scalar>, <fresh_scalar>"""

GLOBALS = {"vector": ("gv", "gw"), "matrix": ("gm",), "scalar": ("gs",)}
VECTORS = ("slots.p", "config.weights", "table['a']", "table['b']", "layers[0]", "layers[-1]", "stack[-1]")
SCALARS = ("slots.q", "config.scale", "factors[0]")


def indent(text):
    return textwrap.indent(text, "    ")


def add_model(scope, name):
    scope.add("model", name)
    scope.add_targets("vector", f"{name}.u", f"{name}.v")
    scope.add_targets("matrix", f"{name}.grid")
    scope.add_targets("scalar", f"{name}.count")
    scope.add("scalar_place", f"{name}.gain")


def declare_globals(random, scope):
    """A `global` statement for some of the globals, which `scope` may then rebind."""
    chosen = [(kind, name) for kind, names in GLOBALS.items() for name in names if random.random() < 0.3]
    for kind, name in chosen:
        scope.add_targets(kind, name)
    return f"global {', '.join(name for _, name in chosen)}\n" if chosen else ""


class World:
    """`scope` has everything. `data` has no callables, so that what is patched in from it cannot recurse."""

    def __init__(self, grammar):
        self.grammar, self.random = grammar, grammar.random
        self.data = self._data()
        self.scope = self.data.child()
        parts = [grammar.expand(PRELUDE, self.data), grammar.expand("activation = <activation>\n", self.data)]
        self.scope.add("vector_call", "activation(<vector>)")
        parts += [self._helper("first_helper"), self._model(), self._generator(), self._helper("second_helper")]
        self.source = "\n".join(parts)

    def arrays(self):
        aliases = ["<vector_target> = <alias>"] * self.random.randint(0, 3)
        return self.grammar.expand("\n".join([ARRAYS, *aliases]), self.data)

    def _data(self):
        # A program uses few of the places, so that its reads, its writes and the driver's changes meet.
        scope = Scope(global_names=frozenset(name for names in GLOBALS.values() for name in names))
        for kind, names in GLOBALS.items():
            scope.add_targets(kind, *names)
        scope.add_targets("vector", *self.random.sample(VECTORS, 2))
        scope.add_targets("scalar", self.random.choice(SCALARS))
        scope.add("vector_place", self.random.choice(("pair.left", "pair[1]", "gm[0]")))
        scope.add("index_place", "position")
        add_model(scope, "model")
        return scope

    def _function(self, header, returns, **parameters):
        scope = self.scope.function(returns)
        for kind, names in parameters.items():
            scope.add_targets(kind, *names * 6)
        if "(self" in header:
            add_model(scope, "self")
        declaration = declare_globals(self.random, scope)
        body = self.grammar.function_body(scope, returns, self.random.choice((0, 0, 1, 2)), self.random.randint(0, 1))
        return f"def {self.grammar.expand(header, scope)}:\n{indent(declaration + body)}\n"

    def _helper(self, name):
        header = f"{name}(row, gain=<constant>, *rest, shift=<constant>)"
        text = self._function(header, "vector", vector=["row"], scalar=["gain", "shift"])
        forms = (
            "<vector>",
            "<vector>, <scalar>",
            "<vector>, shift=<scalar>, gain=<scalar>",
            "*(<vector>, <scalar>, 0)",
            "<vector>, **{'shift': <scalar>}",
        )
        self.scope.add("vector_call", *(f"{name}({form})" for form in self.random.sample(forms, 2)))
        return text

    def _model(self):
        own = self.data.function("scalar")
        add_model(own, "self")
        properties = PROPERTIES.replace("<reading>", self.random.choice(("pass", "log.append('read')")))
        properties = properties.replace("<setting>", self.random.choice(("row", "row % 5", "row.copy()")))
        members = [
            self.grammar.expand(properties, own),
            self._function("apply(self, row, gain=<constant>)", "vector", vector=["row"], scalar=["gain"]),
            self._function("measure(self)", "scalar"),
            "def __call__(self, row):\n    return self.apply(row)\n",
        ]
        calls = ("<model>.apply(<vector>)", "<model>.apply(<vector>, gain=<scalar>)", "<model>(<vector>)")
        self.scope.add("vector_call", *calls)
        self.scope.add("scalar_call", "<model>.measure()", "<model>.level")
        self.scope.add_targets("vector", "model.state")
        return f"class Model(Base):\n{indent(''.join(members))}\n{self.grammar.expand(VARIANT, self.data)}"

    def _generator(self):
        scope = self.scope.function(None)
        scope.add_targets("vector", *["row"] * 4)
        lines = [
            self.grammar.expand("yield <vector>", scope),
            self.grammar.statements(scope, 1, 0),
            self.grammar.expand("for j in range(steps):\n    yield <vector:j>", scope),
            self.grammar.statements(scope, self.random.randint(0, 1), 0),
        ]
        self.scope.add("vectors_call", "produce(<vector>)")
        return f"def produce(row):\n{indent(chr(10).join(lines))}\n"
