"""`%%fuse?` and `help()` are complete."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest

import workbench as wb
from workbench.inspection.edit import Edit
from workbench.inspection.step import View
from workbench.passes.framework import Pass, Remark
from workbench.passes.registry import Pipeline
from workbench.schedule.language import Schedule
from workbench.simulator.counters import Counters, Instruction

ROOT = Path(__file__).parents[2]
HANDED_OUT = [Counters, Edit, Instruction, Pass, Pipeline, Remark, Schedule, View]  # by public functions and methods


def public(name, thing):
    """The thing, and every public name within it."""
    yield name, thing
    if inspect.ismodule(thing):
        for each in thing.__all__:
            yield from public(f"{name}.{each}", getattr(thing, each))
    elif inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.startswith("workbench")]
        for each, member in ((each, member) for base in ours for each, member in vars(base).items()):
            if not each.startswith("_") and (callable(member) or isinstance(member, property | cached_property)):
                yield f"{name}.{each}", member


def is_documented(thing):
    text = (thing.__doc__ or "").strip()
    return bool(text) and not (inspect.isclass(thing) and text.startswith(f"{thing.__name__}("))  # a dataclass's own


def test_every_public_name_method_and_property_has_a_docstring():
    found = dict(public("wb", wb)) | dict(pair for each in HANDED_OUT for pair in public(each.__name__, each))
    assert {"wb.fuse", "wb.random.normal", "wb.ir.rewrite", "wb.Kernel.sass", "View.run"} <= found.keys()
    assert [name for name, thing in found.items() if not is_documented(thing)] == []


def test_the_help_of_wb_fuse_names_every_option():
    from workbench.driver.options import Options

    assert [name for name in vars(Options()) if not re.search(rf"(?m)^ +{name}: ", wb.fuse.__doc__)] == []


def test_the_magics_help_page_and_notebook_name_every_flag_and_target():
    pytest.importorskip("IPython")
    from workbench.driver.backends import TARGETS
    from workbench.notebook.flags import _Parser
    from workbench.notebook.magics import FuseMagics

    flags = [action.option_strings[0] for action in _Parser()._actions]
    places = {
        "%%fuse?": (FuseMagics.fuse.__doc__, r"(?m)^ +{}\b"),
        "docs/magic.md": ((ROOT / "docs" / "magic.md").read_text("utf-8"), r"(?m)^\| `{}\b"),
        "the notebook": ((ROOT / "notebooks" / "reference-magic.ipynb").read_text("utf-8"), r"`{}\b"),
    }
    missing = [
        (at, flag) for at, (text, row) in places.items() for flag in flags if not re.search(row.format(flag), text)
    ]
    assert "--strict" in flags and missing == []
    assert f"--target {'|'.join(TARGETS)}]" in FuseMagics.fuse.__doc__
