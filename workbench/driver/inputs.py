"""Match what `run` and `benchmark` are given with the inputs of a traced program."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from workbench.driver.program import Program
from workbench.errors import FuseError
from workbench.ir.basics import Array, type_text
from workbench.runtime.arrays import copies, is_array, kernels_can_take, module_of, signature_of


class Arguments(Protocol):
    """Those that a function was traced with."""

    keys: Any  # its random keys, for an export

    def match(self, args: Sequence[Any]) -> dict[int, Array] | None: ...


@dataclass(frozen=True)
class Inputs:
    """The arrays that a program was traced with. Once it has let go, it has them only while something else does."""

    held: tuple[Callable[[], Array], ...] = ()
    modules: frozenset[Any] = frozenset()
    arguments: Arguments | None = None

    @staticmethod
    def of(arrays: Sequence[Array], arguments: Arguments | None = None) -> "Inputs":
        modules = frozenset(module_of(array) for array in arrays if is_array(array))
        return Inputs(tuple(partial(_itself, array) for array in arrays), modules, arguments)

    @property
    def alive(self) -> list[Array]:
        """With None for an array that is gone."""
        return [held() for held in self.held]

    def let_go(self) -> "Inputs":
        held = (weakref.ref(each) if is_array(each) and each.ndim else partial(_itself, each) for each in self.alive)
        return Inputs(tuple(held), self.modules)


def _itself(value: Any) -> Any:
    return value


def bind(program: Program, held: Sequence[Array], args: Sequence[Any], shape: Arguments | None) -> list[Array]:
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
