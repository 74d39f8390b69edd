"""What the stepper's controls do to a compilation. Each action returns the number of the place to show next."""

import weakref
from collections.abc import Sequence

from workbench.api.compilation import Compilation
from workbench.errors import FuseError
from workbench.frontend.program import Split
from workbench.measure import progress
from workbench.notebook.history import History, without_arrays


class Driver:
    """It drives the user's own compilation for as long as that lives, and a copy after. It holds no array."""

    def __init__(self, compilation: Compilation, splits: dict[Split, int], failure: str = "") -> None:
        self.splits = splits  # of the whole that it is a part of
        self._original = weakref.ref(compilation)
        self._copy: Compilation | None = None
        weakly = compilation._copy()
        weakly._let_go()
        self._held = weakly._held
        self.history = History(compilation)
        self.pinned: History | None = None
        self.failure = failure  # of the first pass that waits

    @property
    def _compilation(self) -> Compilation:
        if original := self._original():
            return original
        self._copy = self._copy or without_arrays(self.history.compilation)
        return self._copy

    def catch_up(self) -> bool:
        """Whether the compilation has changed since the last call, here or from Python."""
        if self.history.describes(self._compilation):
            return False
        self.history, self.failure = History(self._compilation), ""
        return True

    def runnable(self) -> Compilation:
        """A copy with the user's arrays, to run and to measure."""
        compilation = without_arrays(self.history.compilation)
        compilation._held = self._held
        compilation._arrays = compilation._arrays  # which holds them, or says that they are gone
        return compilation

    def run_to(self, number: int) -> int:
        """A pass that fails is shown in its place, with the steps before it."""
        compilation, places = self._compilation, self.history.places
        waiting = [i for i in range(self.history.frontier + 1, number + 1) if places[i].state == "waiting"]
        with progress.task("passes", len(waiting)) as task:
            for place in task.over(waiting):
                try:
                    compilation.step()
                except FuseError as error:
                    self.catch_up()
                    self.failure = str(error)
                    return place
        return number

    def undo(self, number: int) -> int:
        """Take back the pass at this place, and those after it."""
        places = self.history.places
        for _ in (place for place in places[max(number, 1) :] if place.record):
            self._compilation.undo()
        return max(i for i, place in enumerate(places[: max(number, 1)]) if place.record)

    def switch(self, number: int) -> int:
        self._compilation.skip ^= {self.history.places[number].name}
        self.catch_up()
        return self.run_to(number)

    def decide(self, number: int, name: str, decision: Sequence[str]) -> int:
        """The user's own entries stay, and the heuristics schedule all else anew."""
        self._compilation.schedule = self.history.settings.schedule.deciding(name, tuple(decision))
        return number

    def revoke(self, number: int, name: str, decision: Sequence[str]) -> int:
        self._compilation.schedule = self.history.settings.schedule.without(name, tuple(decision))
        return number

    def pin(self, number: int) -> int:
        """Keep the finished pipeline to compare with, or let go of it."""
        self.pinned = None if self.pinned else History(self.history.finished)
        return number


ACTIONS = {
    action.__name__: action
    for action in (Driver.run_to, Driver.undo, Driver.switch, Driver.decide, Driver.revoke, Driver.pin)
}
