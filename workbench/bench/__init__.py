"""Time and profile a lowered program, and keep and draw the timings."""
