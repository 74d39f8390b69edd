"""This computer: its arrays, its compilers, the cache on disk, and Ctrl-C."""
