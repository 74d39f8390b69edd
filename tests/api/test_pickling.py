import copy
import functools
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import assert_computes, assert_same, random

import workbench as wb
from workbench.api.function import state_of

cloudpickle = pytest.importorskip("cloudpickle")

X = random(8)
NOTEBOOK = """
import numpy as np, workbench as wb
offset = np.arange(8, dtype=np.float32)

@wb.fuse(strict=True)
def shifted(x, times=2, *, by=3):
    return shifted(x * by, times - 1) if times else x + offset
"""


def plain(x):
    return x * 2


@wb.fuse
def decorated(x):
    return x * 2


class Model:
    scale = 2

    @wb.fuse
    def predict(self, x):
        return x * self.scale


def run_python(script, given=b""):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run([sys.executable, "-c", script], input=given, env=environment, stdout=-1, check=True).stdout


@pytest.mark.parametrize("dumps", [pickle.dumps, functools.partial(pickle.dumps, protocol=2), cloudpickle.dumps])
def test_functions_of_a_module(dumps):
    assert pickle.loads(dumps(decorated)) is decorated
    assert_same(pickle.loads(dumps(Model().predict))(X), X * 2)
    fused = wb.fuse(plain)
    before = dumps(fused)
    fused(X)
    assert dumps(fused) == before  # no binary goes with it
    assert_same(pickle.loads(before)(X), X * 2)
    assert copy.deepcopy(fused) is fused


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_options_go_with_it(dumps):
    schedule = wb.compile(plain, X, target="sim").schedule
    options = {"target": "sim", "skip": "cse", "strict": True, "fast_math": True, "schedule": schedule, "opt_level": 2}
    fused = wb.fuse(plain, pipeline=wb.pipeline().without("unroll"), **options)
    assert state_of(pickle.loads(dumps(fused))).session.options == state_of(fused).session.options


def test_a_rule_in_the_pipeline_goes_with_it():
    doubling = wb.rule(lambda x: x * 2, lambda x: x + x, name="doubling")
    fused = wb.fuse(lambda x: x * 2, pipeline=wb.pipeline().insert(doubling, before="simplify"))
    assert wb.compile(pickle.loads(cloudpickle.dumps(fused)), X, until="doubling")["doubling"].changed


def test_a_function_of_a_notebook_runs_in_another_process():
    sending = """
import cloudpickle, pickle, sys
assert pickle.loads(pickle.dumps(shifted)).__wrapped__.__code__ is shifted.__wrapped__.__code__
sys.stdout.buffer.write(cloudpickle.dumps(shifted))
"""
    shifted = pickle.loads(run_python(NOTEBOOK + sending))
    assert shifted.__name__ == "shifted" and state_of(shifted).session.is_strict
    assert_computes(pickle.loads(cloudpickle.dumps(shifted))(X), lambda x: x * 9 + np.arange(8, dtype=np.float32), X)


def test_a_module_that_is_sent_by_value():
    cloudpickle.register_pickle_by_value(module := sys.modules[__name__])
    try:
        arrived = pickle.loads(cloudpickle.dumps(decorated))
    finally:
        cloudpickle.unregister_pickle_by_value(module)
    assert arrived.__wrapped__.__globals__ is not globals()
    assert_same(arrived(X), X * 2)
