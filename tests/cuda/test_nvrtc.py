"""What the real NVRTC makes of the kernels."""

import json
import os
import re

import numpy as np
import pytest

import eddy

from .compile_kernels import CompileError, compile_kernel, load_nvrtc

SIXTEEN_BYTES = r"\.global(\.nc)?\.(v4\.[bfu]32|v2\.[bfu]64)"


@pytest.fixture(scope="module")
def nvrtc():
    return load_nvrtc(os.environ["EDDY_CUDA_LIBRARIES"])


def test_a_kernel_with_a_mistake_is_refused(nvrtc):
    kernel = {"source": '#include "a.cuh"\n__global__ void f(int* x) { *x = kOne; }', "options": []}
    compile_kernel(nvrtc, kernel | {"headers": {"a.cuh": "constexpr int kOne = 1;"}}, "sm_80")
    with pytest.raises(CompileError, match="kOne"):
        compile_kernel(nvrtc, kernel | {"headers": {"a.cuh": ""}}, "sm_80")


@pytest.mark.parametrize("dtype", [eddy.bfloat16, eddy.float32, eddy.float64])
def test_kernels_move_sixteen_bytes_at_a_time_and_keep_all_in_registers(start_gpu, nvrtc, tmp_path, dtype):
    def function(x, i):
        y = eddy.tanh(x[i]) * 2
        return y, eddy.sum(y, axis=1), eddy.sum(x, axis=0), x.at[i].add(y) * 2 + 1

    program = eddy.trace(function, {"x": eddy.Spec(dtype, [40, 64]), "i": eddy.Spec("i64", [9])})
    gpu = start_gpu(EDDY_EMULATOR_SOURCES=str(tmp_path))
    gpu.client.load(program).run({"x": np.ones((40, 64), dtype.dtype), "i": np.arange(9)})
    kernels = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    by_kind = {re.search(r"using Kernel = (\w+)", kernel["source"])[1]: kernel for kernel in kernels}
    for kind in ["Map", "ReduceRows", "ReduceColumns", "Gather", "Scatter"]:
        ptx = compile_kernel(nvrtc, by_kind[kind], "sm_90")
        assert re.search("ld" + SIXTEEN_BYTES, ptx), kind
        assert kind == "ReduceColumns" or re.search("st" + SIXTEEN_BYTES, ptx), kind
        assert ".local" not in ptx, kind
