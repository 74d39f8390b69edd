import os
import re
from collections import Counter

import numpy as np
import pytest

# Tests that name no target are of CUDA, unless this says `cpu`. The processes that they start inherit it.
# It is read when workbench is imported, so it has to come first.
os.environ.setdefault("FUSE_TARGET", "cuda")

import workbench as wb
from workbench.driver.backends import HOST, backend_for

HAS_GPU = not backend_for("cuda").simulated


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run every case of the tests that are marked `sampled`")


def pytest_collection_modifyitems(config, items):
    """Each case compiles kernels, so of a large family only every nth runs unless all are asked for."""
    seen, kept, left_out = Counter(), [], []
    for item in items:
        mark, family = item.get_closest_marker("sampled"), item.nodeid.partition("[")[0]
        runs = config.getoption("all_cases") or not mark or seen[family] % mark.args[0] == 0
        (kept if runs else left_out).append(item)
        seen[family] += 1
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and backend_for("auto") is HOST:
        pytest.skip("it is about CUDA kernels")


@pytest.fixture(params=["numpy", "cupy"] if HAS_GPU else ["numpy"])
def xp(request):
    """The module of a test's arrays. With a GPU, kernels run there for both; with none, on the simulator."""
    return pytest.importorskip(request.param)


def show(a_pass, function, *args):
    """Print what a pass does to a function, for the examples in the passes' docstrings."""
    args = args or [np.ones(8, np.float32)]
    diff = wb.compile(function, *args, until=a_pass.name, target="sim")[a_pass.name].diff()
    print("\n".join(line for line in diff.splitlines() if not re.search(r"(#|//) line \d", line)))


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, show=show)
