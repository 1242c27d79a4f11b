"""Gradients inside programs, on PyTorch's autograd. Each keeps its graph, so that the next order can be taken."""

import torch
from torch.autograd.graph import get_gradient_edge

from .tensor import Tensor, leaves, map_leaves

__all__ = ["checkpoint", "custom_vjp", "grad", "hvp", "jacobian", "jvp", "stop_gradient", "value_and_grad", "vjp"]


def stop_gradient(x):
    return map_leaves(torch.Tensor.detach, x)


def checkpoint(f):
    return f


def variable(x):
    """x as a node of its own, so that a gradient in it does not reach other uses of x. No leaf would do for an edge."""
    return (x if x.requires_grad else x.detach().requires_grad_()).clone()


def pull_back(outputs, cotangents, primals, *, differentiable=True):
    """The gradients of `primals`, which are variables, in their containers. None is an absent cotangent."""
    pairs = [(y, g) for y, g in _paired(outputs, cotangents) if y.requires_grad]
    inputs = leaves(primals)
    found = [None] * len(inputs)
    if pairs and inputs:
        # Given tensors of a subclass, PyTorch would turn that class off for the whole pass, custom rules included.
        ys, xs = [y.as_subclass(torch.Tensor) for y, _ in pairs], [get_gradient_edge(x) for x in inputs]
        gs = [g for _, g in pairs]
        found = torch.autograd.grad(ys, xs, gs, retain_graph=True, create_graph=differentiable, allow_unused=True)
    filled = (torch.zeros_like(x) if g is None else g.as_subclass(Tensor) for x, g in zip(inputs, found, strict=True))
    return map_leaves(lambda _: next(filled), primals)


def _paired(outputs, cotangents):
    if cotangents is None:
        return []
    if isinstance(outputs, tuple | list):
        return [pair for each in zip(outputs, cotangents, strict=True) for pair in _paired(*each)]
    pairs = zip(leaves(outputs), leaves(cotangents), strict=True)
    return [(y, torch.as_tensor(g, dtype=y.dtype)) for y, g in pairs]


def vjp(f, *primals):
    own = map_leaves(variable, primals)
    output = f(*own)
    return output, lambda cotangent: pull_back(output, cotangent, own)


def value_and_grad(f, argnums=0):
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)

    def differentiated(*args):
        def of_chosen(*primals):
            replaced = dict(zip(chosen, primals, strict=True))
            return f(*(replaced.get(number, arg) for number, arg in enumerate(args)))

        value, pullback = vjp(of_chosen, *(args[number] for number in chosen))
        gradients = pullback(1.0)
        return value, gradients[0] if isinstance(argnums, int) else gradients

    return differentiated


def grad(f, argnums=0):
    return lambda *args: value_and_grad(f, argnums)(*args)[1]


def jvp(f, primals, tangents):
    output, pullback = vjp(f, *primals)
    return output, vjp(pullback, map_leaves(torch.zeros_like, output))[1](tangents)[0]


def hvp(f, primals, tangents):
    return vjp(grad(f, range(len(primals))), *primals)[1](tangents)


def jacobian(f):
    """For a function from one tensor to one that is not empty."""

    def derivatives(x):
        y, pullback = vjp(f, x)
        seeds = torch.eye(y.numel(), dtype=y.dtype).reshape(-1, *y.shape)
        return torch.stack([pullback(seed)[0] for seed in seeds]).reshape(*y.shape, *x.shape)

    return derivatives


class custom_vjp:
    """For a function of tensors that returns one, with a tuple of tensors as residuals."""

    def __init__(self, f):
        self._f = f
        self._is_in_forward = False

    def defvjp(self, forward, backward):
        self._forward, self._backward = forward, backward

    def __call__(self, *args):
        if self._is_in_forward:
            return self._f(*args)
        self._is_in_forward = True
        try:
            plain, residuals = self._forward(*args)
        finally:
            self._is_in_forward = False

        def backward(output, cotangent):
            # A residual that is the output is differentiated by the rule again, and any other by its own ops.
            return self._backward(tuple(output if each is plain else each for each in residuals), cotangent)

        return _Rule.apply(backward, plain.detach(), *args)


class _Rule(torch.autograd.Function):
    @staticmethod
    def forward(context, backward, value, *args):
        output = value.clone()
        context.rule = backward
        context.save_for_backward(output)
        return output

    @staticmethod
    def backward(context, cotangent):
        with torch.enable_grad():
            return (
                None,
                None,
                *context.rule(context.saved_tensors[0].as_subclass(Tensor), cotangent.as_subclass(Tensor)),
            )
