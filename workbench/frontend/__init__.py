"""Find the regions of a cell or function that can be compiled, and record each as a Graph.

`evaluator` follows the user's statements without running them, `numpy_ops` turns NumPy's calls into nodes, and
`regions` decides what is compiled and leaves the rest to Python.
"""

from workbench.frontend import operators  # noqa: F401
