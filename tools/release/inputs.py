"""What a release is made from."""

import os
import runpy
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[2]
VERSION: str = runpy.run_path(str(ROOT / "client/python/eddy/_version.py"))["__version__"]


@dataclass(frozen=True)
class Inputs:
    eddyd: Path
    toolchain: Path
    cudnn_frontend: Path
    # An environment that is installed only for what needs it.
    cuda: Path

    @classmethod
    def from_dev(cls) -> Self:
        names = ["EDDY_TOOLCHAIN", "EDDY_CUDNN_FRONTEND", "EDDY_CUDA_PREFIX"]
        eddyd = shutil.which("eddyd")
        if eddyd is None or not all(map(os.environ.get, names)):
            sys.exit("Run this through ./dev, which builds eddyd.")
        return cls(Path(eddyd), *(Path(os.environ[name]) for name in names))
