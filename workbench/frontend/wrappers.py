"""How the front end knows a function that `wb.fuse` has returned."""

from types import CodeType


def is_wrapper(code: CodeType) -> bool:
    return "__fused__" in code.co_varnames


class Proxy:
    """A call of one is a call of its attribute `__wrapper__`."""

    __slots__ = ()
