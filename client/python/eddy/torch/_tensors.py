"""PyTorch's tensors as the client's values, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import torch

from eddy._client.host_values import invalid_input
from eddy._client.remote import RemoteArray, RemoteTensor
from eddy._client.sparse_rows import SparseRows
from eddy._dtypes import Array, DType, bfloat16
from eddy._specs import ArraySpec, Spec, shape_and_depth

# Where a tensor is in the nested lists that stand for an array. A tensor by itself is at ().
Path: TypeAlias = tuple[int, ...]


def check(tensor: torch.Tensor, dtype: DType, what: str) -> None:
    wanted = getattr(torch, dtype.dtype.name)
    if tensor.dtype != wanted:
        raise invalid_input(what, f"must have dtype {wanted}, but has {tensor.dtype}; convert it with .to({wanted})")
    if tensor.is_nested or tensor.layout != torch.strided:
        raise invalid_input(what, "must be a dense tensor, but is sparse or nested")
    if tensor.is_meta:
        raise invalid_input(what, "is on the meta device, so it has no elements to send")


def to_numpy(tensor: torch.Tensor) -> Array:
    """It shares a CPU tensor's memory, whatever its strides."""
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().cpu().resolve_neg().view(torch.int16).numpy(force=True).view(bfloat16.dtype)
    return tensor.numpy(force=True)


def to_torch(array: Array) -> torch.Tensor:
    """It shares the array's memory."""
    if array.dtype == bfloat16.dtype:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_gradient(gradient: Any, shape: torch.Size, device: torch.device) -> torch.Tensor | None:
    if isinstance(gradient, SparseRows):
        indices, rows = (to_torch(part) for part in gradient)
        # The indices rise strictly, which is what PyTorch calls coalesced.
        whole = torch.sparse_coo_tensor(
            indices[None], rows, shape, device="cpu", is_coalesced=True, check_invariants=False
        )
        return whole.to(device)
    return None if gradient is None else to_torch(gradient).to(device)


def fetched(value: Any, timeout: float | None) -> Any:
    if isinstance(value, SparseRows):
        return SparseRows(*(fetched(part, timeout) for part in value))
    return value.fetch(timeout=timeout) if isinstance(value, RemoteTensor | RemoteArray) else value


def elements(value: Any, spec: Spec | ArraySpec, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The tensors of a value, depth first."""
    if _is_list(value, path, spec):
        for i, item in enumerate(value):
            yield from elements(item, spec, (*path, i))
    elif value is not None:
        yield path, value


def map_elements(function: Callable[[Any], Any], value: Any, spec: Spec | ArraySpec, path: Path = ()) -> Any:
    """The same lists around other tensors, in the order of `elements`."""
    if _is_list(value, path, spec):
        return [map_elements(function, item, spec, (*path, i)) for i, item in enumerate(value)]
    return None if value is None else function(value)


def element_at(gradient: Any, path: Path) -> Any:
    """A gradient array counts as empty past its end."""
    for i in path:
        gradient = gradient[i] if gradient is not None and i < len(gradient) else None
    return gradient


def _is_list(node: Any, path: Path, spec: Spec | ArraySpec) -> bool:
    return len(path) < shape_and_depth(spec)[1] and isinstance(node, list | tuple)
