"""Expand the rules of `expressions`, `statements` and `changes` into source text.

A rule is a weight and a template. In a template:

- `<vector>` is a symbol, of the rules or of the scope;
- `<vector:row$,w$>` is the same in an inner scope with these variables, whose kinds `VARIABLES` gives;
- `<new_vector>` is a new variable, which later statements may use;
- `<block>`, `<loop>`, `<function>` and `<mistake_block>`, alone on a line, are statements;
- `<returned>`, `<deleted>`, `<swap>` and `<every_local>` depend on the scope, and are made here;
- `$` is a number that no other use of a template has.
"""

import itertools
import re
import textwrap

from frontend import changes, expressions, statements
from frontend.scope import KINDS

VARIABLES = {"row": "vector", "w": "scalar", "j": "index"}
SYMBOL = re.compile(r"(^ +)?<([a-z_]+)(:[\w$,]*)?>", re.MULTILINE)
BLOCKS = ("block", "loop", "function", "mistake_block")
JUMPS = ("break", "continue")


def _parse(text):
    """A rule starts with its weight, in the first five columns. Lines with no weight continue the rule above."""
    rules = []
    for line in text.strip("\n").splitlines():
        if line[:5].strip():
            rules.append((float(line[:5]), line[5:]))
        else:
            rules[-1] = (rules[-1][0], f"{rules[-1][1]}\n{line[5:]}")
    return rules


RULES = {name: _parse(text) for each in (expressions, statements, changes) for name, text in each.RULES.items()}
SYMBOLS_IN = {text: {m[2] for m in SYMBOL.finditer(text)} for rules in RULES.values() for _, text in rules}


class Grammar:
    def __init__(self, random, integers):
        self.random = random
        self.numbers = itertools.count(1)
        self.new_variables = []
        # A program of integer arrays keeps to integers, since a float cannot be added to one in place.
        self.fixed = {
            "number_type": ("int",) if integers else ("float", "float", "int"),
            "dtype": ("np.int64", "np.int32") if integers else ("np.float64", "np.float32"),
            "constant": ("1", "2", "3", "(-1)", "0") + (() if integers else ("1.0", "2.0", "(-2.0)")),
            "digit": tuple("123456789"),
        }
        # Each program has its own taste, so that some are all arrays and others are dense in one rare feature.
        self.taste = {name: random.choice((0, 0.3, 1, 1, 3)) for name in statements.FAMILIES}
        self.taste |= {name: random.choice((0, 1, 1, 2)) for name in expressions.FAMILIES}

    def expand(self, template, scope, depth=2, nesting=0):
        """`depth` limits expressions, and `nesting` limits blocks."""
        if "$" in template:
            template = template.replace("$", str(next(self.numbers)))

        def replace(match):
            indent, symbol, variables = match.groups("")
            inner = self._with_variables(scope, variables[1:], symbol in BLOCKS) if variables else scope
            if symbol in BLOCKS:
                return textwrap.indent(self._block(symbol, inner, nesting - 1), indent)
            return indent + self._symbol(symbol, inner, depth, nesting)

        return SYMBOL.sub(replace, template)

    def statements(self, scope, count, nesting, symbol="statement"):
        """The variables that they bind are added to `scope`."""
        outer, lines = self.new_variables, []
        for _ in range(count):
            self.new_variables = []
            lines.append(self._symbol(symbol, scope, self.random.choice((1, 1, 2, 2, 3)), nesting))
            for kind, name in self.new_variables:
                if kind in KINDS:
                    scope.add_targets(kind, name)
                    scope.add(f"{kind}_place", name, name)  # What was just computed is the likeliest to be used.
                    scope.add("local", name)
                    scope.add("deletable", name)
                else:
                    scope.add(kind, name)
        self.new_variables = outer
        return "\n".join(lines)

    def function_body(self, scope, returns, count, nesting=0):
        """`scope` is the function's own, from `Scope.function`."""
        body = self.statements(scope, count, nesting)
        return "\n".join(filter(None, [body, self.expand(f"return <{returns}>", scope)]))

    def _with_variables(self, scope, variables, is_block):
        # Python forbids `:=` in some parts of a comprehension, and in a lambda it would hide the outer name.
        inner = scope.child(allows_walrus=scope.allows_walrus and is_block)
        for name in filter(None, variables.split(",")):
            inner.add(f"{VARIABLES[name.rstrip('0123456789')]}_place", *[name] * 8)
        return inner

    def _block(self, symbol, scope, nesting):
        inner = scope.child(in_loop=scope.in_loop or symbol == "loop")
        inner.symbols["deletable"] = ()
        if symbol == "mistake_block":
            return self.statements(inner, 1, nesting, "mistake")
        if symbol != "function":
            return self.statements(inner, self.random.randint(1, 3), nesting)
        outer, inner, declarations = inner, inner.function("vector"), []
        for kind in ("vector", "scalar"):
            if outer[f"{kind}_name"] and self.random.random() < 0.5:
                name = self.random.choice(outer[f"{kind}_name"])
                is_global = name in outer.global_names or not outer.returns
                declarations.append(f"{'global' if is_global else 'nonlocal'} {name}\n")
                inner.global_names |= {name} if is_global else set()
                inner.add_targets(kind, *[name] * 4)
        return "".join(declarations) + self.function_body(inner, "vector", self.random.randint(0, 2), nesting)

    def _symbol(self, symbol, scope, depth, nesting):
        if symbol in self.fixed:
            return self.random.choice(self.fixed[symbol])
        if symbol.startswith("new_"):
            return self._new_variable(symbol.removeprefix("new_"))
        if symbol == "returned":
            return self._symbol(scope.returns, scope, depth, nesting)
        if symbol == "every_local":
            return ", ".join(scope["local"])
        if symbol == "swap":
            first, second = (self.random.choice(scope["vector_target"]) for _ in range(2))
            return f"{first}, {second} = {second}, {first}"
        if symbol == "deleted":
            name = self.random.choice(scope["deletable"])
            scope.remove(name, *(["deletable"] if self.random.random() < 0.1 else []))  # Some are used again.
            return name
        if symbol not in RULES:
            return self.expand(self.random.choice(scope[symbol]), scope, depth, nesting)
        if f"{symbol}_leaf" in RULES:
            symbol, depth = (symbol, depth - 1) if depth > 0 else (f"{symbol}_leaf", 0)
        rules = [rule for rule in RULES[symbol] if self._is_possible(rule[1], scope, nesting)]
        weights = [weight * self.taste.get(text[1:-1], 1) for weight, text in rules]
        return self.expand(self.random.choices(rules, weights)[0][1], scope, depth, nesting)

    def _new_variable(self, kind):
        name = f"{kind}{next(self.numbers)}"
        if kind == "function":
            self.new_variables += [("vector_call", f"{name}(<vector>{rest})") for rest in ("", ", <scalar>")] * 6
        else:
            self.new_variables.append((kind, name))
        return name

    def _is_possible(self, template, scope, nesting):
        if (":=" in template and not scope.allows_walrus) or (template.endswith(JUMPS) and not scope.in_loop):
            return False
        return all(self._is_available(symbol, scope, nesting) for symbol in SYMBOLS_IN[template])

    def _is_available(self, symbol, scope, nesting):
        if symbol in BLOCKS or symbol in statements.COMPOUND:
            return nesting > 0
        if symbol == "returned":
            return scope.returns is not None
        if symbol == "every_local":
            return bool(scope["local"])
        if symbol == "deleted":
            return bool(scope["deletable"])
        return symbol in RULES or symbol in self.fixed or symbol.startswith(("new_", "swap")) or bool(scope[symbol])
