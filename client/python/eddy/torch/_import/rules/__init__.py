"""A rule for each ATen operator that is converted whole. PyTorch decomposes the others into these."""

from __future__ import annotations

from typing import Any

import torch

from eddy.torch._import.call import Rule
from eddy.torch._import.rules import (
    activations,
    creation,
    elementwise,
    indexing,
    layers,
    norms,
    random,
    recurrent,
    reductions,
    shapes,
    spatial,
)


def _overload(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


_GROUPS = (activations, creation, elementwise, indexing, layers, norms, random, recurrent, reductions, shapes, spatial)
RULES: dict[Any, Rule] = {
    _overload(name): rule for group in _GROUPS for names, rule in group.RULES.items() for name in names.split()
} | recurrent.OWN_RULES
