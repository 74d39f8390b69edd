"""The cpu target's maths functions, as each compiler builds them."""

import importlib.util
import itertools
import platform
import re
from functools import cache

import numpy as np
import pytest
import vector_math
from support import assert_same
from vector_math import BINARY, FUNCTIONS, any_bits, reference, samples, ulp_errors

import workbench as wb

MOST_ULP = {
    "exp": 1.1,
    "log": 1.3,
    "log1p": 2.0,
    "tanh": 2.6,
    "erf": 2.0,
    "sin": 1.6,
    "cos": 1.6,
    "pow": 1.4,
    "hypot": 1.1,
}
IS_X86 = platform.machine() == "x86_64"
DTYPES = ["float32", "float64"]


@pytest.fixture(scope="module", params=["default", "zig"])
def toolchain(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "zig":
            if not importlib.util.find_spec("ziglang"):
                pytest.skip("the ziglang wheel is not installed")
            patch.setenv("FUSE_CXX", "zig")
        yield


@pytest.fixture(scope="module")
def call(toolchain):
    return vector_math.build()


@cache
def cases(name, dtype):
    arguments = samples(name, dtype, 100_000 if dtype == "float32" else 2000, np.random.default_rng(0))
    return arguments, reference(name, *arguments)


def assert_accurate(call, name, arguments, expected):
    errors = ulp_errors(call(f"vector_{name}", *arguments), *expected)
    assert errors.max() <= MOST_ULP[name], [array[errors.argmax()] for array in arguments]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_ulp(call, name, dtype):
    assert_accurate(call, name, *cases(name, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values(call, name, dtype):
    info = np.finfo(dtype)
    odd = 2.0 ** (info.nmant + 1) - 1
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 3, odd, odd + 1, 1e30, info.max, np.inf, np.nan]
    values = np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    arguments = list(np.array(list(itertools.product(values, repeat=2))).T.copy()) if name in BINARY else [values]
    assert_accurate(call, name, arguments, reference(name, *arguments))


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_that_users_expect_to_be_exact(call, dtype):
    def at(name, *values):
        return call(f"vector_{name}", *(np.array(value, dtype) for value in values)).tolist()

    assert at("exp", [0]) == at("cos", [0]) == at("sin", [np.pi / 2]) == [1]
    assert at("tanh", [30, -np.inf]) == at("erf", [30, -np.inf]) == [1, -1]
    assert at("log", [1]) == [0]
    assert at("hypot", [3, -5, 0.1], [4, 12, 0]) == np.array([5, 13, 0.1], dtype).tolist()
    bases, powers = np.meshgrid(np.arange(-15, 16), np.arange(7))
    assert at("pow", bases, powers) == (bases**powers).tolist()


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_closest_to_a_multiple_of_half_pi(call, name):
    for angle in (np.float32(16367173 * 2.0**72), np.float64(6381956970095103 * 2.0**797)):
        arguments = [np.array([angle, 2 * angle, -angle])]
        assert_accurate(call, name, arguments, reference(name, *arguments))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_an_angles_neighbours_in_a_run_do_not_change_its_bits(call, name, dtype):
    (x,), _ = cases(name, dtype)
    for angles in (x, np.sort(x)):
        assert_same_bits(call(f"run_of_{name}", angles), call(f"vector_{name}", angles))


def assert_same_bits(got, expected):
    is_nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(got), is_nan)
    assert got[~is_nan].tobytes() == expected[~is_nan].tobytes()


@np.errstate(all="ignore")
def check_float16(call):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[:-3]  # with a tail
    for name in ("half_to_float", "halves_to_floats"):
        assert_same_bits(call(name, halves), halves.astype(np.float32))
    for dtype in DTYPES:
        exact = np.concatenate([halves, [65536, -65536]]).astype(dtype)
        ordered = np.sort(exact[np.isfinite(exact)])
        ties = (ordered[1:] + ordered[:-1]) / 2
        near = [np.nextafter(x, to) for x in (exact, ties) for to in (-np.inf, np.inf)]
        x = np.concatenate([exact, ties, *near, any_bits(np.random.default_rng(0), dtype, 9999)])
        assert_same_bits(call("round_to_half", x), x.astype(np.float16).astype(dtype))
        for name in ("float_to_half", "floats_to_halves") if dtype == "float32" else ():
            assert_same_bits(call(name, x), x.astype(np.float16))


def test_float16_conversions_are_numpys(call):
    check_float16(call)


@pytest.mark.skipif(not IS_X86, reason="the flags are x86's")
def test_a_processor_without_fma_or_f16c(toolchain):
    call = vector_math.build("-mno-avx", "-mno-fma", "-mno-f16c")
    check_float16(call)
    for name in FUNCTIONS:
        assert_accurate(call, name, *cases(name, "float32"))


@pytest.mark.skipif(not IS_X86, reason="the instructions are x86's")
def test_every_loop_is_vectorised(toolchain, tmp_path):
    assembly = vector_math.compile_loops(tmp_path, "-S", target="-march=znver3").decode()
    bodies = dict(itertools.pairwise(re.split(r"^([a-z]\w+):", assembly, flags=re.MULTILINE)))
    for name, dtype in vector_math.LOOPS:
        body = bodies[f"{name}_{dtype}"]
        assert re.search(r"%ymm\d+, .*\(%r(?!sp|bp)", body) and "\tcall" not in body, (name, dtype)
    assert re.search(r"vcvtph2ps.*ymm", bodies["halves_to_floats_float16"])
    assert re.search(r"vcvtps2ph.*ymm", bodies["floats_to_halves_float32"])


@pytest.mark.parametrize("dtype", ["float16", *DTYPES])
def test_a_kernel_with_a_few_huge_angles(dtype):
    def waves(x):
        return np.sin(x), np.cos(x / 2)

    x = np.linspace(-9, 9, 1001).astype(dtype)
    x[[40, 1000]] = min(1e30, float(np.finfo(dtype).max))
    assert_same(wb.fuse(waves, target="cpu")(x), waves(x))
