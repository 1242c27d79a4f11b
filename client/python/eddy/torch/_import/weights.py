"""A module's parameters and buffers as a program's parameters, and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from eddy._errors import InvalidArgumentError
from eddy._parameters import flatten
from eddy.torch._tensors import to_torch

# A larger constant of the graph becomes a frozen parameter, since a program is one message.
_MOST_INLINED = 1024


class Weights:
    """The tensors that an exported program holds.

    Attributes:
        by_target: Each of them, under every name that it has.
        names: For each of those names but the small constants', the one that the program uses: the first.
        trained: The program's names for those that need a gradient.
        detached: The names under which one of those needs none, as after `self.anchor = self.weight.detach()`.
    """

    def __init__(self, exported: ExportedProgram, renamed: Mapping[str, str] | None = None) -> None:
        held = {**exported.state_dict, **exported.constants}
        kinds = {spec.target: spec.kind for spec in exported.graph_signature.input_specs}
        mutated = {spec.target for spec in exported.graph_signature.output_specs}
        self.by_target = {name: x for name, x in held.items() if name in kinds and isinstance(x, torch.Tensor)}
        own = {_identity(x) for name, x in self.by_target.items() if kinds[name] != InputKind.CONSTANT_TENSOR}
        self.names = first_names(
            {
                name: x
                for name, x in self.by_target.items()
                if kinds[name] != InputKind.CONSTANT_TENSOR
                or x.numel() > _MOST_INLINED
                or name in mutated
                or _identity(x) in own
            }
        )
        if renamed:
            self.names = {target: renamed[first] for target, first in self.names.items()}
        active = {name for name, x in self.by_target.items() if x.requires_grad}
        self.trained = {self.names[name] for name in active if kinds[name] == InputKind.PARAMETER}
        self.detached = {name for name, first in self.names.items() if first in self.trained and name not in active}


def first_names(tensors: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """For each name, the first that has the same elements in memory."""
    firsts: dict[Hashable, str] = {}
    return {name: firsts.setdefault(_identity(x), name) for name, x in tensors.items()}


def _identity(x: torch.Tensor) -> Hashable:
    if x.layout != torch.strided or x.is_meta or not x.numel():
        return id(x)
    return x.device, x.data_ptr(), x.dtype, x.shape, x.stride()


def overlapping(tensors: Mapping[str, torch.Tensor]) -> set[str]:
    """Those that have memory in common with another, as a transposed or a partial view has."""
    by_storage = defaultdict(list)
    for name, x in tensors.items():
        if x.numel():
            by_storage[x.device, x.untyped_storage().data_ptr(), x.dtype].append((name, x))
    found: set[str] = set()
    for group in (group for group in by_storage.values() if len(group) > 1):
        owners = torch.full([group[0][1].untyped_storage().nbytes() // group[0][1].itemsize], -1, dtype=torch.int32)
        for i, (name, x) in enumerate(group):
            places = owners.as_strided(x.shape, x.stride(), x.storage_offset())
            if earlier := [group[each][0] for each in torch.unique(places[places >= 0])]:
                found.update(earlier, [name])
            places.fill_(i)
    return found


def state_dict(module: torch.nn.Module | ExportedProgram, weights: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """Weights from Eddy, as `module.load_state_dict` takes them.

    Args:
        module: What `convert` was given.
        weights: Arrays by name, such as `job.parameters()`. Every name of a tied weight gets its value. What they lack
            keeps the module's value, and buffers and constants that a state dict does not have are left out.
    """
    own = module.state_dict if isinstance(module, ExportedProgram) else module.state_dict()
    names = first_names({name: x for name, x in own.items() if isinstance(x, torch.Tensor)})
    given = flatten(weights)
    if given and not any(name in names for name in given):
        message = f"the module has none of these weights, such as {next(iter(given))!r}"
        raise InvalidArgumentError(message, reason="INVALID_INPUT")
    new = {names[name]: to_torch(np.array(array)) for name, array in given.items() if name in names}
    for name, x in new.items():
        if x.shape != own[name].shape:
            message = f"{name!r} has the shape {list(x.shape)}, but the module's has {list(own[name].shape)}"
            raise InvalidArgumentError(message, reason="SHAPE_MISMATCH")
    result = type(own)((name, new.get(names.get(name, name), x)) for name, x in own.items())
    # It holds each layer's version, without which some would take the names for those of an older one.
    if hasattr(own, "_metadata"):
        vars(result)["_metadata"] = own._metadata
    return result
