"""Makes a program of a PyTorch model, and puts a program that runs on a server inside a PyTorch model.

program = eddy.torch.convert(module, (x,))

middle = eddy.torch.RemoteFunction(client.load(program).split(wrt=["x", "w"]))
middle(x, w).sum().backward()
"""

import importlib as _importlib
import typing as _typing

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as _error:
    if _error.name != "torch":
        raise
    raise ModuleNotFoundError("eddy.torch needs PyTorch: pip install 'eddy-ml[torch]'", name="torch") from None

from eddy.torch._function import RemoteFunction
from eddy.torch._module import RemoteModule

__all__ = ["RemoteFunction", "RemoteModule", "convert", "load", "state_dict"]

if _typing.TYPE_CHECKING:
    from eddy.torch._import.archive.loading import load
    from eddy.torch._import.conversion import convert
    from eddy.torch._import.weights import state_dict
else:

    def __getattr__(name: str) -> object:
        """The importer is imported on first use, since torch.export takes seconds to import."""
        module = {"convert": "conversion", "load": "archive.loading", "state_dict": "weights"}.get(name)
        if module is None:
            raise AttributeError(f"module 'eddy.torch' has no attribute {name!r}")
        return getattr(_importlib.import_module(f"eddy.torch._import.{module}"), name)
