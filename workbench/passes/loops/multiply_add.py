"""Form the only multiply-adds in a kernel: those where a product's one use is a sum's accumulator.

A fused multiply-add skips the rounding of its product. If anything else saw that product, the two would disagree:
with `y = x * 1.1`, the difference `y - y.min()` could be negative. A sum may keep more precision anyway. The back
ends' own contraction is switched off, so the simulator computes what a GPU will.
"""

from collections.abc import Iterable

from workbench.ir.expr import Call, Expr, Named, call, walk
from workbench.ir.loops import Evaluate, Store
from workbench.passes.loops.combine_threads import Accumulator


def accumulate(accumulator: Accumulator, term: tuple[Expr, ...], others: Iterable[Expr]) -> list[Store | Evaluate]:
    """Take one term into a reduction. `others` are the other formulas of its sweep."""
    product = term[0]
    while isinstance(product, Named):
        product = product.value
    is_float_sum = accumulator.reducer.name == "sum" and product.dtype.char in "fd"
    is_product = isinstance(product, Call) and product.op in ("multiply", "square")
    if not (is_float_sum and is_product) or product in walk(*others):
        return accumulator.taking_in(term)
    factors = product.children
    return accumulator.set_to((call("multiply_add", factors[0], factors[-1], accumulator.state[0]),))
