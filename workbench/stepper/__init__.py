"""The stepper's model: what its widget and its report show, and what its controls do. It needs no IPython."""
