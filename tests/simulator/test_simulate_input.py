"""What wb.simulate does with its arguments, and what it refuses."""

import numpy as np
import pytest

import workbench as wb
from workbench.runtime import nvrtc

SCALE = """extern "C" __global__ void __launch_bounds__(64) scale(const float* x, float* out, float by, int n) {
  if (threadIdx.x < n) out[threadIdx.x] = x[threadIdx.x] * by;
}"""
X = np.arange(8, dtype=np.float32)


def test_views_are_pointers_into_their_base():
    x = np.arange(32, dtype=np.float32)
    assert wb.simulate(SCALE, "scale", 1, 32, [x[1:9], x[16:24], 2, np.int64(8)]).bytes_read == 64
    assert x.tolist() == [*range(16), *range(2, 18, 2), *range(24, 32)]
    wb.simulate(SCALE, "scale", 1, 32, [x, x, -1, 2])
    assert x[:3].tolist() == [0, -1, 2]
    with pytest.raises(wb.KernelFault, match="race"):
        wb.simulate(SCALE, "scale", 1, 32, [x[1:], x, 2, 8])
    assert wb.simulate(SCALE, "scale", 1, 32, [x[:0], x[:0], 2, 0]).bytes_read == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "scales"}, "Did you mean 'scale'"),
        ({"source": "int main() {}"}, "no __global__ function"),
        ({"source": None}, "both as strings"),
        ({"grid": (1, 0)}, "positive integer"),
        ({"grid": 1.5}, "positive integer"),
        ({"grid": (1, 70_000)}, "the largest is"),
        ({"block": (64, 32)}, "1 to 1024 threads"),
        ({"block": 128}, "allow 64 threads"),
        ({"args": X}, r"write \(x,\)"),
        ({"args": [X, X]}, r"takes 4 arguments \(x, out, by, n\)"),
        ({"args": [X.astype(float), X, 1, 8]}, "x points to float32, and its array is of float64"),
        ({"args": [[1.0], X, 1, 8]}, "x is a pointer"),
        ({"args": [X, X, X, 8]}, "by is float32, passed by value"),
        ({"args": [X, X, 1, 8.5]}, "n is int32"),
        ({"args": [X, X, 1, 2**31]}, "cannot hold"),
        ({"args": [X, np.broadcast_to(X.copy(), 8), 1, 8]}, "not writeable"),
        ({"shared_mem": 2**20}, "shared_mem"),
        ({"timeout": 0}, "timeout"),
        ({"source": "#include <cub/cub.cuh>\n" + SCALE}, r"(?s)CUB \(cub/cub.cuh\).*line 1"),
        ({"source": SCALE.replace("* by", "* cub::Sum()(1, 2)")}, "(?s)CUB.*line 2"),
        ({"source": "#include <mma.h>\n" + SCALE}, "WMMA"),
        ({"source": "#define TILE __shared__ int tile\n" + SCALE}, "inside a macro"),
        ({"source": SCALE.replace("* by", "* *new float(1)")}, "simulator lacks"),
        ({"source": "#include <vector>\n" + SCALE}, "vector"),
        ({"source": SCALE.replace("  if", 'asm volatile("bar.sync 0;"); if')}, r"(?s)PTX \(bar.sync\).*line 2"),
        ({"source": SCALE.replace("* by", "* bye")}, r"line 2: if .*\n.*bye"),
        ({"source": SCALE.replace("* by", "* __activemask()")}, r"not in the subset.*\n.*line 2.*\n.*__activemask"),
    ],
)
def test_bad_input_is_refused_with_the_reason(change, message):
    good = {"source": SCALE, "name": "scale", "grid": 1, "block": 32, "args": [X, X.copy(), 1, 8]}
    with pytest.raises(wb.FuseError, match=message):
        wb.simulate(**good | change)


def test_without_nvrtc_the_host_compiler_names_the_line(monkeypatch):
    monkeypatch.setattr(nvrtc, "missing", lambda: "absent")
    with pytest.raises(wb.FuseError, match=r"line 2: if .*\n.*bye"):
        wb.simulate(SCALE.replace("* by", "* bye"), "scale", 1, 32, [X, X, 1, 8])
