"""Passes that make, and work on, the Loops IR."""
