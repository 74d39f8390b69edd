"""Arrays that come from no other array. Only an input is ever stored."""

import numpy as np

from workbench.ir.basics import FLOAT16, FLOAT32, DType
from workbench.ir.context import ContextCall
from workbench.ir.expr import Expr, call, cast, const
from workbench.ir.indices import Quotient, Remainder, as_value, flatten, linear
from workbench.ir.node import Index, Node, Reader, define
from workbench.ir.philox import HALF_DIGITS, LAST_DIGIT, RANDOM_OPS, UINT32, draw, word_for

define("input", "source", lambda xp, node: None)  # the interpreter binds inputs itself

define("constant", "source", lambda xp, n: xp.asarray(n["value"]), formula=lambda n, *_: const(n["value"], n.dtype))
define("empty", "source", lambda xp, n: xp.zeros(n.shape, n.dtype), formula=lambda n, *_: const(0, n.dtype))
define("size", "source", lambda xp, n: xp.full((), n["size"], np.int64), formula=lambda n, *_: as_value(n["size"]))
define("arange", "source", lambda xp, n: xp.arange(n.size, dtype=np.int64), formula=lambda n, at, _: as_value(at[0]))


def _random_element(node: Node, index: Index, read: Reader) -> Expr:
    """A random element depends on the key and on its own position alone."""
    key, position = read(node.args[0], ()), flatten(index, node.shape)
    word, key = word_for(node.dtype), ContextCall("random_key", (key,), key.dtype)
    if node.op == "random_normal":
        pair = (_from_stream(key, linear([(position, 2)], which), word) for which in (0, 1))
        uniform = (_unit(call("bitwise_or", bits, const(LAST_DIGIT[word], word))) for bits in pair)
        return cast(call("box_muller", *uniform), node.dtype)
    bits = _from_stream(key, position, word)
    if node.dtype == FLOAT16:
        bits = call("bitwise_and", bits, const(HALF_DIGITS, word))
    return cast(bits if node.op == "random_bits" else _unit(bits), node.dtype)


def _from_stream(key: Expr, position: Expr, word: DType) -> Expr:
    """Dividing here, where ranges are known, lets the lanes of a vector visibly share one counter."""
    op, per_counter = ("philox_word", 4) if word == UINT32 else ("philox", 2)
    return call(op, key, Quotient(position, per_counter), Remainder(position, per_counter), dtype=word)


def _unit(bits: Expr) -> Expr:
    op, dtype = ("unit_float", FLOAT32) if bits.dtype == UINT32 else ("unit_double", np.dtype("float64"))
    return call(op, bits, dtype=dtype)


for _name in RANDOM_OPS:
    define(_name, "source", lambda xp, n, key: draw(xp, n.op, int(key), n.shape, n.dtype), formula=_random_element)
