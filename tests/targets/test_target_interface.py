"""What a target owns, and what the rest of the compiler may not know."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import assert_same

import workbench as wb
from workbench.targets.c.helpers import names_in, portable_helpers, read_headers
from workbench.targets.cuda.printer import library

PACKAGE = Path(wb.__file__).parent


@pytest.mark.parametrize("folder", ["ir", "passes", "schedule"])
def test_the_shared_layers_name_no_target(folder):
    files = sorted((PACKAGE / folder).rglob("*.py"))
    assert files and [file.name for file in files if re.search(r"(?i)(\b|_)(cuda|cpu|gpu)", file.read_text())] == []


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_each_helper_declares_what_it_calls(target):
    own = read_headers("workbench.targets.cpu", ["vector_math.h", "cpu.h"])
    shared = [helper for helper in portable_helpers("inline", "") if not helper.names & names_in(own)]
    helpers = library() if target == "cuda" else own + shared
    known, undeclared = names_in(helpers), {}
    for helper in (each for each in helpers if each.names):
        called = set(re.findall(r"(\w+)\s*(?:<[^()]*>)?\(", re.sub("//.*", "", helper.text)))
        if missing := called & known - helper.names - helper.needs:
            undeclared[min(helper.names)] = missing
    assert not undeclared


@pytest.mark.parametrize(
    ("name", "function", "shape", "dtype"),
    [
        ("place_scratch", lambda x: np.ascontiguousarray(x.T), (1024, 1024), "f4"),
        ("peel_loops", lambda x: np.pad(x, 3) * 2, (1000,), "f4"),
        ("distribute_loops", lambda x: x * 2 + 1, (1024,), "f2"),
        ("prefetch", lambda x: x + 1, (2**21,), "f4"),
        ("stream_stores", lambda x: x + 1, (2**22,), "f4"),
    ],
)
def test_each_rewrite_of_the_cpu_is_a_step_that_can_be_run(name, function, shape, dtype):
    x = np.random.default_rng(0).random(shape).astype(dtype)
    step = wb.compile(function, x, target="cpu")[name]
    assert step.changed and step.doc
    assert_same(step.after.run(), function(x))


def test_a_cpu_kernel_never_has_a_barrier():
    c = wb.compile(lambda x: x.T / x.T.sum(1, keepdims=True), np.ones((512, 512), np.float32), target="cpu")
    assert not any("barrier" in str(step.after) for step in c.steps)


@pytest.mark.parametrize("target", ["sim", "cpu"])
def test_a_pointwise_op_is_one_row(target, python):
    script = f"""
        import numpy as np, workbench as wb
        from workbench.ir import array_ops, ops
        import importlib

        ops._op("larger", compute=lambda xp, a, b: xp.fmax(a, b), f="fmax{{f}}")
        importlib.reload(array_ops.elementwise)
        swap = lambda build, node: build.pointwise("larger", *node.args) if node.op == "subtract" else None
        mine = wb.compiler_pass("graph")(lambda graph: wb.ir.rewrite(graph, swap))
        x = np.arange(6, dtype=np.float32)
        c = wb.compile(lambda x: x - 2, x, until="dce", target="{target}")
        print(c.apply(mine).after.run().tolist(), c.run().tolist(), sep="\\n")
    """
    assert python(script).splitlines() == [str([2.0, 2.0, 2.0, 3.0, 4.0, 5.0])] * 2
