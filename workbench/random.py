"""Random numbers that are a pure function of a key, called as in `jax.random`.

The bits are the same in plain code and in fused code, where they are computed inside the kernel that uses them.
"""

from workbench.frontend.draws import bits, normal, uniform
from workbench.frontend.key import Key, fold_in, key, split

__all__ = ["Key", "bits", "fold_in", "key", "normal", "split", "uniform"]
