"""How NumPy's and CuPy's functions and methods become Graph nodes. A file for each family.

A spelling is called with the user's arguments. It returns lazy arrays, and may build them by calling
NumPy on other lazy arrays. For whatever it does not handle, it raises `Unsupported`, or lets a
TypeError, ValueError or IndexError through: that is a graph break, and NumPy makes the call itself.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):  # each registers its spellings
    importlib.import_module(f"{__name__}.{_family.name}")
