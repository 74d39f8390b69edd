"""Each operation that the user wrote rounds once, as in NumPy, on every target."""

import numpy as np
import pytest
from support import random

import workbench as wb
from workbench.runtime import nvrtc


def shifted_root(x, _):
    y = x * 1.1
    return np.sqrt(y - y.min())


FORMULAS = [
    shifted_root,
    lambda a, b: np.sqrt(a * a - b * b),
    lambda a, b: (a * b + a) * 0.3 - b / 7,
    lambda a, b: np.linspace(0.1, 0.7, len(a), dtype=a.dtype) * a + b,
]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_gives_numpys_bits(target, dtype):
    def formulas(a, b):
        return [formula(a, b) for formula in FORMULAS]

    a = 7 + random(1000, dtype)
    compilation = wb.compile(formulas, a, a.copy(), target=target, strict=True)
    assert [each.tobytes() for each in compilation.run()] == [each.tobytes() for each in formulas(a, a)]


@pytest.mark.skipif(bool(nvrtc.missing()), reason="it needs NVRTC")
@pytest.mark.parametrize(
    ("function", "options", "is_fused"),
    [
        (lambda a, b: a * a - b * b, {}, False),
        (lambda a, b: a * a - b * b, {"fast_math": True}, True),
        (lambda a, b: (a * b).sum(1), {}, True),
        (lambda a, b: (product := a * b, product.sum(1)), {}, False),
    ],
)
def test_where_a_gpu_would_fuse_a_product_with_a_sum(function, options, is_fused):
    (kernel,) = wb.compile(function, random((64, 256)), random((64, 256)), target="cuda", **options).kernels
    assert ("FFMA" in kernel.sass) == is_fused
