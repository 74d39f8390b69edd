"""What a name is bound to when `%%fuse -o` has given up its array."""

from typing import Any, NoReturn

from workbench.errors import FuseError


class _NotAnAttribute(FuseError, AttributeError):
    """Lets `hasattr` and variable inspectors pass over a temporary."""


class Temporary:
    """Its repr, and the error that any other use of it raises, say why."""

    __slots__ = ("_why",)

    def __init__(self, name: str) -> None:
        self._why = f"{name} was a temporary and has been fused away; keep it with `%%fuse -o {name}`, or drop `-o`"

    def __repr__(self) -> str:
        return f"<{self._why}>"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise FuseError(f"{self._why}.")

    def __getattr__(self, name: str) -> NoReturn:
        raise _NotAnAttribute(f"{self._why}.")


_OPERATORS = "add sub mul truediv floordiv mod divmod pow matmul lshift rshift and or xor".split()
_USES = "lt le gt ge eq ne neg pos abs invert bool int float complex index round len iter contains getitem setitem"
_USES += " str format bytes hash reduce_ex reduce copy deepcopy array array_ufunc array_function"
for _use in [*_OPERATORS, *(f"r{op}" for op in _OPERATORS), *_USES.split()]:
    setattr(Temporary, f"__{_use}__", Temporary._refuse)
