#!/usr/bin/env python3
"""The script at the top of the archive. It starts `tests.gpu` with the archive's server and packages."""

import os
import platform
import subprocess
import sys
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent


def has_ml_dtypes():
    """The machine's own is preferred, since its JAX and its NumPy may need that one."""
    probe = "import ml_dtypes; assert [int(part) for part in ml_dtypes.__version__.split('.')[:2]] >= [0, 5]"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def prepend(variable, folders):
    os.environ[variable] = os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def main():
    if not (BUNDLE / "bin/eddyd").exists():
        sys.exit("This belongs at the top of the archive. In a checkout, run: ./dev exec python -m tests.gpu")
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        sys.exit(f"This needs Python 3.11 or later, and {sys.executable} is {platform.python_version()}.")
    prepend("PATH", [BUNDLE / "bin"])
    prepend("PYTHONPATH", [BUNDLE, BUNDLE / "python", *([] if has_ml_dtypes() else [BUNDLE / "fallback"])])
    os.execv(sys.executable, [sys.executable, "-P", "-m", "tests.gpu", *sys.argv[1:]])


if __name__ == "__main__":
    main()
