"""Run the tests that take CuPy's arrays with the real CuPy and no GPU. tests/host_cupy.py says how.

CuPy goes into a folder of its own, since the other tests are of a computer that lacks it.
"""

import sys
import tempfile
import tomllib

from setup_env import ROOT, find_uv
from try_newest import run

PACKAGE = "cupy-cuda13x"

if __name__ == "__main__":
    locked = tomllib.loads((ROOT / "uv.lock").read_text("utf-8"))["package"]
    version = next(each["version"] for each in locked if each["name"] == PACKAGE)
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", f"--python={sys.executable}", f"--target={folder}"]
        run(find_uv(), *install, f"{PACKAGE}=={version}")
        pytest = [sys.executable, "-m", "pytest", "-p", "host_cupy", "--all-cases", *sys.argv[1:]]
        run(*pytest, "-k", "cupy", "tests/end_to_end", PYTHONPATH=folder)
