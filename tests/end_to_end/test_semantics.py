"""The cells of numpy_semantics.toml, whose header says how to run them."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import ON_CPU, ULPS, assert_same, precise_cell, run_both

CASES = tomllib.loads(Path(__file__).with_name("numpy_semantics.toml").read_text("utf-8"))["case"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_cell_means_what_it_does_in_numpy(case):
    before = {"np": np, "rng": np.random.default_rng(0)}
    exec(case["setup"], before)
    plain, fused, _ = run_both(case["setup"], case["cell"], keep=case["outputs"], strict=True)
    precise = precise_cell(case["setup"], case["cell"])
    ulps = case.get("cpu_ulps", ULPS) if ON_CPU else ULPS
    for name in [*case["outputs"], *(name for name, value in before.items() if isinstance(value, np.ndarray))]:
        assert_same(fused[name], plain[name], name, precise=precise[name], ulps=ulps)
