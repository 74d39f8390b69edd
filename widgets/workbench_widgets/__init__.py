"""Notebook views. They take plain data and callbacks, and know nothing of the compiler."""
