"""Low-rank adaptation (LoRA; Hu et al., 2021) of a `transformers` model, in plain PyTorch."""

from typing import Any

import torch
from transformers.pytorch_utils import Conv1D


class Adapted(torch.nn.Module):
    """A linear layer plus x @ down @ up, which starts as zero."""

    def __init__(self, layer: torch.nn.Linear | Conv1D, rank: int) -> None:
        super().__init__()
        self.layer = layer
        inputs, outputs = self.matrix().shape
        self.down = torch.nn.Parameter(torch.randn(inputs, rank) / inputs**0.5)
        self.up = torch.nn.Parameter(torch.zeros(rank, outputs))

    def matrix(self) -> torch.Tensor:
        """The layer's weight, as [inputs, outputs]."""
        return self.layer.weight if isinstance(self.layer, Conv1D) else self.layer.weight.T

    def forward(self, x: torch.Tensor) -> Any:
        return self.layer(x) + x @ self.down @ self.up


def add(model: Any, rank: int) -> None:
    """Freezes the model, and adapts each of its linear layers but the last."""
    model.requires_grad_(False)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, torch.nn.Linear | Conv1D) and layer is not model.get_output_embeddings():
            model.set_submodule(name, Adapted(layer, rank))


@torch.no_grad()
def merge(model: Any) -> None:
    """Adds what was learnt to the weights, which leaves an ordinary model."""
    for name, adapted in list(model.named_modules()):
        if isinstance(adapted, Adapted):
            adapted.matrix().add_(adapted.down @ adapted.up)
            model.set_submodule(name, adapted.layer)
