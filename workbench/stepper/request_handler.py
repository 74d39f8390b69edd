"""Answers one stepper's requests: a page to make or an action to take, for one part of a compilation."""

import threading
from collections.abc import Sequence
from typing import Any

from workbench.driver.run import Run
from workbench.errors import FuseError, counted
from workbench.ir.graph import Graph
from workbench.runtime import progress
from workbench.stepper.controls import ACTIONS, Controls
from workbench.stepper.history import History
from workbench.stepper.pages import PAGES

_acting = threading.RLock()  # two steppers may show one compilation


class RequestHandler:
    def __init__(self, run: Run, failure: str = "") -> None:
        self.parts = [Controls(part, run.breaks, failure) for part in run.parts]

    @property
    def histories(self) -> list[History]:
        return [controls.history for controls in self.parts]

    def part_titles(self) -> list[str]:
        titles = []
        for number, history in enumerate(self.histories):
            graph = history.records[0].after
            assert isinstance(graph, Graph)
            lines = sorted({node.origin.line for node in graph.nodes if node.origin.line}) or [0]
            where = f"line {lines[0]}" if lines[0] == lines[-1] else f"lines {lines[0]} to {lines[-1]}"
            titles.append(f"parts[{number}]: {where}, {counted(sum(n.op != 'constant' for n in graph.nodes), 'node')}")
        return titles

    def catch_up(self) -> bool:
        """Whether any part has changed. One that an action is changing right now is left for later."""
        if not _acting.acquire(blocking=False):
            return False
        try:
            return True in [controls.catch_up() for controls in self.parts]
        finally:
            _acting.release()

    def answer(self, request: Sequence[Any], show_progress: progress.Show | None = None) -> dict[str, Any]:
        """A request is a name, a part's number and arguments. A failure becomes a page too."""
        name, part, *arguments = request
        try:
            controls = self.parts[part]
            with progress.shown_by(show_progress), controls.backend.selected():
                if name in PAGES:
                    return PAGES[name](controls, *arguments)
                with _acting:
                    try:
                        controls.catch_up()
                        return {"place": ACTIONS[name](controls, *arguments)}
                    finally:
                        controls.catch_up()
        except Exception as error:
            return {"error": str(error) if isinstance(error, FuseError) else f"{type(error).__name__}: {error}"}

    def first_place(self) -> int:
        """A stepper opens on the trace or, if the compilation has stopped short, where it did."""
        controls = self.parts[0]
        history = controls.history
        waiting = [number for number, place in enumerate(history.places) if place.state == "waiting"]
        return 0 if history.is_finished else waiting[0] if controls.failure else history.frontier
