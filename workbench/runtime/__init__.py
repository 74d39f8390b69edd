"""Compile kernels and run host plans: on a GPU, or on the simulator."""
