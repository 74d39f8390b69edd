import numpy as np
import pytest
from support import check_cell, random
from sweeps import in_kernels, layouts, sweep

pytestmark = pytest.mark.filterwarnings("ignore:future versions will not create a writeable array")

CUBES = layouts((3, 4, 6))
VIEWS = """
    x.T, x.mT, x.transpose(), x.transpose(1, 0, 2), x.transpose([2, 0, -2]), x.transpose(None)
    np.transpose(x, axes=(1, 2, 0)), np.permute_dims(x, (0, 2, 1)), np.matrix_transpose(x)
    x.swapaxes(0, -1), np.swapaxes(x, axis1=1, axis2=1), np.moveaxis(x, (0, 1), (-1, 0))
    np.rollaxis(x, 2), np.rollaxis(x, 0, 3), np.rollaxis(x, 1, start=-1)
    [np.rot90(x, k, axes) for k in range(-1, 4) for axes in [(0, 1), (2, 0), (-1, -2)]]
    np.flip(x), np.flip(x, 1), np.flip(x, (0, -1)), np.flipud(x), np.fliplr(x), np.flip(x[0, 0, 0, ...])
    [x.reshape(shape, order=order) for shape in [-1, (12, 6), (3, 2, 2, 6), (3, 24), x.shape] for order in "CFAf"]
    x.reshape(2, -1), np.reshape(x, shape=(4, 18)), np.reshape(x, 72, copy=True), x.reshape(None)
    x.reshape(72, copy=False)
    [(x.ravel(order), np.ravel(x[:, 1:], order), x.flatten(order)) for order in ["C", "F", "A", "K", None]]
    x[:, :1].squeeze(), np.squeeze(x[:1, :1], axis=0), np.expand_dims(x, (0, -1)), x.squeeze()
    np.atleast_1d(x, x[0, 0, 0], 3), np.atleast_2d(x[0, 0]), np.atleast_3d(x[0, 0], x[0], x[0, 0, 0, ...], x)
    np.broadcast_to(x, (2, 3, 4, 6)), np.broadcast_to(x[:, :1], x.shape), np.broadcast_to(x[0, 0, 0], 3)
    np.broadcast_arrays(x, x[0, :, :1], 2.0, x[0, 0, 0])
    [x.diagonal(k, *axes) for k in (-5, -1, 0, 2, 9) for axes in [(0, 1), (2, 0), (-2, -1)]]
    np.diagonal(x), np.linalg.diagonal(x, offset=1), np.diag(x[0], 1)
    np.lib.stride_tricks.sliding_window_view(x, (2, 3, 1)), np.lib.stride_tricks.sliding_window_view(x, 3, axis=-1)
    np.lib.stride_tricks.sliding_window_view(x, (2, 3), (2, 2)) * 2
    np.split(x, 3), np.split(x, [1, 5, 2, -1], axis=2), np.array_split(x, 4, -1), np.array_split(x, 5)
    np.hsplit(x, 2), np.vsplit(x, [1]), np.dsplit(x, 3), np.hsplit(x[0, 0], 2), np.unstack(x, axis=1)
    x[1], x[-1, ::-2], x[..., None, 4:1:-1], x[5:, 1], x[()], x[...], x[1, 2, 3], x[1, 2, 3, ...], x[np.int8(1)]
    x.real, x.imag, np.real(x), np.imag(x), x.view(), x.view(np.int32)
    x.view(np.uint8), x.view(np.float64).view(np.int16), x.view(dtype=np.int64), x[..., :4].view(np.complex128)
    x[..., :1].view(np.int16), x[0, 0, 0].view(np.uint32), x[0, 0, 0, ...].view(np.int32)
    s = x[0, 0, 0]; s.T, s.reshape(()), s.reshape(1, 1), s.squeeze(), s.ravel(), s[()], s[...], s[None], s.real, s.imag
    np.shape(x), np.ndim([x, x]), np.size(x, 1), np.transpose([x[0, 0], x[1, 1]])
"""
REFUSED = """
    x.transpose(0, 1)
    x.transpose(0, 1, 1)
    x.transpose(True, False, 2)
    x.swapaxes(0, 3)
    x.swapaxes(axis1=0, axis2=1)
    x[0, 0].mT
    np.moveaxis(x, (0, 1), 0)
    np.rollaxis(x, 0, 5)
    np.rot90(x, 1, (0, -3))
    np.rot90(x, 1, (0, 1, 2))
    np.flip(x, (0, 0))
    np.fliplr(x[0, 0])
    x.reshape(7, -1)
    x.reshape(-1, -1)
    x.reshape(72.0)
    x.reshape()
    x.reshape(72, order="K")
    x.ravel("X")
    x.ravel("")
    x.squeeze(0)
    np.expand_dims(x, 5)
    np.broadcast_to(x, (4, 6))
    np.broadcast_arrays(x, x.T)
    x.diagonal(0, 1, 1)
    x[0, 0].diagonal()
    x.diagonal()[0] = 1
    np.broadcast_to(x, x.shape)[0] = 1
    x.imag[0] = 1
    x.imag = 1
    np.lib.stride_tricks.sliding_window_view(x, 2)
    np.lib.stride_tricks.sliding_window_view(x, 4, 0)
    np.lib.stride_tricks.sliding_window_view(x, 2, 0)[0] = 1
    np.split(x, 2)
    np.array_split(x, 0)
    np.array_split(x, -1)
    np.vsplit(x[0, 0], 2)
    np.dsplit(x[0], 2)
    x.view(np.complex128)
    x[0, 0, 0, ...].view(np.int16)
    x[3]
    x[0, 0, 0, 0]
    x[..., ...]
    x[::0]
    x[1.0]
    x[0.5:]
"""
WRITES = """
    x.T[1:, ::2] += 1
    np.flip(x, 0)[0] = x[0]
    np.rot90(x)[1] *= 2
    x.reshape(12, 6)[::5] = 7
    x.ravel("K")[3:9] = 0
    x.ravel()[3:9] = 0
    x.flatten()[:] = 0
    np.split(x, 2, 1)[1][...] = 3
    np.atleast_3d(x[0])[1] = 4
    d = x.diagonal(); x += 1; d * 2, d
    x.view(np.int32)[1] ^= 1 << 31 - 1
    x.view(np.uint8)[1, :, 5::4] = 0
    x.view(np.int64)[:, 1] = 0
    y = x * 2; v = y.view(np.uint16); y[0] = 1; v, y
"""


@pytest.mark.parametrize("layout", CUBES)
def test_views_have_numpys_layout_and_aliasing(layout):
    sweep(VIEWS, x=CUBES[layout])


@pytest.mark.parametrize("layout", ["C", "F", "strided", "rotated"])
def test_writes_go_through_views(layout):
    sweep(WRITES, x=CUBES[layout])


def test_what_numpy_refuses():
    sweep(REFUSED, x=CUBES["C"])


def test_empty_arrays():
    sweep(VIEWS, x=np.ones((3, 0, 6), np.float32))


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_the_parts_of_complex_numbers(layout):
    cases = """
        z.real, z.imag, np.real(z).T, np.imag(z)[::2] + 1, z[0, 0].real, z[0, 0].imag, z[0, 0, ...].imag
        z.real[1] = 5
        z.imag *= 2
        z.real = z.imag
        w = z.copy(); part = w.imag; w[0] = 3j; part, w
        z.view(np.float32), z.view(np.uint8), z.view(np.int64), z.view(np.complex128).view(np.int32)
    """
    sweep(cases, z=layouts((3, 4), np.complex64)[layout])


def test_views_in_kernels(xp):
    cases = """
        np.rot90(np.flip(x, 2), 1, (1, 2)).reshape(6, -1).T + 1
        x.diagonal(1, 1, 2) * 2
        np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 2)).max(axis=(-2, -1))
    """
    in_kernels(cases, xp, x=CUBES["strided"])


def test_other_dtypes_in_kernels(xp):
    cases = """
        x.view(np.uint8) + 1, x.view(np.int64) + 1, x.view(np.float16)[..., 1::2] * 2, (x > 0).view(np.int8) - 1
        z.view(np.int64) + 1, x.view(np.complex64).copy(), z.view(np.complex128).view(np.int32) + 1
        z.imag[1] = z.real[0]; z.real * z.imag
    """
    in_kernels(cases, xp, x=CUBES["C"], z=random((3, 4), np.complex64))


def test_views_that_kernels_cannot_follow_fall_back():
    cell = """
        odd = raw[1:9].view(np.int32)
        print(raw[0])
        total = odd + 1
        flags = raw.view(bool)
        np.lib.stride_tricks.sliding_window_view(raw, 2, writeable=True)[0] = 7
    """
    assert check_cell("raw = np.arange(12, dtype=np.uint8) % 2", cell).breaks
