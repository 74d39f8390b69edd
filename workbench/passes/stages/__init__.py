"""Passes that make, and work on, the Stages IR."""
