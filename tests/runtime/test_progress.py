"""Progress shows only for long work, and goes away however that ends."""

import queue
import sys
import threading

import numpy as np
import pytest

import workbench as wb
from workbench.check import ledger
from workbench.runtime import progress


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0.001)
    monkeypatch.delenv("FUSE_PROGRESS", raising=False)


def test_short_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 3600)
    shown = []
    with progress.shown_by(lambda *update: shown.append(update)), progress.task("quick", 2) as task:
        assert list(task.over("ab")) == ["a", "b"]
    assert not shown


def test_tasks_share_a_line_which_an_interrupt_clears(at_once):
    shown, threads = queue.Queue(), threading.active_count()
    with pytest.raises(KeyboardInterrupt), progress.shown_by(lambda *update: shown.put(update)):  # noqa: SIM117
        with progress.task("ledger", 4) as outer, progress.task("compiling"):
            outer.update(1, 4)
            while not (update := shown.get(timeout=60))[0].startswith("ledger 1/4 · compiling · "):
                pass
            raise KeyboardInterrupt
    assert update[1] == 0.25 and list(shown.queue)[-1] == ("", None) and threading.active_count() <= threads


def test_only_a_terminal_gets_text(at_once, monkeypatch, capsys):
    assert progress._default_show() is None
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    progress._default_show()("ledger 1/4", 0.25)
    assert capsys.readouterr().err == "\rledger 1/4\x1b[K"
    monkeypatch.setenv("FUSE_PROGRESS", "0")
    assert progress._default_show() is None


def test_an_interrupted_ledger_changes_nothing(monkeypatch):
    def bump(x):
        x += 1

    def interrupt(call, *_):
        call()
        raise KeyboardInterrupt

    x = np.zeros(8)
    c = wb.compile(bump, x, until="trace", target="sim")
    monkeypatch.setattr(ledger, "sample", interrupt)
    with pytest.raises(KeyboardInterrupt):
        c.ledger()
    assert len(c.steps) == 1 and not x.any()
    c.run(x)
    assert (x == 1).all()
