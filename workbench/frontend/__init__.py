"""Run Python with lazy arrays, and record what it does to them as a Graph."""

from workbench.frontend import operators  # noqa: F401
