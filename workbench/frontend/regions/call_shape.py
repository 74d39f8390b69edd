"""Find a traced call's inputs again, among other arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.frontend.regions.replay import input_finder
from workbench.frontend.regions.whole import WholeCall
from workbench.ir.basics import Array
from workbench.runtime.arrays import is_array


class CallShape:
    """The arguments that a function was traced with, but for the arrays and the random keys in them."""

    def __init__(self, call: WholeCall, function: Callable[..., Any], args: Sequence[Any]) -> None:
        positions = {id(array): i for i, array in enumerate(call.region.inputs)}
        self.keys = call.keys
        self._function, self._args, self._find = function, args, input_finder(call.region)
        self._direct = {
            place: positions[id(arg)] for place, arg in enumerate(args) if is_array(arg) and id(arg) in positions
        }
        self._from_arguments = call.from_arguments

    def match(self, args: Sequence[Any]) -> dict[int, Array] | None:
        """The inputs that the arguments lead to, by position, if all else is as it was."""
        if len(args) != len(self._args) or len(set(self._direct.values())) == len(args):
            return None
        if type(found := self._find([self._function, *args])) is not tuple:
            # An array that is itself an argument may have another layout, so the guards are shown the old one.
            shown = ((self._args if i in self._direct else args)[i] for i in range(len(args)))
            found = self._find([self._function, *shown])
        direct = {position: args[place] for place, position in self._direct.items()}
        is_alike = all(
            is_array(args[place]) and direct[position] is args[place] for place, position in self._direct.items()
        )
        return {i: found[i] for i in self._from_arguments} | direct if type(found) is tuple and is_alike else None
