"""What generated code may use at one point of a program."""

from dataclasses import dataclass, field, replace

KINDS = ("vector", "matrix", "scalar", "index")


@dataclass
class Scope:
    """`symbols` adds to the grammar. For each kind it may have these:

    - `vector_place` can be read;
    - `vector_target` can also be assigned to;
    - `vector_name` is a target that is a bare name, as `:=` and `nonlocal` need;
    - `vector_call` is a call that gives one.
    """

    symbols: dict[str, tuple[str, ...]] = field(default_factory=dict)
    global_names: frozenset[str] = frozenset()
    returns: str | None = None  # The symbol that `return` gives, or None outside a function.
    in_loop: bool = False
    allows_walrus: bool = True

    def child(self, **changes):
        return replace(self, symbols=dict(self.symbols), **changes)

    def function(self, returns):
        """The scope of a function defined here, which rebinds no outer name until it declares one."""
        inner = self.child(returns=returns, in_loop=False)
        for kind in KINDS:
            for name in self[f"{kind}_name"]:
                inner.remove(name, f"{kind}_name", f"{kind}_target")
        return inner

    def __getitem__(self, symbol):
        return self.symbols.get(symbol, ())

    def add(self, symbol, *texts):
        self.symbols[symbol] = self[symbol] + texts

    def add_targets(self, kind, *texts):
        self.add(f"{kind}_place", *texts)
        self.add(f"{kind}_target", *texts)
        self.add(f"{kind}_name", *(text for text in texts if text.isidentifier()))

    def remove(self, text, *symbols):
        for symbol in symbols or list(self.symbols):
            self.symbols[symbol] = tuple(each for each in self[symbol] if each != text)
