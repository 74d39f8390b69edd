"""What users hold: the decorator, Compilation, Step and Kernel."""
