"""Schedules: checked steps that map a kernel's axes onto a GPU, and the heuristics that choose them."""
