"""Puts a program that runs on a server inside a PyTorch model.

middle = eddy.torch.RemoteFunction(client.load(program).split(wrt=["x", "w"]))
middle(x, w).sum().backward()
"""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as _error:
    if _error.name != "torch":
        raise
    raise ModuleNotFoundError("eddy.torch needs PyTorch: pip install 'eddy-ml[torch]'", name="torch") from None

from eddy.torch._function import RemoteFunction
from eddy.torch._module import RemoteModule

__all__ = ["RemoteFunction", "RemoteModule"]
