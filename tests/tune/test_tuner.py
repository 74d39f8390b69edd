"""The tuner. Its clock counts trials here, and most times are made up, so that nothing depends on the machine."""

import json
import types

import numpy as np
import pytest
from support import assert_same, lowered, random

import workbench as wb
from workbench.api.compilation import run_of
from workbench.tune import judge, memory, search
from workbench.tune.moves import moves

X = random((64, 256))


def scale(x):
    x *= 2
    return x + 1


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    """The candidates that were checked, each of which takes a second. Nothing is remembered from other tests."""
    candidates, is_right = [], judge.Judge.is_right
    monkeypatch.setattr(judge.Judge, "is_right", lambda self, one: candidates.append(one) or is_right(self, one))
    monkeypatch.setattr(search, "time", types.SimpleNamespace(perf_counter=lambda: len(candidates)))
    memory._recent.cache_clear()
    monkeypatch.setattr(memory, "cached", lambda key, build: build())
    return candidates


@pytest.fixture
def eight_blocks_win(monkeypatch):
    def microseconds(self, candidate):
        return 1.0 + sum(abs(launch.grid[0] - 8) for launch in candidate.emitted.sources)

    monkeypatch.setattr(judge.Judge, "microseconds", microseconds)


def test_it_moves_to_what_is_faster_and_leaves_the_arguments_alone(eight_blocks_win, xp):
    x = xp.asarray(X.copy())
    c = wb.compile(scale, x, target="cuda", tune=2.5)
    trials = c.trials
    assert len(trials) == 4 and trials.right.all() and trials.change[0] == "none"
    assert c.kernels[0].grid[0] == 8 and trials.us[trials.best].item() == 1 < trials.us[0]
    again = wb.compile(scale, x, target="cuda", schedule=trials.schedule[trials.best].item())
    assert again.schedule == c.schedule and again.trials.empty
    assert_same([c.run(), x], [X * 2 + 1, X], xp=xp)


def test_a_decorated_function_writes_once_and_searches_once(eight_blocks_win, checked):
    fused, x = wb.fuse(scale, target="cuda", tune=1.5), X.copy()
    for times in (2, 4, 8):
        assert_same([fused(x), x], [X * times + 1, X * times])
    assert len(checked) == 2


@pytest.mark.parametrize("target", ["sim", "cpu"])
def test_real_times_and_estimates_are_told_apart(target):
    c = wb.compile(softmax, X[:8], target=target, tune=0.5)
    assert list(c.trials.estimated) == [target == "sim"] * 2 and (c.trials.us > 0).all() and c.trials.right.all()
    assert ("estimates" in str(run_of(c).parts[0].tuning)) == (target == "sim")
    assert_same(c.run(), softmax(X[:8]))


def test_a_wrong_candidate_never_wins(eight_blocks_win, monkeypatch):
    load = judge.Judge._load

    def spoilt(self, candidate):
        def run(inputs):
            (out,) = load(self, candidate)(inputs)
            out[-1, -1] += 1e-3 * (candidate is not self._first)
            return [out]

        return run

    monkeypatch.setattr(judge.Judge, "_load", spoilt)
    c = wb.compile(scale, X, target="cuda", tune=1.5)
    assert list(c.trials.right) == list(c.trials.best) == [True] + [False] * 2
    assert c.schedule == wb.compile(scale, X, target="cuda").schedule


@pytest.mark.parametrize(
    ("result", "expected", "own", "agrees"),
    [
        ([1 + 2e-7, np.nan, np.inf], [1, np.nan, np.inf], [1, np.nan, np.inf], True),
        ([1, np.nan], [1, 2], [1, 2], False),
        ([1, 0], [1, np.nan], [1, np.nan], False),
        ([1, -np.inf], [1, np.inf], [1, np.inf], False),
        ([1.0002, 2], [1, 2], [1, 2], False),
        ([1.0002, 2], [1, 2], [1, 2.0001], True),
        ([5, 2], [1, 2], [9, 2], False),
    ],
)
def test_what_counts_as_the_same_result(result, expected, own, agrees):
    assert judge._agrees(np, *np.array([result, expected, own], np.float32)) is agrees


def test_ctrl_c_keeps_the_best_so_far(eight_blocks_win, monkeypatch):
    record = search.Search._record

    def interrupted_after_a_win(self, *args, **kwargs):
        record(self, *args, **kwargs)
        if self._tuning.best:
            raise KeyboardInterrupt

    monkeypatch.setattr(search.Search, "_record", interrupted_after_a_win)
    c = wb.compile(scale, X, target="cuda", tune=float("inf"))
    assert c.trials.best.iloc[-1] and c.kernels[0].grid[0] == 8 and "interrupted" in str(run_of(c).parts[0].tuning)
    assert_same(c.run(), X * 2 + 1)


def test_with_no_budget_to_stop_it_the_search_ends(eight_blocks_win, monkeypatch):
    monkeypatch.setattr(judge.Judge, "is_right", lambda *_: True)
    monkeypatch.setattr(search, "MAX_FRUITLESS", 3)
    c = wb.compile(scale, X[0], target="cuda", tune=float("inf"))
    assert c.trials.us[c.trials.best].item() == 1 and c.trials.change.str.contains(";").any()


def test_every_kind_of_change_is_offered():
    def offered(function, *args):
        c = wb.compile(function, *args, target="sim")
        return "\n".join(move.what for move in moves(lowered(c)))

    half = np.ones((256, 256), np.float16)
    text = offered(softmax, X) + offered(lambda a, b: np.tanh(a @ b), half, half.copy())
    wanted = ["split", "unroll", "no vectorize", "cache e shared", "recompute e", "zigzag", "choice 2", "no_fuse"]
    assert [word for word in [*wanted, "no_inline", ": library", ": pipeline"] if word not in text] == []


def test_an_error_that_depends_on_data_is_still_numpys(eight_blocks_win):
    with pytest.raises(IndexError):
        wb.fuse(lambda x, i: x[i], target="sim", tune=1e-9)(X[0], np.array([999]))


@pytest.mark.parametrize("spoil", [b"{", b"[]", {"format": 0}, {"best": 9}, {"trials": [{"schedule": {}}]}, "refused"])
@pytest.mark.sampled(2)
def test_an_entry_that_cannot_be_used_is_searched_for_again(spoil, eight_blocks_win, checked, monkeypatch):
    entries = {}

    def cached(key, build):
        return entries[key] if key in entries else entries.setdefault(key, build())

    def searches():
        memory._recent.cache_clear(), checked.clear()
        wb.compile(scale, X, target="cuda", tune=0.5)
        return bool(checked)

    monkeypatch.setattr(memory, "cached", cached)
    assert [searches(), searches()] == [True, False]
    ((key, entry),) = entries.items()
    fields = json.loads(entry)
    if spoil == "refused":
        spoil = {"trials": [trial | {"schedule": {"gone": []}} for trial in fields["trials"]]}
    entries[key] = spoil if isinstance(spoil, bytes) else json.dumps(fields | spoil).encode()
    assert [searches(), searches()] == [True, False]


def test_another_process_finds_the_winner_unless_its_file_is_damaged(python, cache_folder):
    script = """
        import numpy as np, workbench as wb
        from workbench.api.compilation import run_of
        from workbench.tune import judge, memory
        from workbench.runtime.cache import directory

        judge.Judge.microseconds = lambda *_: 1.0

        def is_remembered():
            memory._recent.cache_clear()
            c = wb.compile(lambda x: x + 1, np.ones(64), target="sim", tune=1e-9)
            return run_of(c).parts[0].tuning.is_remembered

        print(is_remembered())
        for path in (path for path in directory().iterdir() if b'"trials"' in path.read_bytes()):
            path.write_bytes(path.read_bytes()[:-9])
        print(is_remembered())
    """
    assert [python(script, PYTHONHASHSEED=seed).split() for seed in "12"] == [["False", "False"], ["True", "False"]]


@pytest.mark.parametrize("budget", ["long", -1, float("nan")])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(wb.FuseError, match="seconds that the search may take"):
        wb.fuse(tune=budget)
