"""Generated C, and the threads that run it. `target` puts the compiler's parts together."""
