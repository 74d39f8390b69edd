"""The three IRs (Graph, Stages, Loops), the ops that they share, and their interpreters."""
