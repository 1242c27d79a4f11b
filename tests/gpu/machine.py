"""Finds out whether this machine has what the script needs, and says what is missing."""

import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
from dataclasses import dataclass

# By module, the package and its least version. The client's stubs pass an argument that an older grpcio lacks.
NEEDS = {"numpy": ("numpy", (2, 0)), "grpc": ("grpcio", (1, 63)), "torch": ("torch", (2, 4))}
# What the tests' emulator calls its GPU.
EMULATOR = "Eddy emulator"


class Unfit(Exception):
    """Nothing can be checked on this machine. The message says why."""


@dataclass(frozen=True)
class Machine:
    """
    Attributes:
        device: What Eddy computes on, in words.
        is_gpu: It is neither the CPU nor the emulator.
        memory: The bytes of the device that one server may use.
    """

    device: str
    is_gpu: bool
    memory: int
    cores: int
    software: str


def _version(package):
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _check_packages():
    for module, (package, least) in NEEDS.items():
        need = f"This needs {package} {least[0]}.{least[1]} or later, and {sys.executable} has"
        if importlib.util.find_spec(module) is None:
            raise Unfit(f"{need} none.")
        if (version := _version(package)) and tuple(map(int, re.findall(r"\d+", version)[:2])) < least:
            raise Unfit(f"{need} {version}.")


def examine(device):
    _check_packages()
    try:
        import eddy
    except ImportError as error:
        raise Unfit(f"Eddy's client cannot be imported by {sys.executable}: {error}") from None
    try:
        with eddy.connect(device=device) as client:
            memory, log = client.info().memory_limit, client._connection.transport.server._last_words()
    except eddy.Error as error:
        advice = (
            "\n\nThis needs an NVIDIA GPU, its driver, and NVRTC, cuBLASLt and cuDNN for CUDA 13: where the system "
            "finds them, as pip installs them for this Python, or in the folders of $EDDY_CUDA_PATH. "
            "Without a GPU, --device=cpu rehearses the run."
        )
        raise Unfit(f"Nothing was run, because {error}{'' if device == 'cpu' else advice}") from None
    description = "the CPU" if device == "cpu" else re.search(r"using \S+ \((.*)\), which has", log)[1]
    versions = [f"{name} {_version(name) or 'missing'}" for name in ["torch", "jax", "equinox", "numpy", "grpcio"]]
    return Machine(
        description,
        device != "cpu" and EMULATOR not in description,
        memory,
        len(os.sched_getaffinity(0)),
        ", ".join([f"Python {platform.python_version()}", *versions]),
    )
