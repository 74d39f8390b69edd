"""Passes over the Graph IR."""
