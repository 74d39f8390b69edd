"""Which of the cell's lines each node, statement and line of CUDA is said to come from."""

import numpy as np
import pytest
from support import fuse_cell, lowered

from workbench.ir.lines import lines_of
from workbench.render.describe import picture_of
from workbench.render.picture import flattened
from workbench.stepper.provenance import Provenance

X = np.ones((256, 1024), np.float32)
SOFTMAX = "m = x.max(axis=1, keepdims=True)\ne = np.exp(x - m)\ns = e.sum(axis=1, keepdims=True)\ny = e / s"


def compiled(cell, **names):
    return fuse_cell(cell, {"np": np, "x": X.copy(), **names}, target="sim").compilation


def lines_by_text(compilation, name):
    """For each line of the printed IR, the texts of the cell's lines."""
    provenance, ir = Provenance(lowered(compilation).records), compilation[name].after.ir
    lines = lines_of(ir)
    found = [provenance.of_line(line, ir) for line in lines]
    return [(text.strip(), {provenance.origins[i].text for i in each}) for text, each in zip(lines, found, strict=True)]


def where(pairs, piece):
    return set().union(*(lines for text, lines in pairs if piece in text and not text.startswith(("#", "//"))))


@pytest.mark.parametrize("name", ["trace", "to_stages", "fuse", "schedule", "to_loops", "unroll", "emit"])
def test_each_op_keeps_its_own_line_though_phases_mix_them(name):
    pairs = lines_by_text(compiled(SOFTMAX + "\ndel m, e, s"), name)
    _, second, third, fourth = SOFTMAX.split("\n")
    assert where(pairs, "= exp") == {second}
    assert where(pairs, "= divide(") | where(pairs, " / s") == {fourth}
    assert where(pairs, "= sum(") | where(pairs, "s = s + e") | where(pairs, "s += e") == {third}


def test_a_store_goes_to_the_line_that_computes_it_and_helpers_to_none():
    pairs = lines_by_text(compiled(SOFTMAX), "emit")
    assert where(pairs, "(&y[") == {"y = e / s"} and where(pairs, "reinterpret_cast") == set()


def gelu(v):
    return 0.5 * v * (1 + np.tanh(v))


@pytest.mark.parametrize("name", ["inline", "emit"])
def test_a_helpers_unnamed_values_are_found_where_they_were_inlined(name):
    pairs = lines_by_text(compiled("a = x + 1\ny = gelu(a) * 3\ndel a", gelu=gelu), name)
    assert where(pairs, "tanh") == {"return 0.5 * v * (1 + np.tanh(v))", "y = gelu(a) * 3"}
    assert where(pairs, "a = x") == {"a = x + 1"}


def test_boxes_have_lines_at_every_level():
    compilation = compiled("x[1:] += 1\nt = np.sin(x)\ny = t.T.copy()")
    provenance = Provenance(lowered(compilation).records)
    for step in compilation.steps[:-1]:
        boxes = picture_of(step.after.ir).boxes
        found = [(box, provenance.of_box(box, step.after.ir)) for box in flattened(boxes)]
        sines = [lines for box, lines in found if "sin(" in "".join(box.lines) and box.kind != "comment"]
        assert sines and all("t = np.sin(x)" in {provenance.origins[i].text for i in each} for each in sines), step
