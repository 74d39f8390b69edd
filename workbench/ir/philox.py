"""Random numbers on NumPy or CuPy, bit for bit those of targets/c/headers/random.h.

Philox 4x32-10 scrambles a counter under a key into four 32-bit words. The counters 0, 1, 2, ... make a
stream, and an array's element is a function of its place in that stream alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.ir.basics import FLOAT16, Array, DType, Shape

RANDOM_OPS = ("random_bits", "random_uniform", "random_normal")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
HALF_DIGITS = 0xFFE00000  # the bits of a word that a float16 in [0, 1) holds exactly
LAST_DIGIT = {UINT32: 1 << 8, UINT64: 1 << 11}  # with this bit set, a uniform number is never 0
_LOW = 0xFFFFFFFF


def philox4x32(counter: Sequence[Any], key: Sequence[Any]) -> tuple[Any, ...]:
    """Four words from four and two. Each is held in a Python integer or a uint64 array."""
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (q >> 32) ^ b ^ k0, q & _LOW, (p >> 32) ^ d ^ k1, p & _LOW
        k0, k1 = (k0 + 0x9E3779B9) & _LOW, (k1 + 0xBB67AE85) & _LOW
    return a, b, c, d


def _halves(key: Any, counter: Any, purpose: int = 0) -> tuple[Any, Any]:
    a, b, c, d = philox4x32((counter & _LOW, counter >> 32, 0, purpose), (key & _LOW, key >> 32))
    return a | b << 32, c | d << 32


def fold_in(key: Any, data: Any) -> Any:
    """A new key, from a counter that no draw uses."""
    return _halves(key, data, purpose=1)[0]


def philox(xp: Any, key: Array, counter: Array, half: Array) -> Array:
    low, high = _halves(key, counter.astype(UINT64))
    return xp.where(half == 0, low, high)


def philox_word(xp: Any, key: Array, counter: Array, word: Array) -> Array:
    return (philox(xp, key, counter, word // 2) >> (word % 2 * 32).astype(UINT64)).astype(UINT32)


def unit_interval(xp: Any, bits: Array) -> Array:
    """A float of the same width in [0, 1), from as many leading bits as it has digits."""
    kind, digits = (np.float32, 24) if bits.dtype == UINT32 else (np.float64, 53)
    return (bits >> (8 * bits.dtype.itemsize - digits)).astype(kind) * kind(2.0**-digits)


def box_muller(xp: Any, u: Array, v: Array) -> Array:
    """A normal number from two uniform ones. It sums series, since no two maths libraries round alike."""
    kind, terms = u.dtype.type, 7 if u.dtype.itemsize == 4 else 16
    mantissa, exponent = xp.frexp(u)
    s, angle = (mantissa - kind(1)) / (mantissa + kind(1)), (v - kind(0.5)) * kind(math.pi)
    s2, angle2, atanh, sine = s * s, angle * angle, kind(0), kind(1)
    for n in range(2 * terms + 1, 1, -2):
        atanh = atanh * s2 + kind(1) / kind(n - 2)
        sine = kind(1) - sine * angle2 * (kind(1) / kind(n * (n - 1)))
    log = exponent.astype(kind) * kind(math.log(2)) + kind(2) * s * atanh
    return xp.sqrt(kind(-2) * log) * (angle * sine)


def word_for(dtype: DType) -> DType:
    """The unit in which an array of this dtype takes from the stream."""
    return UINT64 if dtype.itemsize == 8 else UINT32


def draw(xp: Any, op: str, key: int, shape: Shape, dtype: DType) -> Array:
    """The value of one of the RANDOM_OPS."""
    word, count = word_for(dtype), math.prod(shape) * (2 if op == "random_normal" else 1)
    counters = xp.arange(-(-count * word.itemsize // 16), dtype=UINT64)
    stream = xp.stack(_halves(key, counters), axis=1).reshape(-1).view(word)[:count]
    if op == "random_uniform":
        stream = unit_interval(xp, stream & HALF_DIGITS if dtype == FLOAT16 else stream)
    elif op == "random_normal":
        uniform = unit_interval(xp, stream | LAST_DIGIT[word])
        stream = box_muller(xp, uniform[::2], uniform[1::2])
    return stream.reshape(shape).astype(dtype)
