"""What the name of a temporary is bound to once its array has been fused away."""

from typing import Any, NoReturn

from workbench.errors import FuseError


class _NotAnAttribute(FuseError, AttributeError):
    """Lets `hasattr` and variable inspectors pass over a temporary."""


class Temporary:
    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{self._name} was a temporary and has been fused away; keep it with `%%fuse -o {self._name}`>"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise FuseError(repr(self)[1:-1] + ".")

    def __getattr__(self, name: str) -> NoReturn:
        raise _NotAnAttribute("a temporary has no value" if name == "_name" else repr(self)[1:-1] + ".")


_OPERATORS = "add sub mul truediv floordiv mod divmod pow matmul lshift rshift and or xor".split()
_USES = "lt le gt ge eq ne neg pos abs invert bool int float complex index round len iter contains getitem setitem"
for _use in [*_OPERATORS, *(f"r{op}" for op in _OPERATORS), *_USES.split(), "array", "array_ufunc", "array_function"]:
    setattr(Temporary, f"__{_use}__", Temporary._refuse)
