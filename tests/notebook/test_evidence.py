"""`--check`, what `--time` says, and `%fuse_timings`."""

import numpy as np
import pytest

import workbench as wb
from workbench.bench import benchmark, timings


def test_check_says_how_near_the_result_is(run):
    assert "checked: equal to NumPy's result" in run("%%fuse --check\ny = x + 1").text
    run("x = np.full((999, 2), 0.1, np.float32)")  # NumPy adds a column's terms one after another
    assert "only by rounding" in run("%%fuse --check\ny = x.sum(axis=0)").text


def test_check_fails_the_cell_on_the_data_from_before_its_writes(run, shell):
    planted = wb.rule(lambda x: x * 2, lambda x: x * x, name="planted")
    shell.user_ns.update(passes=wb.pipeline().insert(planted, after="trace"), x=np.float32([2, 3]))
    result = run("%%fuse c -q --check --pipeline passes\ny = x * 2\nx[...] = 0")
    assert "the pass planted is wrong: after it, y[1] is 9.0, and NumPy gives 6.0" in str(result.error_in_exec)
    assert isinstance(shell.user_ns["c"], wb.Compilation)


def test_check_leaves_an_index_error_to_the_run(run):
    assert isinstance(run("%%fuse --check\ny = x[np.arange(9)]").error_in_exec, IndexError)


@pytest.mark.parametrize(("target", "words"), [("cpu", "fused was 3.0× slower than eager"), ("sim", "--target cpu")])
def test_the_summary_admits_a_slow_down_unless_it_is_simulated(run, monkeypatch, target, words):
    seconds = iter([[3.0], [2.0], [1.0]])
    monkeypatch.setattr(benchmark, "sample", lambda *_: next(seconds))
    summary = run(f"%%fuse --time --target {target}\ny = x + 1").text.splitlines()[:2]
    summary = " ".join(summary)
    assert words in summary and ("eager" in summary) == (target == "cpu")


def test_the_table_of_timings_follows_them(run, shell, monkeypatch):
    from workbench.notebook import timing_table

    published = []
    monkeypatch.setattr(timings, "_watcher", None)
    monkeypatch.setattr(timing_table, "has_front_end", lambda shell: True)
    monkeypatch.setattr(shell.display_pub, "publish", lambda data, **options: published.append((data, options)))
    run("%fuse_timings --plot")
    run("%%fuse followed -q\ny = x + 1")
    (_, first), (table, update) = published
    assert update["update"] and update["transient"] == first["transient"]
    assert "followed" in table["text/html"] and "<img" in table["text/html"]
    assert "only --plot" in str(run("%fuse_timings all").error_in_exec)
