"""Lets tests import the examples, and run them as a user does."""

import importlib
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from tests.harness.checkout import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(request, monkeypatch):
    """The module that the test's file is named for."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module(request.path.stem.removeprefix("test_"))


@pytest.fixture
def run_example(example, client):
    """Runs the example on the tests' server. Returns its held-out errors in order, and all that it printed."""

    def run(*flags):
        command = [sys.executable, example.__file__, f"--address={client.address}", *flags]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return [float(error) for error in re.findall(r"held-out error +([\d.]+)", result.stdout)], result.stdout

    return run


@pytest.fixture
def assert_matches_pytorch():
    """Checks a loss and its gradients against `reference`, a function of the weights as PyTorch tensors."""

    def check(reference, weights, loss, gradients, tolerance):
        tensors = {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}
        wanted = reference(tensors)
        wanted.backward()
        np.testing.assert_allclose(loss, wanted.item(), rtol=tolerance)
        for name, tensor in tensors.items():
            scale = tensor.grad.abs().max().item()
            assert scale > 0, name
            np.testing.assert_allclose(gradients[name], tensor.grad, rtol=0, atol=tolerance * scale, err_msg=name)

    return check
