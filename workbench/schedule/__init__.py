"""Schedules: checked steps that map a kernel's axes onto a target. Each target has heuristics that choose them."""
