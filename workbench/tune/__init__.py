"""Search for a faster schedule."""
