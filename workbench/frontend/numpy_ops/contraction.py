"""Sums of products over labelled axes: what `matmul`, `dot` and `einsum` all come down to.

A small one is a multiplication and a sum, which fuse with their neighbours. So is one of integers,
for which there is no BLAS. Any other becomes a batch of matrix products, for the library or the tensor cores.
"""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import permuted
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL, FLOAT16, FLOAT32
from workbench.ir.node import Node

SMALL_PRODUCT = 32**3  # multiplications for one pair of matrices
SHORT_SUM = 8  # so few terms cost less than storing their sum does

Labels = Sequence[Hashable]


class Factor(NamedTuple):
    node: Node
    labels: Labels  # one for each axis, all different


def contract(factors: Sequence[Factor], result: Labels) -> Node:
    """The product of factors of one dtype, summed over the labels that `result` lacks. Axes of one element stretch."""
    lengths: dict[Hashable, int] = {}
    for node, labels in factors:
        for label, n in zip(labels, node.shape, strict=True):
            if n != 1 and lengths.setdefault(label, n) != n:
                raise Unsupported("the shapes do not match")

    def kept(pair: tuple[int, ...]) -> list[Hashable]:
        needed = {*result, *(label for i, each in enumerate(factors) if i not in pair for label in each.labels)}
        return [label for label in dict.fromkeys(label for i in pair for label in factors[i].labels) if label in needed]

    while len(factors) > 2:  # the pair with the smallest result goes first
        pair = min(itertools.combinations(range(len(factors)), 2), key=lambda pair: _size(kept(pair), lengths))
        product = Factor(_contract_pair(factors[pair[0]], factors[pair[1]], kept(pair)), kept(pair))
        factors = [product, *(each for i, each in enumerate(factors) if i not in pair)]
    return _contract_pair(factors[0], factors[1], result) if len(factors) == 2 else _fused(factors, result)


def _size(labels: Labels, lengths: Mapping[Hashable, int]) -> int:
    return math.prod(lengths.get(label, 1) for label in labels)


def _lengths(factor: Factor) -> dict[Hashable, int]:
    """Of the axes that do not stretch."""
    return {label: n for label, n in zip(factor.labels, factor.node.shape, strict=True) if n != 1}


def _arranged(factor: Factor, labels: Labels) -> Node:
    """The factor with these axes. Those that it gains or loses have one element."""
    lengths, position = _lengths(factor), {label: i for i, label in enumerate(labels)}
    x = factor.node
    if list(lengths) != [label for label in labels if label in lengths]:
        x = permuted(x, sorted(range(len(x.shape)), key=lambda axis: position.get(factor.labels[axis], -1)))
    return o.build().reshape(x, tuple(lengths.get(label, 1) for label in labels))


def _fused(factors: Sequence[Factor], result: Labels) -> Node:
    build, dtype = o.build(), factors[0].node.dtype
    summed = list(dict.fromkeys(label for each in factors for label in _lengths(each) if label not in result))
    terms = [
        build.cast(_arranged(each, [*result, *summed]), FLOAT32 if dtype == FLOAT16 else dtype) for each in factors
    ]
    product = build.pointwise("multiply", *terms) if len(terms) > 1 else terms[0]
    axes = tuple(range(len(result), len(product.shape)))
    return build.cast(build.reduce("any" if dtype == BOOL else "sum", product, axes, keepdims=False), dtype)


def _contract_pair(a: Factor, b: Factor, result: Labels) -> Node:
    (a, b), build = (_without_own_sums(a, b, result), _without_own_sums(b, a, result)), o.build()
    in_a, in_b = _lengths(a), _lengths(b)
    lengths = in_a | in_b
    summed = [label for label in lengths if label not in result]
    batch, rows, columns = (
        [label for label in result if (label in in_a, label in in_b) == where]
        for where in ((True, True), (True, False), (False, True))
    )
    count, m, k, n = (_size(labels, lengths) for labels in (batch, rows, summed, columns))
    is_small = min(m, n) == 1 or k <= SHORT_SUM or m * n * k <= SMALL_PRODUCT or not count
    fills_a_fragment = a.node.dtype == FLOAT16 and m >= 16 and n >= 8 and k >= 16 and count  # of the tensor cores
    if (is_small and not fills_a_fragment) or a.node.dtype.kind not in "fc":
        return _fused([a, b], result)

    leading = (count,) if batch else ()
    operands, swapped = [], []
    for factor, first, second in (a, rows, summed), (b, summed, columns):
        axes = [*batch, *first, *second]
        x = factor.node if list(_lengths(factor)) == axes else _arranged(factor, axes)
        x = build.reshape(x, (*leading, _size(first, lengths), _size(second, lengths)))
        swapped.append(x.op == "transpose" and x["axes"] == (*range(len(leading)), len(leading) + 1, len(leading)))
        operands.append(x.args[0] if swapped[-1] else x)  # BLAS reads a transpose where it lies
    options = (("swapped", tuple(swapped)),) if any(swapped) else ()
    product = build.add("library", operands, a.node.dtype, (*leading, m, n), function="matmul", options=options)
    labels = [*batch, *rows, *columns]
    return _arranged(Factor(build.reshape(product, tuple(lengths[label] for label in labels)), labels), result)


def _without_own_sums(factor: Factor, other: Factor, result: Labels) -> Factor:
    """A label that only this factor has, and the result lacks, is summed first."""
    kept = [label for label in _lengths(factor) if label in result or label in _lengths(other)]
    return factor if len(kept) == len(_lengths(factor)) else Factor(_fused([factor], kept), kept)
