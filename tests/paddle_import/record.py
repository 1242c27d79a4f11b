"""Saves every row and model with the real Paddle, beside what eager Paddle computes for it.

It runs as a process of its own: `python -m tests.paddle_import.record FOLDER [PART_OF_A_NAME...]`.
"""

import ast
import inspect
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

from . import models
from .cases import CASES, ONLY_SAVED, folder_name
from .samples import INPUTS, SIZES, sample

NAMES = {"paddle": paddle, "nn": nn, "F": nn.functional, "np": np, "inf": np.inf}


class Row(nn.Layer):
    """An expression, after a layer and " | " if it has one."""

    def __init__(self, text):
        super().__init__()
        layer, _, expression = text.rpartition(" | ")
        self.layer = eval(layer, NAMES) if layer else None
        self.code = compile(expression, "row", "eval")
        names = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
        self.inputs = sorted(names & INPUTS.keys())

    def forward(self, inputs):
        return self.evaluate(inputs)

    @paddle.jit.not_to_static
    def evaluate(self, inputs):
        return eval(self.code, NAMES | {"layer": self.layer} | dict(zip(self.inputs, inputs, strict=True)))


def build(name):
    """A layer or a function, and the names of its inputs."""
    if not hasattr(models, name):
        row = Row(name)
        return row, row.inputs
    model = getattr(models, name)
    if inspect.isclass(model):
        model = model()
    return model, list(inspect.signature(getattr(model, "forward", model)).parameters)


def arguments(model, inputs):
    return [list(inputs)] if isinstance(model, Row) else list(inputs)


def randomize(layer, rng):
    """Fresh layers have weights of 0 and 1, which would hide mistakes."""
    for name, parameter in layer.named_parameters():
        if parameter.ndim == 1:
            values = (
                rng.uniform(0.5, 1.5, parameter.shape) if "_variance" in name else rng.normal(0.3, 0.3, parameter.shape)
            )
            parameter.set_value(values.astype(parameter.numpy().dtype))
    layer.eval()
    # Only in training do these have a backward that belongs to their forward.
    for part in layer.sublayers():
        if isinstance(part, nn.layer.rnn.RNNBase) or (
            isinstance(part, nn.BatchNorm1D) and part._use_global_stats is False
        ):
            part.train()


def answer(model, inputs, rng):
    tensors = {name: paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for name, x in inputs.items()}
    outputs = [paddle.assign(y) for y in paddle.utils.flatten(model(*arguments(model, tensors.values())))]
    recorded = {f"output {i}": y.numpy() for i, y in enumerate(outputs)}
    parameters = model.parameters() if isinstance(model, nn.Layer) else []
    sources = {
        name: x for name, x in (tensors | {each.name: each for each in parameters}).items() if not x.stop_gradient
    }
    terms = []
    for i, y in enumerate(outputs):
        if y.is_floating_point():
            recorded[f"cotangent {i}"] = cotangent = rng.standard_normal(y.shape).astype(y.numpy().dtype)
            terms.append((y * paddle.to_tensor(cotangent)).sum().astype("float64"))
    if not terms:
        return recorded
    if not (total := sum(terms)).stop_gradient:
        total.backward()
    for name, x in sources.items():
        recorded[f"gradient {name}"] = np.zeros_like(x.numpy()) if x.grad is None else x.grad.numpy()
        x.clear_gradient(False)
    return recorded


def record(name, folder):
    paddle.seed(0)
    rng = np.random.default_rng(0)
    model, inputs = build(name)
    if isinstance(model, nn.Layer):
        randomize(model, rng)
    for i, sizes in enumerate([] if name in ONLY_SAVED else SIZES):
        np.savez(folder / f"answer{i}.npz", **answer(model, {each: sample(each, sizes) for each in inputs}, rng))
    specs = [
        paddle.static.InputSpec(
            [None if isinstance(size, str) else size for size in INPUTS[each][0]], sample(each, SIZES[0]).dtype, each
        )
        for each in inputs
    ]
    with paddle.set_grad_enabled(not name.startswith("SavedUnderNoGrad")):
        paddle.jit.save(
            paddle.jit.to_static(model, input_spec=arguments(model, specs), full_graph=True), str(folder / "model")
        )


def main(root, *wanted):
    warnings.simplefilter("ignore")
    for name in [*CASES, *ONLY_SAVED]:
        if not wanted or any(part in name for part in wanted):
            folder = Path(root, folder_name(name))
            folder.mkdir()
            try:
                with paddle.utils.unique_name.guard():
                    record(name, folder)
            except Exception:
                (folder / "failure.txt").write_text(traceback.format_exc())


if __name__ == "__main__":
    main(*sys.argv[1:])
