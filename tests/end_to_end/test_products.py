import numpy as np
import pytest
from support import assert_computes, random
from sweeps import in_kernels, layouts, sweep

import workbench as wb

PRODUCTS = """
    a[0] @ b[0], a @ b, a[0] @ b, a @ b[:1], a @ v, v @ b, v @ v, a[:, None] @ b, b[0].T @ a[0].T, a[0] @ a[1].T
    a[..., :0] @ b[:, :0], a[:0] @ b[0], a[:, :1] @ b, a[..., :1] @ b[:, :1], np.matmul(a, b, order="F")
    np.matmul(a, b, dtype=np.result_type(a.dtype, np.float64)), np.linalg.matmul(a, b), np.vecdot(a, v)
    o = np.zeros_like(a @ b); np.matmul(a, b, out=o); c = a[0].copy(); c @= b[0] @ b[1].T; o, c
    np.dot(a[0], b[0]), a.dot(v), np.dot(v, b), v.dot(v)
    np.dot(a, b), np.vdot(a, a[::-1]), np.inner(a, a[0]), np.inner(v, v)
    o = np.zeros(a.shape[1], a.dtype); np.dot(a[0], v, out=o)
    np.tensordot(a, b, ((0, 2), (0, 1))), np.tensordot(a, b[0], 1), np.tensordot(a[0], a[1]), np.tensordot(v, a[0], 0)
    np.tensordot(a, b, (-1, 1)), np.tensordot(a, b, axes=([2, 0], [1, 0])), np.trace(a, 1, 1, 2), a[0].trace()
    np.einsum("bij,bjk->bik", a, b), np.einsum("bij,bjk->kib", a, b)
    np.einsum("bij, bjk", a, b), np.einsum("i,i", v, v)
    np.einsum("...ij,...jk", a, b[0]), np.einsum("...j,j->...", a, v)
    np.einsum("bij,cjk->ik", a, b), np.einsum("Bi,i", a[0], v)
    np.einsum("ij,jk,lk->il", a[0], b[0], b[1]), np.einsum("ij,kl,jk->il", a[0], b[1].T, b[0], optimize=True).copy()
    np.einsum("bij->j", a), np.einsum("bij->", a)
    np.einsum("ii", a[0, :3, :3]), np.einsum("i,j->ij", v, v), np.einsum(",i", 2, v)
    np.einsum("bij->jbi", a), np.einsum("ji", a[0])
    np.einsum("...", a), np.einsum("bii->ib", a[:, :3, :3]), np.einsum("", v[0])
    np.einsum("ij,ij->i", a[0], a[1, :, :1]), np.einsum("iij,j->i", a[:, :2], v), np.einsum("bij,bij->bij", a, a)
    np.einsum(a, [0, 1, 2], b, [0, 2, 3], [3, 1]), np.einsum(a, [..., 30, 2], v, [2]), np.einsum(a[0], [27, 1])
"""
REFUSED = """
    a @ a
    a @ b[:, :1]
    a[..., :1] @ b
    a @ 2
    v.sum() @ v
    np.stack([a[0]] * 3) @ b
    np.matmul(a, b, dtype=int)
    np.matmul(a, b, out=a)
    v @= v
    a @= b
    np.dot(a, a)
    np.dot(v, v[:1])
    np.dot(a[0], v, out=np.zeros(3))
    np.vdot(a, v)
    np.inner(a, b)
    np.vecdot(a, v[:1])
    np.tensordot(a, b)
    np.tensordot(a, b, ((0, 0), (0, 0)))
    np.einsum("ij,jk", a[0], a[0])
    np.einsum("ij", a)
    np.einsum("ii", a[0])
    np.einsum("ij->k", a[0])
    np.einsum("ij->ii", a[0])
    np.einsum("...j->j", a)
    np.einsum("i,i", v)
    np.einsum("i,i", v, v, dtype=int)
"""


def operands(m, k, n, dtype=np.float32, layout="C"):
    a, b = layouts((2, m, k), dtype, 1)[layout], layouts((2, k, n), dtype, 2)[layout]
    return {"a": a, "b": b, "v": random(k, dtype, 3)}


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [("f8", "C"), ("f8", "F"), ("f8", "rotated"), ("f4", "strided"), ("i1", "C"), ("?", "F"), ("c16", "C")],
)
def test_small_products(dtype, layout):
    sweep(PRODUCTS, **operands(3, 4, 5, dtype, layout))


@pytest.mark.parametrize(("dtype", "layout"), [("f8", "C"), ("c16", "F")])
def test_large_products(dtype, layout):
    sweep(PRODUCTS, **operands(33, 34, 35, dtype, layout))


def test_what_numpy_refuses():
    sweep(REFUSED, **operands(3, 4, 5))


def test_mixed_dtypes_and_numbers():
    cases = """
        a @ b.astype(np.int16), a.astype(np.float16) @ b.astype(np.int8), np.dot(a, [1, 2, 3, 4]), [1, 2, 3] @ a
        [np.dot(x / 0, s) for x in (a, a[0].T, v, v[:1], v[0]) for s in (0, -2.0)]
        np.inner(0, v / 0), 1 / np.dot(-1, v * 0)
        np.dot(a.astype(np.int8), 2), np.inner(3, v > 0), np.einsum("i,i", v, v, dtype=np.float64)
    """
    sweep(cases, **operands(3, 4, 5))


@pytest.mark.parametrize(
    ("shape", "dtype", "calls"),
    [
        ((3, 4, 5), "f4", 0),
        ((300, 3, 300), "f4", 0),
        ((300, 300, 1), "f4", 0),
        ((40, 40, 40), "i4", 0),
        ((40, 40, 40), "f4", 1),
    ],
)
def test_only_large_float_products_go_to_the_library(shape, dtype, calls):
    m, k, n = shape
    compilation = wb.compile(lambda a, b: a @ b, random((m, k), dtype), random((k, n), dtype), until="decompose")
    assert str(compilation["decompose"].after).count("library(") == calls


def test_a_small_product_fuses_with_its_neighbours(xp):
    assert len(in_kernels("np.tanh((a + 1) @ b + 2)", xp, a=random((50, 4)), b=random((4, 6))).kernels) == 1


def test_the_library_reads_a_transpose_in_place(xp):
    compilation = in_kernels("np.maximum(x @ w.T, 0)", xp, x=random((40, 50)), w=random((60, 50), seed=1))
    assert len(compilation.kernels) == 1


def test_float16_adds_up_in_float32(xp):
    in_kernels("a @ b, a[0] @ b", xp, a=np.ones((4, 5000), np.float16), b=np.ones((5000, 3), np.float16))


@pytest.mark.parametrize(
    ("shape", "dtype", "reason"),
    [((300, 3, 300), "f4", "only 3 terms"), ((300, 300, 1), "f4", "a vector"), ((40, 40, 40), "i4", "no integers")],
)
def test_a_pass_says_why_a_product_is_generated(shape, dtype, reason):
    m, k, n = shape
    compilation = wb.compile(lambda a, b: a @ b, random((m, k), dtype), random((k, n), dtype), until="decompose")
    assert "einsum(" in str(compilation["trace"].after) and reason in compilation["decompose"].remarks[0]


def test_the_librarys_own_callables_compile_once(xp):
    exp, matmul = xp.exp, xp.matmul  # as after `from cupy import exp`

    def f(x):
        return exp(matmul(x, x)) + xp.linalg.matmul(x, x)

    x, fused = random((12, 12)) / 9, wb.fuse(f, strict=True)
    for _ in range(3):
        assert_computes(fused(xp.asarray(x)), lambda x: np.exp(x @ x) + x @ x, x, xp=xp)
    assert wb.explain(fused).attrs["compilations"] == 1


def test_a_large_batch_of_float16_products_uses_the_tensor_cores():
    a = np.empty((8, 1024, 1024), np.float16)
    (kernel,) = wb.compile(lambda a, b: a @ b, a, a.copy(), target="sim").kernels
    assert "mma_m16n8k16" in kernel.source
