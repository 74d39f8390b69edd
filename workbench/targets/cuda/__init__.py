"""NVIDIA's GPUs: their limits, heuristics, lowering and printer. `target` puts them together."""
