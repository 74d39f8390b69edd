"""Judge a lowered program against NumPy: exact, rounding or wrong."""
