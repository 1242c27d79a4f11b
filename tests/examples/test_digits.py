"""examples/digits.py."""

import re
import subprocess
import sys

import safetensors.torch
import torch


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(
            torch.nn.ModuleDict(
                {"conv": torch.nn.Conv2d(a, b, 3, padding=1, bias=False), "norm": torch.nn.BatchNorm2d(b)}
            )
            for a, b in [(1, 16), (16, 32)]
        )
        self.head = torch.nn.Linear(512, 10)

    def forward(self, x):
        for block in self.blocks:
            x = block.norm(block.conv(x)).relu()
        return self.head(torch.max_pool2d(x, 2).flatten(1))


def test_a_quarter_of_the_images_is_held_out(example):
    training, held_out = ({image.tobytes() for image in part["images"]} for part in example.digits())
    assert (len(training), len(held_out)) == (1347, 450)
    assert not training & held_out


def test_pytorch_confirms_the_accuracy_and_a_second_run_finds_the_job(example, tmp_path):
    def run(weights):
        command = [sys.executable, example.__file__, f"--state_dir={tmp_path / 'state'}", f"--save={weights}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result

    first = run(tmp_path / "first")
    assert "800/800" in first.stderr
    assert "Found the job" not in first.stdout

    network, held_out = Network().eval(), example.digits()[1]
    network.load_state_dict(safetensors.torch.load_file(tmp_path / "first"))
    accuracy = (network(torch.tensor(held_out["images"])).argmax(1).numpy() == held_out["labels"]).mean()
    assert accuracy >= 0.97
    assert re.search(r"held-out accuracy is ([\d.]+%)", first.stdout)[1] == f"{accuracy:.2%}"
    assert network.blocks[1].norm.num_batches_tracked == 800

    assert "Found the job at step 800" in run(tmp_path / "second").stdout
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
