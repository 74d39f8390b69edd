"""The tour, run in real JupyterLab and clicked through in Chromium."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

TOUR = Path(__file__).parents[2] / "notebooks" / "tour.ipynb"
HOSTILE = "<img src=x onerror=console.error(1)>"
SECONDS = 120
OUTPUTS_THAT_COMPLAIN = """jupyterapp.shell.currentWidget.model.toJSON().cells.flatMap(cell => cell.outputs ?? [])
    .filter(output => output.output_type === "error" || output.name === "stderr")"""


def unavailable(reason):
    if os.environ.get("FUSE_REQUIRE_BROWSER") == "1":
        pytest.fail(f"FUSE_REQUIRE_BROWSER is set, and {reason}")
    pytest.skip(reason)


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect(locator)


@pytest.fixture(scope="module")
def browser():
    try:
        import jupyterlab  # noqa: F401
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        unavailable(f"{error.name} is not installed")
    with sync_playwright() as playwright:
        candidates = ["chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path]
        if not (path := next(filter(None, map(shutil.which, candidates)), None)):
            unavailable("there is no Chromium: put one on PATH, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def lab_url(browser, tmp_path_factory):
    """The address of a copy of the tour, in a JupyterLab that reads and writes none of the user's settings."""
    root, home, token = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("jupyter"), secrets.token_hex()
    shutil.copy(TOUR, root)
    folders = (
        "JUPYTER_CONFIG_DIR JUPYTER_DATA_DIR JUPYTER_RUNTIME_DIR JUPYTERLAB_SETTINGS_DIR JUPYTERLAB_WORKSPACES_DIR"
    )
    environment = os.environ | {name: str(home / name) for name in [*folders.split(), "IPYTHONDIR"]}
    notices = home / "JUPYTERLAB_SETTINGS_DIR/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    notices.parent.mkdir(parents=True)
    notices.write_text('{"fetchNews": "false", "checkForUpdates": false}')
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={root}"),
        *("--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, env=environment | {"JUPYTER_TOKEN": token}) as server:
        try:
            deadline = time.monotonic() + SECONDS
            while not list((home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*-open.html")):  # written after the JSON
                assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.1)
            (info,) = (home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
            yield f"http://127.0.0.1:{json.loads(info.read_text())['port']}/lab/tree/tour.ipynb?token={token}"
        finally:
            server.terminate()


def command(page, name, **arguments):
    page.evaluate("async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, arguments])


def open_tour(browser, url, problems):
    page = browser.new_page(viewport={"width": 1280, "height": 1000})
    page.set_default_timeout(SECONDS * 1000)
    page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: problems.append(str(error)))
    local = re.compile(r"(blob:)?http://127\.0\.0\.1:|data:")
    page.on("request", lambda request: None if local.match(request.url) else problems.append(request.url))
    page.goto(url)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'")
    return page


def stepper_of(page, summary):
    stepper = page.locator(".fuse-stepper").filter(has=page.locator(".fuse-summary", has_text=summary))
    stepper.wait_for(state="attached")
    stepper.evaluate("element => element.scrollIntoView()")
    return stepper


def wait_for_pass(stepper, name):
    expect(stepper.locator(".fuse-status b")).to_have_text(name)
    expect(stepper.locator(".fuse-body")).to_have_attribute("aria-busy", "false")


def go_to(stepper, name):
    stepper.locator(".fuse-passes").get_by_role("button", name=name, exact=True).click()
    wait_for_pass(stepper, name)


def drawn_texts(stepper):
    return [" ".join(text.split()) for text in stepper.locator(".fuse-drawing svg").all_text_contents()]


def test_the_tour(browser, lab_url):
    """One test, so that JupyterLab starts and the tour runs once, however tests are spread over processes."""
    problems = []
    page = open_tour(browser, lab_url, problems)
    check_the_static_outputs_survive_being_untrusted(page)
    command(page, "notebook:run-all-cells")
    assert page.evaluate(OUTPUTS_THAT_COMPLAIN) == []
    softmax = stepper_of(page, "sm: 5 ops in 1 kernel")
    check_clicking_through_the_passes(softmax)
    check_the_keys(page, softmax)
    check_zooming(softmax)
    check_the_diff_and_the_cuda(softmax)
    check_it_fits_and_follows_the_theme(page, softmax)
    check_a_collapsed_stepper_is_lazy_and_independent(page, softmax)
    check_choosing_a_part(page)
    check_cell_text_stays_text(page)
    check_running_a_cell_again(page)
    assert problems == []


def check_the_static_outputs_survive_being_untrusted(page):
    drawing = page.locator(".jp-OutputArea img[alt=stages]").first
    drawing.scroll_into_view_if_needed()
    expect(drawing).not_to_have_js_property("naturalWidth", 0)


def check_clicking_through_the_passes(stepper):
    wait_for_pass(stepper, "trace")
    expect(stepper.locator(".fuse-panel")).to_contain_text("y = e / e.sum(axis=1, keepdims=True)")
    changed = stepper.locator(".fuse-changed").all_text_contents()
    assert {"inline", "fuse", "schedule", "emit"} <= set(changed) and "cse" not in changed
    previous = drawn_texts(stepper)[-1]
    for name in stepper.locator(".fuse-pass").all_text_contents()[1:]:
        stepper.locator(".fuse-next").click()
        wait_for_pass(stepper, name)
        before, after = drawn_texts(stepper)
        assert (before != after) == (name in changed), name
        assert re.sub("[-+−~ ]", "", before) == re.sub("[-+−~ ]", "", previous), name
        previous = after
    go_to(stepper, "fuse")
    assert [text.count("kernel") for text in drawn_texts(stepper)] == [4, 1]
    expect(stepper.locator(".fuse-remarks")).to_contain_text("joins the kernel")
    expect(stepper.locator(".fuse-doc")).to_contain_text("kernel")


def check_the_keys(page, stepper):
    go_to(stepper, "inline")
    for key, name in [("ArrowRight", "fuse"), ("ArrowLeft", "inline"), ("Home", "trace")]:
        page.keyboard.press(key)
        wait_for_pass(stepper, name)
    page.keyboard.press("Shift+ArrowRight")
    wait_for_pass(stepper, "to_stages")


def check_zooming(stepper):
    go_to(stepper, "to_loops")
    pane = stepper.locator(".fuse-pane").last
    pane.get_by_role("button", name="Fit").click()
    whole = pane.locator("svg").bounding_box()
    assert whole["height"] <= pane.locator(".fuse-drawing").bounding_box()["height"]
    pane.get_by_title("Zoom in").click()
    assert pane.locator("svg").bounding_box()["height"] > whole["height"]


def check_the_diff_and_the_cuda(stepper):
    go_to(stepper, "inline")
    stepper.get_by_role("button", name="Text diff").click()
    expect(stepper.locator(".fuse-diff .fuse-added")).to_contain_text("exp(x[i, j] - x_max[i, 0])")
    stepper.get_by_role("button", name="CUDA").click()
    expect(stepper.locator(".fuse-cuda")).to_contain_text("__shfl_xor_sync")
    expect(stepper.locator(".fuse-facts")).to_contain_text("grid (4096, 1, 1)")
    assert stepper.locator(".fuse-cuda .fuse-keyword").count() > 0
    stepper.get_by_role("button", name="PTX").click()
    expect(stepper.locator(".fuse-cuda")).to_contain_text(re.compile(r"\.entry sm_kernel|No PTX"))
    stepper.get_by_role("button", name="Graphs").click()


def check_it_fits_and_follows_the_theme(page, stepper):
    go_to(stepper, "fuse")
    for output in (
        stepper.locator("xpath=ancestor::*[contains(@class, 'jp-OutputArea ')]").locator(".jp-OutputArea-output").all()
    ):
        assert output.evaluate("element => element.scrollWidth <= element.clientWidth")
    text = stepper.locator("svg text").first
    expect(text).to_have_css("fill", re.compile(r"rgba?\(0, 0, 0"))
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(text).to_have_css("fill", re.compile(r"rgba?\(255, 255, 255"))


def check_a_collapsed_stepper_is_lazy_and_independent(page, other):
    stepper = stepper_of(page, "ln: ")
    assert stepper.locator("svg").count() == 0
    stepper.locator(".fuse-summary").press("Enter")
    go_to(stepper, "cse")
    assert stepper.locator(".fuse-drawing").first.locator(".node.removed").count() > 0
    expect(other.locator(".fuse-status b")).to_have_text("fuse")


def check_choosing_a_part(page):
    stepper = stepper_of(page, "clipped: ")
    expect(stepper.locator(".fuse-note")).to_contain_text("split at line 2")
    stepper.locator(".fuse-summary").click()
    expect(stepper.locator(".fuse-drawing")).to_contain_text("sqrt")
    stepper.get_by_label("Part").select_option(index=1)
    expect(stepper.locator(".fuse-drawing")).to_contain_text("divide")


def check_cell_text_stays_text(page):
    cell = f"%%fuse odd --step\nw = bias + 1  # {HOSTILE}\nprint(w[0])  # {HOSTILE}"
    command(page, "notebook:insert-cell-below")
    page.evaluate("text => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(text)", cell)
    command(page, "notebook:run-cell")
    stepper = stepper_of(page, "odd: ")
    expect(stepper.locator(".fuse-note")).to_contain_text(HOSTILE)
    for name in ("trace", "to_loops"):
        go_to(stepper, name)
        expect(stepper.locator(".fuse-panel")).to_contain_text("<img")
        assert stepper.locator("img").count() == 0


def check_running_a_cell_again(page):
    command(page, "notebook:run-cell")
    wait_for_pass(stepper_of(page, "odd: "), "trace")
