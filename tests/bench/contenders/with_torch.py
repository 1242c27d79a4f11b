"""PyTorch: eager, and with `torch.compile` on the whole loss, or where there is a loop on its body."""

import os
import shutil
import tempfile

import numpy as np
import torch
import torch.nn.functional as F
from ml_dtypes import bfloat16

from . import Missing
from .eager import Eager


class Torch(Eager):
    mean, sum, sqrt, tanh, sigmoid, relu = torch.mean, torch.sum, torch.sqrt, torch.tanh, torch.sigmoid, torch.relu
    where, minimum, reshape, permute = torch.where, torch.minimum, torch.reshape, torch.permute

    def __init__(self, device):
        super().__init__(device)
        if device != "cpu":
            if not torch.cuda.is_available():
                raise Missing("this PyTorch finds no GPU")
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
            torch.backends.cudnn.benchmark = True

    def widen(self, x):
        return x.float()

    def narrow(self, x):
        return x.bfloat16()

    def causal_attention(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def softmax(self, x):
        return F.softmax(x, -1)

    def log_softmax(self, x):
        return F.log_softmax(x, -1)

    def conv(self, x, w):
        return F.conv2d(x, w, padding=1)

    def pool(self, x):
        return F.max_pool2d(x, 2)

    def tensor(self, x, is_weight):
        # PyTorch does not know NumPy's bf16.
        values, dtype = (x.astype(np.float32), torch.bfloat16) if x.dtype == bfloat16 else (x, None)
        return torch.tensor(values, dtype=dtype, device=self.device, requires_grad=is_weight)

    def to_numpy(self, x):
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)

    def wait(self):
        if self.device != "cpu":
            torch.cuda.synchronize()

    def gradients(self, loss, weights):
        return torch.autograd.grad(loss, weights)


class CompiledTorch(Torch):
    def __init__(self, device):
        super().__init__(device)
        variable, compilers = ("CXX", ["g++"]) if device == "cpu" else ("CC", ["gcc", "clang"])
        if variable not in os.environ and not any(map(shutil.which, compilers)):
            raise Missing(f"torch.compile needs {' or '.join(compilers)}")
        # A first call must not find the kernels of an earlier run.
        self._cache = tempfile.TemporaryDirectory()
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = self._cache.name

    def compile(self, function):
        return torch.compile(function, fullgraph=True, dynamic=False)


class GraphedTorch(CompiledTorch):
    """Replays a whole compiled call, with its loop and its gradient, as one CUDA graph. For static workloads only."""

    _graph = None

    def settle(self):
        # What is set up on first use must not be captured, nor belong to the default stream.
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self.launch()
        self._graph = graph

    def launch(self):
        if self._graph is None:
            super().launch()
        else:
            self._graph.replay()
