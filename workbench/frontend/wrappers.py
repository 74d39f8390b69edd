"""How the front end knows a function that `wb.fuse` has returned."""

from types import CodeType

WRAPPER_FILE = "<fused function>"


def is_wrapper(code: CodeType) -> bool:
    """Not by its file, which `%autoreload` hands on to the function inside."""
    return "__fused__" in code.co_varnames


class Proxy:
    """A call of one is a call of its attribute `__wrapper__`."""

    __slots__ = ()
