"""The stepper in real JupyterLab, clicked through in Chromium, and a report opened with no network."""

import os
import re
import shutil
from pathlib import Path

import pytest

from benchmarks.browser import Notebook, find_chromium, jupyterlab, watched_page

TOUR = Path(__file__).parents[2] / "notebooks" / "tour.ipynb"
HOSTILE = "</script><img src=x onerror=console.error(1)>"
SETUP = """%load_ext workbench
import time, numpy as np, workbench as wb
x = np.random.default_rng(0).standard_normal((64, 1024), dtype=np.float32)
big = np.ones(2**19, np.float32)"""
SOFTMAX = "e = np.exp(x - x.max(axis=1, keepdims=True))\ny = e / e.sum(axis=1, keepdims=True)"


def unavailable(reason):
    if os.environ.get("FUSE_REQUIRE_BROWSER") == "1":
        pytest.fail(f"FUSE_REQUIRE_BROWSER is set, and {reason}")
    pytest.skip(reason)


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=40_000)
    return expect(locator)


@pytest.fixture
def browser():
    try:
        import jupyterlab  # noqa: F401
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        unavailable(f"{error.name} is not installed")
    with sync_playwright() as playwright:
        if not (path := find_chromium(playwright)):
            unavailable("there is no Chromium: put one on PATH, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path)


def test_the_stepper(browser, tmp_path):
    """One test, so that JupyterLab starts once, however tests are spread over processes."""
    problems = []
    shutil.copy(TOUR, tmp_path)
    with jupyterlab(tmp_path) as url:
        notebook = Notebook(watched_page(browser, problems), url.format(TOUR.name))
        check_the_static_outputs_survive_being_untrusted(notebook)
        printed(notebook, SETUP)
        softmax = shown(notebook, "sm", "--step", SOFTMAX)
        for check in (
            check_stepping_through_the_passes,
            check_undo_and_python_move_one_compilation,
            check_switching_a_pass_off_against_a_pin,
            check_provenance,
            check_the_diff_and_the_assembly,
            check_editing_a_kernel,
            check_values_and_the_profile,
            check_zooming,
            check_it_fits_and_follows_the_theme,
            check_a_collapsed_stepper_is_lazy_and_independent,
        ):
            check(notebook, softmax)
        check_forcing_a_fusion(notebook)
        check_a_large_graph_is_folded_and_searched(notebook)
        check_a_slow_pass_is_stopped_and_a_broken_one_shown(notebook)
        check_parts_and_that_cell_text_stays_text(notebook)
        printed(notebook, "odd.to_html('report.html');")
        notebook.page.close()  # or it would complain when the server goes
    check_the_report(watched_page(browser, problems, offline=True), tmp_path / "report.html")
    assert problems == []


def printed(notebook, source):
    outputs = notebook.run(source)
    assert not [each for each in outputs if each["output_type"] == "error" or each.get("name") == "stderr"]
    return "".join(each.get("text", "") for each in outputs).strip()


def shown(notebook, name, flags, cell):
    printed(notebook, f"%%fuse {name} {flags}\n{cell}")
    return notebook.stepper(f"{name}: ")


def settle(stepper, name=None):
    if name:
        expect(stepper.locator(".fuse-status b")).to_have_text(name)
    expect(stepper.locator(".fuse-body[aria-busy=false] .fuse-panel[aria-busy=false]")).to_be_attached()


def press(stepper, label, lands_on=None):
    """Cheaper than `click()`, which waits for frames. The pointer itself is tested with provenance."""
    stepper.locator(f'button:text-is("{label}")').first.evaluate("button => (button.focus(), button.click())")
    settle(stepper, lands_on)


def go_to(stepper, name):
    press(stepper, name, lands_on=name)


def type_keys(stepper, *keys, lands_on=None):
    for key in keys:
        stepper.page.keyboard.press(key)
    settle(stepper, lands_on)


def drawn_texts(stepper):
    return [" ".join(text.split()) for text in stepper.locator(".fuse-canvas").all_text_contents()]


def check_the_static_outputs_survive_being_untrusted(notebook):
    drawing = notebook.page.locator(".jp-OutputArea img[alt=stages]").first
    drawing.scroll_into_view_if_needed()
    expect(drawing).not_to_have_js_property("naturalWidth", 0)
    notebook.command("notebook:select-all")
    notebook.command("notebook:delete-cell")
    notebook.command("notebook:change-cell-to-code")


def check_stepping_through_the_passes(notebook, stepper):
    settle(stepper, "trace")
    changed = stepper.locator(".fuse-changed").all_text_contents()
    assert {"inline", "fuse", "schedule", "emit"} <= set(changed) and "cse" not in changed
    (previous,) = drawn_texts(stepper)
    stepper.locator(".fuse-body").focus()
    for name in stepper.locator(".fuse-pass").all_text_contents()[1:]:
        type_keys(stepper, "ArrowRight", lands_on=name)
        before, after = drawn_texts(stepper)
        assert (before != after) == (name in changed), name
        assert re.sub("[-+−~ ]", "", before) == re.sub("[-+−~ ]", "", previous), name
        previous = after
    type_keys(stepper, "Home", "Shift+ArrowRight", lands_on="to_stages")
    press(stepper, "Step ›", lands_on="bufferize")
    go_to(stepper, "fuse")
    assert [text.count("kernel") for text in drawn_texts(stepper)] == [4, 1]
    expect(stepper.locator(".fuse-remarks")).to_contain_text("joins the kernel")


def check_undo_and_python_move_one_compilation(notebook, stepper):
    press(stepper, "Undo", lands_on="inline")
    type_keys(stepper, "u", "u", "ArrowRight", lands_on="bufferize")
    expect(stepper.locator(".fuse-waiting").first).to_have_text("inline")
    assert printed(notebook, "print(sm.steps[-1].name); sm.step();") == "bufferize"
    settle(stepper, "inline")
    press(stepper, "Finish", lands_on="emit")
    assert printed(notebook, "print(sm)") == "<Compilation sm: 1 kernel>"


def check_switching_a_pass_off_against_a_pin(notebook, stepper):
    go_to(stepper, "fuse")
    press(stepper, "Pin")
    press(stepper, "Switch off")
    expect(stepper.locator(".fuse-off")).to_have_text("fuse")
    expect(stepper.locator(".fuse-pinned")).to_contain_text(re.compile("Pinned:1 kernel.*Now:4 kernels"))
    assert [text.count("kernel") for text in drawn_texts(stepper)] == [1, 4]
    assert printed(notebook, "print(*sm.skip, len(sm.kernels))") == "fuse 4"
    stepper.locator(".fuse-body").focus()
    type_keys(stepper, "x", "p")
    assert [text.count("kernel") for text in drawn_texts(stepper)] == [4, 1]


def check_provenance(notebook, stepper):
    press(stepper, "Kernels")
    lines, nodes, code = (stepper.locator(f"{view} .fuse-lit") for view in (".fuse-source", "svg", ".fuse-listing"))
    stepper.locator(".fuse-source-line").last.hover()
    expect(nodes).to_have_text([re.compile(rf"^\s*{name}\[") for name in ("e_sum", "y") * 2])
    assert "e_sum +=" in "".join(code.all_text_contents()) and "expf" not in "".join(code.all_text_contents())
    stepper.locator(".fuse-listing .fuse-row", has_text="expf").hover()
    expect(lines).to_contain_text(["np.exp"])
    stepper.locator("svg .node", has_text="sum(").last.click()
    notebook.page.mouse.move(0, 0)
    expect(lines).to_contain_text(["e.sum"])
    type_keys(stepper, "Escape")
    expect(stepper.locator(".fuse-lit")).to_have_count(0)


def check_the_diff_and_the_assembly(notebook, stepper):
    expect(stepper.locator(".fuse-facts")).to_contain_text(re.compile(r"grid \d+ · block \d+"))
    assert stepper.locator(".fuse-listing .fuse-keyword").count() > 0
    for language, text in ("PTX", r"\.entry sm_kernel|No PTX"), ("SASS", "EXIT|No SASS"):
        press(stepper, language)
        expect(stepper.locator(".fuse-listing")).to_contain_text(re.compile(text))
    go_to(stepper, "inline")
    type_keys(stepper, "2")
    expect(stepper.locator(".fuse-diff ins").last).to_contain_text("- x_max[i, 0]")


def check_editing_a_kernel(notebook, stepper):
    press(stepper, "Kernels")
    press(stepper, "Edit")
    editor, outcome = stepper.get_by_label("The kernel's source"), stepper.locator(".fuse-outcome")
    source = editor.input_value()
    for old, new, expected in [
        ("/ e_sum", "* (1.0f / e_sum)", "rounding.*generated.*edited"),
        ("/ e_sum", "* e_sum", r"wrong.*y\[\d+, \d+\]"),
        ("__syncthreads();", "", "race|has not written"),
    ]:
        editor.fill(source.replace(old, new))
        editor.press("Shift+Enter")
        expect(outcome).to_contain_text(re.compile(expected))
    type_keys(stepper, "Escape", "ArrowRight", lands_on="fuse")
    expect(editor).not_to_have_value(source)


def check_values_and_the_profile(notebook, stepper):
    press(stepper, "Values")
    press(stepper, "Run this stage")
    stepper.locator("svg .node", has_text="max(").last.click()
    expect(stepper.locator(".fuse-values")).to_contain_text(printed(notebook, "print(f'{x[0].max():.5g}')"))
    press(stepper, "Profile")
    press(stepper, "Count on the simulator")
    expect(stepper.locator(".fuse-warp")).to_contain_text(re.compile("512 of their 512 bytes are used"))
    expect(stepper.locator(".fuse-roofline")).to_contain_text("estimated")
    expect(stepper.locator(".fuse-point")).to_have_count(1)


def check_zooming(notebook, stepper):
    press(stepper, "Remarks")
    for name in ("to_loops", "schedule"):
        go_to(stepper, name)
        drawing, pane = stepper.locator(".fuse-canvas > *").last, stepper.locator(".fuse-drawing").last
        press(stepper, "Fit")
        whole = drawing.bounding_box()
        assert whole["height"] <= pane.bounding_box()["height"]
        type_keys(stepper, "+")
        assert drawing.bounding_box()["height"] > whole["height"]


def check_it_fits_and_follows_the_theme(notebook, stepper):
    output = stepper.locator("xpath=ancestor::*[contains(@class, 'jp-OutputArea-output')]")
    assert output.evaluate("element => element.scrollWidth <= element.clientWidth")
    text = stepper.locator("svg text").first
    expect(text).to_have_css("fill", re.compile(r"rgba?\(0, 0, 0"))
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(text).to_have_css("fill", re.compile(r"rgba?\(255, 255, 255"))


def check_a_collapsed_stepper_is_lazy_and_independent(notebook, other):
    stepper = shown(notebook, "twice", "", "y = np.exp(x) + np.exp(x)")
    assert stepper.locator("svg").count() == 0
    stepper.locator(".fuse-summary").press("Enter")
    type_keys(stepper, "Tab", "Shift+ArrowRight", lands_on="cse")
    expect(stepper.locator(".node.removed")).to_have_count(1)
    expect(other.locator(".fuse-status b")).to_have_text("schedule")


def check_forcing_a_fusion(notebook):
    stepper = shown(notebook, "whole", "--step", "y = big / big.sum()")
    press(stepper, "Boundaries")
    expect(stepper.locator(".fuse-remarks li").first).to_contain_text(re.compile("cannot wait for each other.*MB"))
    press(stepper, "Fuse them")
    expect(stepper.locator(".fuse-panel")).to_contain_text("No boundary")
    assert printed(notebook, "print(len(whole.kernels), np.allclose(whole.run(), y))") == "1 True"
    press(stepper, "×")
    expect(stepper.get_by_role("button", name="Fuse them")).to_be_visible()


def check_a_large_graph_is_folded_and_searched(notebook):
    stepper = shown(notebook, "long", "--step", "v = x[0]" + " + 1.5" * 100 + "\nw = np.tanh(v)\ndel v")
    expect(stepper.locator(".fuse-pager")).to_contain_text("Boxes 1 to 60 of 10")
    stepper.locator(".fuse-body").focus()
    type_keys(stepper, "/", *"tanh")
    expect(stepper.locator(".fuse-hit")).to_contain_text("w = tanh(")
    press(stepper, "All")
    expect(stepper.locator("svg .node")).to_have_count(105)


def check_a_slow_pass_is_stopped_and_a_broken_one_shown(notebook):
    cell = """
@wb.compiler_pass("graph")
def slow(graph):
    while is_endless:
        time.sleep(0.01)
    raise ValueError("planted")

is_endless = True
wb.compile(np.negative, x, until="dce", pipeline=wb.pipeline().insert(slow, after="dce"))"""
    printed(notebook, cell)
    stepper = notebook.stepper("after dce")
    settle(stepper, "dce")
    stepper.get_by_role("button", name="Finish").click()
    expect(stepper.locator(".fuse-progress")).to_contain_text("passes 0/")
    press(stepper, "Stop", lands_on="dce")
    expect(stepper.get_by_role("alert")).to_have_text("Stopped.")
    printed(notebook, "is_endless = False")
    press(stepper, "Finish", lands_on="slow")
    expect(stepper.get_by_role("alert")).to_contain_text("planted")
    go_to(stepper, "dce")


def check_parts_and_that_cell_text_stays_text(notebook):
    stepper = shown(
        notebook, "odd", "--step", f"w = x[0] + 1  # {HOSTILE}\nprint(w[0])  # {HOSTILE}\nz = np.sqrt(w * w)"
    )
    expect(stepper.locator(".fuse-note").last).to_contain_text(HOSTILE)
    go_to(stepper, "to_loops")
    expect(stepper.locator(".fuse-nests")).to_contain_text("<img")
    for tab in ("Text diff", "Kernels"):
        press(stepper, tab)
        expect(stepper.locator(".fuse-panel")).to_contain_text("<img")
    assert stepper.locator("img").count() == 0
    notebook.command("notebook:run-cell")
    stepper = notebook.stepper("odd: ")
    settle(stepper, "trace")
    stepper.get_by_label("Part").select_option(index=1)
    expect(stepper.locator(".fuse-drawing")).to_contain_text("sqrt")


def check_the_report(page, path):
    page.goto(path.as_uri())
    stepper = page.locator(".fuse-stepper")
    settle(stepper, "trace")
    expect(stepper.locator(".fuse-source")).to_contain_text(HOSTILE)
    type_keys(stepper, "End", "ArrowLeft", lands_on="plan_memory")
    for tab, text in ("Text diff", "allocate"), ("Boundaries", "a graph break"), ("Kernels", "__global__"):
        press(stepper, tab)
        expect(stepper.locator(".fuse-panel")).to_contain_text(text)
    stepper.locator(".fuse-source-line").first.hover()
    expect(stepper.locator(".fuse-listing .fuse-lit").first).to_be_attached()
    assert stepper.get_by_role("button", name=re.compile("Undo|Switch|Edit")).count() == 0
