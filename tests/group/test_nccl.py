"""Groups of GPUs, on the emulator and its stand-in for NCCL; and Eddy's declarations against the real NCCL."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tests.harness.checkout import ROOT
from tests.jobs.models import VECTOR

import eddy

from .models import weights_of


@pytest.fixture(scope="module")
def gpu_flags(launcher):
    return ["--device=cuda", f"--cuda_path={launcher.reachable(os.environ['EDDY_EMULATOR'])}", "--kernel_cache="]


@pytest.fixture(scope="module")
def shared_kernels(launcher):
    return {"EDDY_EMULATOR_CACHE": str(launcher.folder())}


@pytest.mark.parametrize(
    ("variables", "route"),
    [({}, "go between the GPUs by NCCL"), ({"EDDY_EMULATOR_NO_NCCL": "1"}, "go through the hosts' memory: member 0")],
)
def test_jobs_side_by_side_reach_the_right_weights(start, gpu_flags, shared_kernels, variables, route):
    group = start(2, *gpu_flags, environment=shared_kernels | variables)
    assert route in group.log()
    data = group.leader.create_dataset("data", {"x": np.array([1.0, 1, 4])})
    settings = {"dataset": data, "batch_size": 2, "epochs": 10, "shuffle": False, "paused": True}
    settings |= {"optimizer": eddy.optim.SGD(1.0), "state": {"size": 1}}
    jobs = []
    for size in (3, 5):
        program = eddy.trace(
            lambda w, b, size, x: (eddy.mean(x) * (eddy.sum(w) + b), x.shape[0]),
            {"x": VECTOR},
            parameters={"w": np.zeros(size), "b": np.float64(0), "size": np.int64(0)},
        )
        jobs.append(group.leader.create_job(f"of {size}", program, **settings))
    for job in jobs:
        job.resume()
    for size in (3, 5):
        weights = {name: value.tolist() for name, value in weights_of(group, f"of {size}").items()}
        assert weights == {"w": [-20] * size, "b": -20, "size": 1}
    group.stop()
    assert "emulator:" not in group.log()


def test_a_member_without_a_gpu_is_refused_by_name(launcher, launch, gpu_flags, shared_kernels):
    group = launch(launcher.member(*gpu_flags), launcher.member(), environment=shared_kernels)
    assert group.wait() != 0
    assert re.search(r"same kind of device: member 0 .* has 'cuda', but member 1 .* has 'cpu'", group.log())


def test_the_declarations_are_those_of_the_real_library(tmp_path):
    libraries = Path(os.environ["EDDY_CUDA_LIBRARIES"])
    names = re.findall(r"\(\*(nccl\w+)\)", (ROOT / "kernels/cuda/nccl_api.h").read_text())
    real = ctypes.CDLL(str(libraries / "libnccl.so.2"))
    assert len(names) == 6 and all(hasattr(real, name) for name in names)

    constants = ["Success", "InProgress", "Sum", "Int8", "Uint8", "Int32", "Int64", "Float32", "Float64"]
    types = {"Result": "ncclResult_t", "Reduction": "ncclRedOp_t", "Type": "ncclDataType_t", "UniqueId": "ncclUniqueId"}
    lines = ["#include <nccl.h>", "#include <type_traits>", '#include "kernels/cuda/nccl_api.h"']
    lines += ["using namespace eddy::kernels::cuda::nccl;", "template <class T> struct Real { using Is = T; };"]
    for ours, theirs in types.items():
        lines += [f"template <> struct Real<{ours}> {{ using Is = {theirs}; }};"]
        lines += [f"static_assert(sizeof({ours}) == sizeof({theirs}));"]
    lines += ["template <class T> struct Real<T*> { using Is = typename Real<T>::Is*; };"]
    lines += [
        "template <class R, class... A> struct Real<R(A...)> { using Is = Real<R>::Is(typename Real<A>::Is...); };"
    ]
    lines += [f"static_assert(int(k{name}) == int(nccl{name}));" for name in constants]
    lines += [f"static_assert(std::is_same_v<Real<decltype(Api::{name})>::Is, decltype(&{name})>);" for name in names]
    (tmp_path / "check.cc").write_text("\n".join(lines))
    includes = [ROOT, libraries.parent / "include", libraries.parent / "targets/x86_64-linux/include"]
    command = [f"{os.environ['EDDY_TOOLCHAIN']}/bin/clang++", "-std=c++20", "-fsyntax-only", tmp_path / "check.cc"]
    result = subprocess.run([*command, *(f"-I{folder}" for folder in includes)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
