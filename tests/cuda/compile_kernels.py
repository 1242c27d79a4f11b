"""Compiles the kernels that the emulator has seen with the real NVRTC, for real GPUs. That needs no GPU.

    python tests/cuda/compile_kernels.py SOURCES LIBRARIES CACHE

SOURCES is what $EDDY_EMULATOR_SOURCES named, and LIBRARIES has libnvrtc. CACHE remembers what has compiled before.
"""

import concurrent.futures
import ctypes
import functools
import hashlib
import json
import os
import sys
from pathlib import Path

ARCHITECTURES = ["sm_80", "sm_90"]


def _strings(texts):
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


class CompileError(Exception):
    """Its message is NVRTC's log."""


def compile_kernel(nvrtc, kernel, architecture):
    """Compiles it to a cubin, and returns the PTX that came on the way."""
    options = [option for option in kernel["options"] if not option.startswith("--gpu-architecture")]
    options.append(f"--gpu-architecture={architecture}")
    program, headers = ctypes.c_void_p(), kernel["headers"]

    def get(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.value

    source, texts, names = kernel["source"].encode(), _strings(headers.values()), _strings(headers)
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", len(headers), texts, names) == 0
    try:
        failed = nvrtc.nvrtcCompileProgram(program, len(options), _strings(options))
        if failed or not get("CUBIN").startswith(b"\x7fELF"):
            raise CompileError(get("ProgramLog").decode())
        return get("PTX").decode()
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


@functools.cache
def load_nvrtc(libraries):
    return ctypes.CDLL(str(Path(libraries) / "libnvrtc.so.13"))


def _check(path, architecture, libraries, cache):
    text = path.read_text()
    done = Path(cache) / hashlib.sha256(f"{libraries} {architecture} {text}".encode()).hexdigest()
    if done.exists():
        return None
    kernel = json.loads(text)
    try:
        compile_kernel(load_nvrtc(libraries), kernel, architecture)
    except CompileError as error:
        return f"For {architecture}:\n{kernel['source']}\n{error}"
    done.touch()
    return None


def main(sources, libraries, cache):
    paths = sorted(Path(sources).glob("*.json"))
    Path(cache).mkdir(parents=True, exist_ok=True)
    with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(_check, path, each, libraries, cache) for path in paths for each in ARCHITECTURES]
        failures = [failure for job in jobs if (failure := job.result())]
    for failure in failures[:3]:
        print(failure)
    print(f"{len(paths)} kernels for {' and '.join(ARCHITECTURES)}: {len(failures)} compilations failed")
    return 1 if failures or not paths else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
