"""Build the functions of vector_math.h into loops over arrays, and measure their errors."""

import ctypes
import os
import platform
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

import mpmath
import numpy as np

from workbench.runtime import toolchain

FLAGS = "-O3 -fno-math-errno -fno-trapping-math -fopenmp-simd -ffp-contract=off".split()
NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
HEADER = (files("workbench.targets.cpu") / "headers" / "vector_math.h").read_text("utf-8")
FUNCTIONS = "exp log log1p tanh erf sin cos pow hypot".split()
BINARY = ("pow", "hypot")
RUNS = {"run_of_sin": "sine_run<false>", "run_of_cos": "sine_run<true>"}
C_TYPES = {"float16": "unsigned short", "float32": "float", "float64": "double"}


def loop(name, given, returned):
    c_given, c_returned = C_TYPES[given], C_TYPES[returned]
    body = f"#pragma omp simd\nfor (long i = 0; i < n; i++) out[i] = {name}(x[i]{', y[i]' * name.endswith(BINARY)});"
    if name in ("halves_to_floats", "floats_to_halves"):
        body = f"{name}(x, out, n);"
    if name in RUNS:
        body = f"""const long whole = n / 32 * 32;
            for (long i = 0; i < whole; i += 32) {RUNS[name]}(x + i, out + i, 32);
            {RUNS[name]}(x + whole, out + whole, n - whole);"""
    return f"""extern "C" [[gnu::visibility("default")]]
        void {name}_{given}(long n, {c_returned}* out, const {c_given}* x, const {c_given}* y) {{\n{body}\n}}"""


LOOPS = {
    **{(f"vector_{name}", dtype): dtype for name in FUNCTIONS for dtype in ("float32", "float64")},
    **{(name, dtype): dtype for name in RUNS for dtype in ("float32", "float64")},
    ("round_to_half", "float32"): "float32",
    ("round_to_half", "float64"): "float64",
    ("half_to_float", "float16"): "float32",
    ("halves_to_floats", "float16"): "float32",
    ("float_to_half", "float32"): "float16",
    ("floats_to_halves", "float32"): "float16",
}
SOURCE = "\n".join([HEADER, *(loop(*key, returned) for key, returned in LOOPS.items())])


def compile_loops(folder, *flags, target=NATIVE):
    Path(folder, "loops.cpp").write_text(SOURCE)
    command = [
        *toolchain.compiler(),
        "-std=c++17",
        "-fPIC",
        "-g0",
        target,
        *FLAGS,
        *flags,
        "loops.cpp",
        "-o",
        "loops.out",
    ]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"ZIG_LOCAL_CACHE_DIR": str(folder)})
    return Path(folder, "loops.out").read_bytes()


def build(*flags):
    """Returns call(name, *arrays), built by the compiler that FUSE_CXX names."""
    with tempfile.TemporaryDirectory() as folder:
        library = toolchain.Library(compile_loops(folder, "-shared", "-nostdlib", *flags))

    def call(name, *arrays, out=None):
        x, given = arrays[0], arrays[0].dtype.name
        out = np.empty(x.shape, LOOPS[name, given]) if out is None else out
        function = library.function(f"{name}_{given}", None, ctypes.c_long, *[ctypes.c_void_p] * 3)
        function(x.size, out.ctypes.data, x.ctypes.data, arrays[-1].ctypes.data)
        return out

    return call


def any_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


@np.errstate(all="ignore")
def samples(name, dtype, count, rng):
    """Arguments from all over the type, and from where the function does its work."""
    info, part = np.finfo(dtype), count // 4
    spread = rng.uniform(np.log(float(info.smallest_subnormal)) - 1, np.log(float(info.max)) + 1, part)
    small = rng.choice([-1, 1], part) * 2 ** rng.uniform(-12, 3, part)
    parts = [any_bits(rng, dtype, part), small, rng.uniform(-4, 4, part), spread]
    if name in ("log", "pow"):
        parts[1], parts[2] = 1 + small / 8, np.abs(parts[2])
    if name in ("sin", "cos"):
        parts[3] = np.round(2 ** rng.uniform(0, 40, part)) * (np.pi / 2)
    x = np.concatenate(parts).astype(dtype)
    if name == "hypot":
        return [x, (x * 2 ** rng.uniform(-8, 8, len(x))).astype(dtype)]
    if name != "pow":
        return [x]
    y = np.tile(spread, 4) / np.log(np.abs(x.astype(float)))  # results over the whole range
    return [x, np.where(x < 0, np.round(y), y).astype(dtype)]


@np.errstate(all="ignore")
def reference(name, *arrays):
    """The result in a wider type, as a rounded part and the rest."""
    import scipy.special

    function = scipy.special.erf if name == "erf" else getattr(np, name)
    wide = [array.astype(np.float64) for array in arrays]
    rounded, rest = function(*wide), np.zeros(arrays[0].shape)
    if arrays[0].dtype == np.float32:
        return rounded, rest
    with mpmath.workprec(100):
        exact_function = getattr(mpmath, name.replace("pow", "power"))
        for i in np.flatnonzero(np.isfinite([rounded, *wide]).all(axis=0) & (rounded != 0)):
            exact = mpmath.re(exact_function(*(mpmath.mpf(array[i]) for array in wide)))
            rounded[i] = exact
            rest[i] = (exact - rounded[i]) / np.spacing(abs(rounded[i]))
    return rounded, rest


@np.errstate(all="ignore")
def ulp_errors(got, expected, rest=0.0):
    """`rest` is in last places. A NaN, an infinity or a sign that is wrong counts as an infinite error."""
    narrow = expected.astype(got.dtype)
    info = np.finfo(got.dtype)
    last_place = np.maximum(np.ldexp(1.0, np.frexp(expected)[1] - info.nmant - 1), info.smallest_subnormal)
    errors = np.abs((got - expected) / np.where(expected == 0, info.smallest_subnormal, last_place) - rest)
    errors = np.where(np.isnan(errors) | (np.signbit(got) != np.signbit(narrow)), np.inf, errors)
    return np.where((np.isnan(got) & np.isnan(narrow)) | (np.isinf(got) & (got == narrow)), 0, errors)
