"""The benchmark's programs compile whole, and are right at small sizes."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from support import assert_same, cloned

import workbench as wb
from benchmarks.workloads import WORKLOADS

# Lengths that no block size divides. Those that are not listed are small already, or are in a program's text.
SMALL = {56: 7, 256: 6, 512: 3, 1024: 37, 4096: 70, 8192: 45, 16384: 19, 32768: 301, 65536: 90, 131072: 5003}
SMALL |= {2**21: 131, 2**25: 1001, 2**26: 10007}


def small_inputs(workload):
    specs = [replace(spec, shape=tuple(SMALL.get(n, n) for n in spec.shape)) for spec in workload.specs]
    specs = [replace(spec, high=SMALL[spec.high + 1] - 1) if spec.dtype == "int64" else spec for spec in specs]
    return replace(workload, specs=tuple(specs)).inputs()


def test_there_are_twenty():
    assert len(WORKLOADS) == 20


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_a_workload_compiles_whole_and_is_right(workload, xp):
    inputs = small_inputs(workload)
    actual = wb.fuse(functools.partial(workload.body, xp), strict=True)(*cloned(inputs, xp))
    assert_same(actual, workload.body(np, *inputs), xp=xp)
