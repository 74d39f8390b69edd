"""How NumPy's and CuPy's functions and methods become Graph nodes. A file for each family.

A spelling is called with the user's arguments. It returns lazy arrays, and may build them by calling
NumPy on other lazy arrays. For whatever it does not handle, it raises `Unsupported`, or lets a
TypeError, ValueError or IndexError through: that is a graph break, and NumPy makes the call itself.
"""

from workbench.frontend.numpy_ops import (  # noqa: F401
    assembly,
    assignment,
    conversion,
    creation,
    elementwise,
    indexing,
    joining,
    library,
    nan_reductions,
    norms,
    pointwise,
    products,
    python_numbers,
    reductions,
    reinterpret,
    shapes,
    statistics,
    ufuncs,
    views,
    weak,
)
from workbench.frontend.registry import SPELLINGS

__all__ = ["SPELLINGS"]
