"""The machines that kernels are made for. `c` has what CUDA C++ and plain C++ have in common."""
