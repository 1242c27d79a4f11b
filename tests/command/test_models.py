"""The command takes other frameworks' files. Each model here is sum(tanh(x * w)), for w = [0.5, -1]."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

W, X = np.array([0.5, -1], "f4"), np.array([[1, 2], [0, -1], [3, 0.5]], "f4")
GIVEN = f"x={X.tolist()}"
TOTAL, SLOPES = np.tanh(X * W).sum(), (X / np.cosh(X * W) ** 2).sum(0)

ONNX_TEXT = """<ir_version: 10, opset_import: ["": 21]>
model (float[n, 2] x) => (float total) <float[2] w = {0.5, -1}> {
  product = Mul(x, w)
  y = Tanh(product)
  total = ReduceSum<keepdims = 0>(y)
}"""

SAVE_PADDLE = """
import sys, paddle
class Model(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.w = self.create_parameter([2], paddle.ParamAttr("w", paddle.nn.initializer.Assign([0.5, -1.0])))
    def forward(self, x):
        return paddle.tanh(x * self.w).sum()
paddle.jit.save(Model(), sys.argv[1], [paddle.static.InputSpec([None, 2], "float32", "x")])
"""


class Module(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.tensor(W))
        self.register_buffer("one", torch.ones(()))

    def forward(self, x):
        return torch.tanh(x * self.w).sum() * self.one


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(onnx.parser.parse_model(ONNX_TEXT), folder / "model.onnx")
    exported = torch.export.export(Module(), (torch.ones(4, 2),), dynamic_shapes=({0: torch.export.Dim("n")},))
    torch.export.save(exported, folder / "model.pt2")
    # Paddle reads a function's source, so this must be a file.
    (folder / "save.py").write_text(SAVE_PADDLE)
    subprocess.run([sys.executable, folder / "save.py", folder / "paddle/model"], check=True, capture_output=True)
    return folder


@pytest.mark.parametrize(
    "name", ["model.onnx", "model.pt2", "paddle/model.json", "paddle/model.pdiparams", "paddle/model", "paddle"]
)
def test_differentiates_a_model_by_its_inputs_and_trained_weights(command, models, name):
    result = command.json("grad", models / name, GIVEN)
    assert list(result["outputs"].values()) == pytest.approx([TOTAL])
    assert sorted(result["gradients"]) == ["w", "x"]
    assert result["gradients"]["w"] == pytest.approx(SLOPES, rel=1e-5)


def test_converts_a_model_to_a_program_and_its_weights(command, models):
    assert "does not hold the model's weights" in command("show", models / "model.onnx", "-o", "bare.pb").stderr
    assert command("show", models / "model.onnx", "-o", "model.pb", "--weights", "w.safetensors").stderr == ""
    assert command.json("run", "model.pb", "w.safetensors", GIVEN)["outputs"] == {"total": pytest.approx(TOTAL)}
    assert "has weights" in command.error("show", "model.pb", "--weights", "none.npz")


def test_a_saved_model_keeps_its_weights_beside_what_is_bound(command, models, free_names):
    command("programs", "save", "model", models / "model.onnx", GIVEN)
    assert command.json("run", "saved:model")["outputs"] == {"total": pytest.approx(TOTAL)}


@pytest.mark.parametrize("name", ["model.onnx", "model.pt2", "model.json"])
def test_names_a_git_lfs_pointer(command, name):
    Path(name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert "Git LFS pointer" in command.error("check", name)


def test_says_what_to_do_with_older_formats(command):
    torch.save(Module().state_dict(), "weights.pt")
    Path("old.pdmodel").write_bytes(b"\n\x04\x08\x00\x10\x01")
    assert "torch.export" in command.error("check", "weights.pt")
    assert "Paddle 3" in command.error("check", "old")
