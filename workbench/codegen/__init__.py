"""Print the Loops IR as CUDA C++."""
