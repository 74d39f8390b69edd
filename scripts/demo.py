"""Type the softmax example into a terminal IPython, check its result, and exit."""

import sys

from IPython.terminal.interactiveshell import TerminalInteractiveShell
from traitlets.config import Config

CELLS = [
    """\
%load_ext workbench
import numpy as np
x = np.random.default_rng(0).standard_normal((4096, 4096), dtype=np.float32)""",
    """\
%%fuse sm -o y --step --time
e = np.exp(x - x.max(axis=1, keepdims=True))
y = e / e.sum(axis=1, keepdims=True)""",
    """\
e = np.exp(x - x.max(axis=1, keepdims=True))
np.testing.assert_allclose(y, e / e.sum(axis=1, keepdims=True), rtol=1e-5)
print(f"y is what NumPy gives, from {len(sm.kernels)} kernel.")""",
]


def main():
    colors = "neutral" if sys.stdout.isatty() else "nocolor"
    config = Config(HistoryManager={"enabled": False})
    shell = TerminalInteractiveShell.instance(config=config, colors=colors, simple_prompt=True)
    for number, cell in enumerate(CELLS, 1):
        print(f"\nIn [{number}]: " + cell.replace("\n", "\n   ...: "), flush=True)
        if not shell.run_cell(cell, store_history=True).success:
            sys.exit(1)


if __name__ == "__main__":
    main()
