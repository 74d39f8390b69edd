"""Create or update .venv, with the extras that this computer needs. It uses only the standard library."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
_DRIVER = runpy.run_path(str(ROOT / "workbench" / "runtime" / "cuda_driver.py"))  # importing it would need NumPy
probe_driver, cuda_extra = _DRIVER["probe_driver"], _DRIVER["cuda_extra"]


def succeeds(*command, quiet=False):
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=quiet).returncode == 0
    except OSError:
        return False


def find_uv():
    own = ROOT / ".uv" / "bin" / "uv"
    if found := shutil.which("uv") or shutil.which(own):
        return found
    print("Fetching uv into .uv", flush=True)
    os.environ["PIP_ROOT_USER_ACTION"] = "ignore"  # nothing goes into the system's folders
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--upgrade", "uv"]
    # With --target, pip works on an externally managed Python too. A Python with no pip may still have venv.
    if not succeeds(sys.executable, *install, "--no-user", "--target", ROOT / ".uv"):
        made = succeeds(sys.executable, "-m", "venv", "--clear", ROOT / ".uv")
        if not (made and succeeds(own.with_name("python"), *install)):
            sys.exit("Could not fetch uv. Install uv or pip (on Debian: apt install python3-pip), and try again.")
    return own


def is_installed(package):
    return any(VENV.glob(f"lib/*/site-packages/{package}-*.dist-info"))


def choose_extras():
    extras = set(os.environ.get("FUSE_EXTRAS", "").replace(",", " ").split())
    if not extras & {"cuda12", "cuda13"}:
        version, capabilities = probe_driver()
        if extra := cuda_extra(version, capabilities):
            extras.add(extra)
        elif capabilities:
            print("The NVIDIA driver is older than CUDA 12, so kernels will run on the simulator.", flush=True)
        else:  # as on a cluster's login node, which shares .venv with the nodes that have GPUs
            extras |= {each for each in ("cuda12", "cuda13") if is_installed(f"cupy_{each}x")}
    # Run them: on macOS these commands exist even where no compiler does.
    has_compiler = any(succeeds(name, "--version", quiet=True) for name in ("g++", "clang++", "c++"))
    if not has_compiler or os.environ.get("FUSE_CXX") == "zig":
        extras.add("zig")
    return extras


def main():
    if sys.platform == "win32":
        sys.exit("Fuse Workbench does not run on Windows itself. Use WSL 2.")
    extras = choose_extras()
    command = [find_uv(), "sync", "--frozen", *(f"--extra={extra}" for extra in sorted(extras))]
    if not VENV.exists():
        command.append(f"--python={sys.executable if sys.version_info >= (3, 11) else '>=3.11'}")
    # Packages that the user added stay, unless two major versions of CUDA would end up side by side.
    if not is_installed("nvidia_cuda_nvrtc" if "cuda12" in extras else "nvidia_cuda_nvrtc_cu12"):
        command.append("--inexact")
    os.environ["UV_PROJECT_ENVIRONMENT"] = str(VENV)
    os.environ.pop("VIRTUAL_ENV", None)
    if not succeeds(*command):
        sys.exit("uv could not install the project; its message is above.")


if __name__ == "__main__":
    main()
