"""`fuse-workbench lab`: give a student the notebooks, and open them."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import NoReturn

from workbench.errors import FuseError

_PACKAGE = Path(__file__).parents[1]
_PLACES = _PACKAGE / "notebooks", _PACKAGE.parent / "notebooks"  # in a wheel, and in an editable install
FIRST = "tour.ipynb"


def lab(folder: Path, copy_only: bool, for_jupyter: list[str]) -> int:
    notebooks, folder = shipped_notebooks(), folder.expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        copied = sum(_copy_if_absent(notebook, folder / notebook.name) for notebook in notebooks)
    except OSError as error:
        raise FuseError(f"Cannot copy the notebooks to {folder}: {error.strerror}. Name another folder.") from None
    print(f"Copied {copied} of {len(notebooks)} notebooks to {folder}.", flush=True)
    if copied < len(notebooks):
        print("The others were there, and stay as they are. Rename one to get a new copy of it.", flush=True)
    return 0 if copy_only else _become_jupyterlab(folder, for_jupyter)


def _become_jupyterlab(folder: Path, more: list[str]) -> NoReturn:
    """JupyterLab takes this process's place, so that it gets Ctrl-C and gives the exit code."""
    if not importlib.util.find_spec("jupyterlab"):
        raise FuseError("JupyterLab is not installed. Run `pip install jupyterlab`, or open them in another editor.")
    options = ["--allow-root", f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{FIRST}"]
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *options, *more])


def shipped_notebooks() -> list[Path]:
    for place in _PLACES:
        if (place / FIRST).is_file():
            return sorted(place.glob("*.ipynb"))
    raise FuseError(f"This installation has no notebooks in {_PLACES[0]}. Install fuse-workbench again.")


def _copy_if_absent(source: Path, target: Path) -> bool:
    content = source.read_bytes()
    try:
        file = target.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:  # the next run would take half a notebook for the student's work
        target.unlink()
        raise
    return True
