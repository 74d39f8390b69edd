"""The values inside a program."""

import gc
import weakref

import numpy as np
import pytest
from support import assert_same, random

import workbench as wb

X = random((5, 40))


def centre(x):
    e = np.exp(x)
    total = e.sum(axis=0)
    x += 1
    y = (e @ total) * x[:, 0]
    return y  # noqa: RET504


@pytest.mark.parametrize("step", ["trace", "dce", "to_stages", "schedule", "emit"])
def test_values_are_numpys_at_every_level(step, xp):
    x, other = xp.asarray(X.copy()), xp.asarray(X * 2)
    view = wb.compile(centre, x, target="cuda")[step].after
    assert_same(view.values()["total"], np.exp(X).sum(axis=0))
    assert_same(view.values(other)["y"], centre(X * 2))
    assert_same(view.values(other)["x"], X * 2)
    assert (x == xp.asarray(X)).all() and (other == xp.asarray(X * 2)).all()


def test_every_name_has_a_value_and_none_is_kept():
    values = wb.compile(centre, X, until="trace")["trace"].after.values()
    assert {"x", "e", "total", "y"} <= values.keys() and len(dict(values)) == len(values)
    held = weakref.ref(values["e"])
    gc.collect()
    assert held() is None


def test_a_missing_name_says_why():
    values = wb.compile(lambda x: centre(x) + 1, X, until="inline")["inline"].after.values()
    with pytest.raises(wb.FuseError, match="Did you mean 'total'"):
        values["totl"]
    with pytest.raises(wb.FuseError, match="y is not stored at this step"):
        values["y"]
    assert values.get("y") is None
