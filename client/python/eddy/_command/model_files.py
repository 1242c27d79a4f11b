"""Recognises the files of other frameworks by their names, and imports them."""

from __future__ import annotations

from pathlib import Path

import eddy
from eddy._program import Program


def import_model(path: Path) -> Program | None:
    """None if the file is not one of those. Each importer is loaded only for its own files."""
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        return eddy.onnx.load(path)
    if suffix in (".pt2", ".pt", ".pth"):
        return eddy.torch.load(path)
    is_prefix = not path.exists() and any(Path(f"{path}{end}").exists() for end in (".json", ".pdmodel"))
    if suffix in (".json", ".pdiparams", ".pdmodel") or is_prefix or path.is_dir():
        return eddy.paddle.load(path)
    return None
