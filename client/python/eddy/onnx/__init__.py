"""Imports ONNX models.

program = eddy.onnx.load("model.onnx")
outputs = client.load(program).run({"x": x})
"""

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as _error:
    if _error.name != "onnx":
        raise
    raise ModuleNotFoundError("eddy.onnx needs ONNX: pip install 'eddy-ml[onnx]'", name="onnx") from None

from eddy.onnx import backend
from eddy.onnx._load import load

__all__ = ["backend", "load"]
