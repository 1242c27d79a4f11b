"""Compares an imported program with eager PyTorch."""

import copy

import numpy as np
import torch
from torch.utils import _pytree as pytree

from eddy.torch._tensors import to_numpy, to_torch

TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


class Forward(torch.nn.Module):
    """A function as a module, with any layers and parameters as its attributes."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.has_parts = function, bool(parts)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *x):
        return self.function(self, *x) if self.has_parts else self.function(*x)


def error(found, expected, floor=0.0):
    """The greatest difference, relative to the greatest expected element. What is not finite must be equal."""
    found, expected = to_torch(np.array(found)), expected.detach()
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if not expected.is_floating_point():
        assert torch.equal(found, expected), f"{found} is not {expected}"
        return 0.0
    finite = expected.isfinite()
    torch.testing.assert_close(found[~finite], expected[~finite], equal_nan=True)
    if not finite.any():
        return 0.0
    found, expected = found[finite].double(), expected[finite].double()
    return float((found - expected).abs().max() / max(float(expected.abs().max()), floor, 1e-30))


class Imported:
    def __init__(self, client, module, program):
        self.module, self.program, self.loaded = module, program, client.load(program)
        self.inputs = [name for name in program.input_names if name not in (*program.parameters, program.key_input)]
        self.trained = [name for name in program.parameters if name not in (*program.frozen, *program.state)]

    def run(self, *args, **kwargs):
        return self.loaded.run(self._feed(pytree.tree_leaves((args, kwargs))))

    def _feed(self, leaves):
        return dict(zip(self.inputs, (to_numpy(x) for x in leaves if isinstance(x, torch.Tensor)), strict=True))

    def errors(self, args, kwargs=None, floor=0.0, gradients=True):
        """By output and by gradient: {name: (error, dtype)}. `floor` is a share of the greatest gradient."""
        module = copy.deepcopy(self.module)
        args, kwargs = pytree.tree_map_only(
            torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.is_floating_point()), (args, kwargs or {})
        )
        leaves = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        feed = self._feed(leaves)
        results = pytree.tree_leaves(module(*pytree.tree_map_only(torch.Tensor, torch.clone, args), **kwargs))
        expected = [as_tensor(y) for y in results if y is not None]
        held = dict(module.named_parameters()) | dict(module.named_buffers())
        wrt = {name: x for name, x in zip(self.inputs, leaves, strict=True) if x.requires_grad}
        wrt |= {name: held[name] for name in self.trained}
        generator = torch.Generator().manual_seed(0)
        weights = [torch.randn(y.shape, generator=generator).to(y.dtype) if y.requires_grad else None for y in expected]
        errors = {}
        if gradients and wrt and (pairs := [(y, w) for y, w in zip(expected, weights, strict=True) if w is not None]):
            ys, dys = zip(*pairs, strict=True)
            wanted = torch.autograd.grad(ys, list(wrt.values()), dys, allow_unused=True, materialize_grads=True)
            # Where PyTorch has no gradient, Eddy is given a cotangent all the same, and must not pass it on.
            cotangents = [
                to_numpy(torch.ones_like(y) if w is None else w) if y.is_floating_point() else None
                for y, w in zip(expected, weights, strict=True)
            ]
            cotangents += [None] * (len(self.program.output_names) - len(expected))
            outputs, found = self.loaded.split(list(wrt)).value_and_grad(feed, cotangents)
            least = floor * max(float(g.nan_to_num(0, 0, 0).abs().max()) if g.numel() else 0 for g in wanted)
            errors = {f"d {name}": (error(found[name], g, least), g.dtype) for name, g in zip(wrt, wanted, strict=True)}
        else:
            outputs = self.loaded.run(feed)
        named = dict(zip(self.program.output_names, outputs, strict=True))
        wanted = dict(zip(named, expected, strict=False)) | {out: held[x] for x, out in self.program.state.items()}
        assert len(expected) == sum(not name.startswith("next.") for name in named)
        return errors | {name: (error(named[name], y), y.dtype) for name, y in wanted.items()}

    def check(self, args, kwargs=None, tolerance=None, floor=1e-2, gradients=True):
        errors = self.errors(args, kwargs, floor, gradients)
        bad = {name: e for name, (e, dtype) in errors.items() if not e <= (tolerance or TOLERANCES.get(dtype, 0))}
        assert not bad, bad


def as_tensor(y):
    return y if isinstance(y, torch.Tensor) else torch.tensor(y, dtype=torch.float64 if type(y) is float else None)
