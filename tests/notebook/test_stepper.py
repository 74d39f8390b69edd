"""What a notebook's front end is sent: the widget, its pages and the static stand-ins."""

import gc
import json
import tracemalloc
import weakref

import numpy as np
import pytest

pytest.importorskip("IPython")
pytest.importorskip("anywidget")

from ipywidgets.widgets.widget import _instances as widgets

import workbench as wb
from workbench.notebook import show

CELL = "e = np.exp(x)\ny = e / e.sum(axis=1, keepdims=True)"


@pytest.fixture
def outputs(shell, monkeypatch):
    """Makes the shell a notebook's, and lists the MIME bundles that it shows."""
    shown = []
    shell.kernel = object()
    monkeypatch.setattr(shell.display_pub, "publish", lambda data, *args, **kwargs: shown.append(data))
    shell.run_line_magic("reload_ext", "workbench")
    yield shown
    while show._shown:
        show._shown.pop().stepper.close()


def stepper_in(bundle):
    return widgets[bundle[show.WIDGET_VIEW]["model_id"]]


def test_a_collapsed_summary_lays_out_no_graph(run, outputs, monkeypatch):
    monkeypatch.setattr("workbench.render.svg._worker", None)
    run("%%fuse\n" + CELL).raise_error()
    (bundle,) = outputs
    assert bundle["text/plain"] == stepper_in(bundle).summary and "<img" not in bundle["text/html"]
    assert stepper_in(bundle).first_pages == {}


def test_an_open_stepper_has_static_stand_ins(run, outputs):
    run("%%fuse --step\n" + CELL)
    html = outputs[0]["text/html"]
    assert html.count('src="data:image/svg+xml;base64,') == 2 and "<b>fuse*</b>" in html and "__global__" in html
    assert " cse dce " in outputs[0]["text/plain"]


def test_every_page_is_plain_data(shell, run, outputs):
    run("%%fuse c\n" + CELL)
    stepper, compilation = stepper_in(outputs[0]), shell.user_ns["c"]
    passes = stepper.page("outline/0")["passes"]
    assert [(each["name"], each["changed"]) for each in passes] == [(s.name, s.changed) for s in compilation.steps]
    for number, step in enumerate(compilation.steps):
        about, graphs, diff = (
            json.loads(json.dumps(stepper.page(f"{name}/0/{number}"))) for name in ("about", "graphs", "diff")
        )
        assert (about["doc"], about["remarks"]) == (step.doc, step.remarks)
        assert "var(--fuse-text)" in graphs["after"]["svg"] and '="#' not in graphs["after"]["svg"]
        assert any(line.startswith(("+", "-")) for line in diff["lines"]) == step.changed
    (kernel,) = compilation.kernels
    assert "".join(text for _, text in stepper.page("cuda/0/0")["tokens"]) == kernel.source
    assert stepper.page("ptx/0/0") == {"text": kernel.ptx}
    assert "IndexError" in stepper.page("cuda/0/7")["error"]


def test_the_cuda_is_shown_where_nvrtc_is_missing(run, outputs, monkeypatch):
    run("%%fuse\n" + CELL)
    monkeypatch.setattr("workbench.runtime.nvrtc.missing", lambda: "NVRTC is not installed.")
    assert "NVRTC is not installed." in stepper_in(outputs[0]).page("cuda/0/0")["facts"]


def test_a_cell_that_split_offers_its_parts(run, outputs):
    run("%%fuse --step\na = x + 1\nrepr(a)  # <script>\nb = a * 3")
    assert stepper_in(outputs[0]).parts == ["parts[0]: line 1, 1 kernel", "parts[1]: line 3, 1 kernel"]
    assert "&lt;script&gt;" in outputs[0]["text/html"] and "<script" not in outputs[0]["text/html"]


def test_a_compilation_is_shown_as_a_stepper_as_far_as_it_has_run(shell, outputs):
    bundle, _ = shell.display_formatter.format(wb.compile(lambda v: v + 1, np.ones(8), until="cse"))
    outline = stepper_in(bundle).page("outline/0")
    assert stepper_in(bundle).starts_open and outline["passes"][-1]["name"] == "cse" and outline["kernels"] == []


def test_time_shows_a_dataframe(run, outputs):
    run("%%fuse --time\n" + CELL)
    assert 'class="dataframe"' in outputs[1]["text/html"] and "<th>unfused</th>" in outputs[1]["text/html"]


def test_a_stepper_does_not_hold_the_arrays(shell, run, outputs):
    run("%%fuse\n" + CELL)
    array = weakref.ref(shell.user_ns["x"])
    run("del x, y, _fused")
    gc.collect()
    assert array() is None and "svg" in stepper_in(outputs[0]).page("graphs/0/1")["after"]


def test_running_a_cell_again_closes_only_its_own_stepper(shell, run, outputs):
    for request, cell in enumerate(["first", "second", "first"]):
        shell.parent_header = {"metadata": {"cellId": cell}, "header": {"msg_id": str(request)}}
        run("%%fuse\n" + CELL)
    assert [bundle[show.WIDGET_VIEW]["model_id"] in widgets for bundle in outputs] == [False, True, True]


def test_many_runs_do_not_grow_memory(shell, outputs, monkeypatch):
    monkeypatch.setattr(show, "MAX_STEPPERS", 3)
    monkeypatch.setattr("workbench.measure.timings.record", lambda rows: None)  # it has a bound of its own

    def bytes_held_after(runs):
        for _ in range(runs):
            shell.run_cell_magic("fuse", "", CELL)
            outputs.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    bytes_held_after(1)
    tracemalloc.start()
    try:
        before, count = bytes_held_after(50), len(widgets)
        assert bytes_held_after(100) - before < 50_000 and len(widgets) == count
    finally:
        tracemalloc.stop()
