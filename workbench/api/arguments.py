"""Match what `run` and `benchmark` are given with the inputs of a traced program."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.errors import FuseError
from workbench.frontend.program import Program
from workbench.frontend.regions.replay import input_finder
from workbench.frontend.regions.whole import WholeCall
from workbench.ir.basics import Array, type_text
from workbench.runtime.arrays import copies, is_array, kernels_can_take, signature_of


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


def bind(program: Program, held: Sequence[Array], args: Sequence[Any], shape: CallShape | None) -> list[Array]:
    """An array for each input. Those not given are the `held` ones, or copies if any of them would be written."""
    inputs = program.graph.inputs
    names = {i: node.name for i, node in enumerate(inputs) if not node["input"].by_value}
    given = shape.match(args) if shape else None
    if given is None:
        if len(args) > len(names) or not all(map(is_array, args)):
            raise FuseError(
                f"This compilation takes the arrays ({', '.join(names.values())}). "
                "Any other argument was fixed when it was traced; compile again to change one."
            )
        given = dict(zip(names, args, strict=False))
    for i, array in given.items():
        if (array.dtype, array.shape) != (inputs[i].dtype, inputs[i].shape) or (
            i in names and not kernels_can_take(array)
        ):
            traced, found = type_text(inputs[i].dtype, inputs[i].shape), f"{array.dtype}{list(array.shape)}"
            raise FuseError(f"{names[i]} was traced as {traced}, and this is {found}. Compile again.")
        if i in program.written and not getattr(array.flags, "writeable", True):
            raise FuseError(f"{names[i]} is written to, and this array is read-only. Pass a copy.")
    held = [given.get(i) if array is None else array for i, array in enumerate(held)]
    require_alive(program, held)
    if not program.written <= given.keys():
        held = copies(held, program.graph.signature)
    arrays = [given.get(i, array) for i, array in enumerate(held)]
    for i in (i for i, contents in program.tables.items() if arrays[i].tobytes() != contents):
        raise FuseError(f"The values of {names[i]} were fixed when it was traced, and have changed. Compile again.")
    if given:
        _check_overlaps(program, arrays)
    return arrays


def require_alive(program: Program, held: Sequence[Array]) -> None:
    if gone := [node.name for node, array in zip(program.graph.inputs, held, strict=True) if array is None]:
        raise FuseError(
            f"This needs the values of {', '.join(gone)}, which are gone. Pass the arrays, or run the cell again with "
            "a name, as in `%%fuse c`: a compilation that has a name of yours keeps its inputs."
        )


def _check_overlaps(program: Program, arrays: Sequence[Array]) -> None:
    """Inputs that overlapped are laid out so again, where others' values would overwrite each other."""
    traced, actual = program.graph.signature, signature_of(arrays)
    for i, fact in enumerate(traced):
        first = fact.memory
        places = [(facts[i].layout, facts[first].layout) for facts in (traced, actual)]
        if first != i and (actual[i].memory != actual[first].memory or places[0] != places[1]):
            name = program.graph.inputs[i].name
            raise FuseError(f"{name} overlaps other inputs than it did when traced, or elsewhere. Compile again.")
