"""Timings and benchmarks."""
