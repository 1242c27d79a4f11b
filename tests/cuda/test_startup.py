"""How eddyd finds a GPU, or says what is missing."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import eddy


def start_and_end(*flags):
    command = ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close", "--kernel_cache=", *flags]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


def test_auto_takes_a_gpu_and_says_so(start_gpu):
    gpu = start_gpu("--device=auto")
    assert gpu.client.info().device == "cuda:0"
    assert "using cuda:0 (Eddy emulator, sm_90)" in gpu.log()


@pytest.mark.parametrize("library", ["libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"])
def test_a_library_that_does_not_load_is_named(tmp_path, library):
    (tmp_path / library).write_text("not a library")
    path = f"--cuda_path={tmp_path}:{os.environ['EDDY_EMULATOR']}"
    refused, on_cpu = start_and_end("--device=cuda", path), start_and_end("--device=auto", path)
    assert (refused.returncode, refused.stdout, on_cpu.returncode) == (1, "", 0)
    assert "using the CPU, since" in on_cpu.stderr
    for ended in (refused, on_cpu):
        assert ended.stderr.count("cannot load") == 1
        assert library in ended.stderr


def test_a_gpu_that_is_not_there_is_named():
    ended = start_and_end("--device=cuda:3", f"--cuda_path={os.environ['EDDY_EMULATOR']}")
    assert ended.returncode == 1
    assert "there is no GPU 3: the driver finds 1" in ended.stderr


def test_nvidias_own_libraries_have_every_function_that_is_looked_up(tmp_path):
    """Their stub of the driver has all its names, and fails only once it is called."""
    libraries = Path(os.environ["EDDY_CUDA_LIBRARIES"])
    (tmp_path / "libcuda.so.1").symlink_to(libraries / "stubs/libcuda.so")
    ended = start_and_end("--device=cuda", f"--cuda_path={tmp_path}:{libraries}")
    assert ended.stderr == "eddyd: there is no CUDA device: libcuda.so.1 is a stub, and not the NVIDIA driver\n"


def test_a_second_start_compiles_nothing_and_other_sizes_never_do(start_gpu, tmp_path):
    program = eddy.trace(lambda x: eddy.sum(x * x + 1), {"x": eddy.Spec("f64", [None])})
    compilations = []
    for sizes in ([3], [3, 50, 1000]):
        gpu = start_gpu(f"--kernel_cache={tmp_path}")
        loaded = gpu.client.load(program)
        assert [loaded.run({"x": np.full(n, 2.0)})[0] for n in sizes] == [5 * n for n in sizes]
        compilations.append(gpu.counters().nvrtc_compilations)
    assert compilations[0] > 0 == compilations[1]


def test_tf32_is_used_only_on_request(start_gpu):
    program = eddy.trace(lambda x, y: (x @ y)[0, 0], dict.fromkeys("xy", eddy.Spec("f32", [64, 64])))
    inputs = {"x": np.full((64, 64), 1 + 2**-16, np.float32), "y": np.ones((64, 64), np.float32)}
    assert start_gpu().client.load(program).run(inputs)[0] == 64 + 2**-10
    assert start_gpu("--allow_tf32").client.load(program).run(inputs)[0] == 64
