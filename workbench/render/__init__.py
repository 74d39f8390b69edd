"""Drawings and diffs of the IRs."""
