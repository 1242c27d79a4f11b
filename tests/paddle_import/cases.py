"""The names of all that record.py saves. Unlike it, this needs no Paddle."""

import ast
import hashlib
from pathlib import Path

from .rows import RANDOM_ROWS, REFUSED_ROWS, ROWS

_DEFINED = [
    node.name
    for node in ast.parse(Path(__file__).with_name("models.py").read_text()).body
    if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
]
# What these do is checked against arithmetic, rather than against eager Paddle.
_SPECIAL = [
    "draws_in_a_loop",
    "asserts",
    "doubled_gradient",
    "unknown_ops",
    "CountsCalls",
    "mixed_list",
    "refused_modes",
    "input_plus_a_number",
    "pooling_past_the_end",
]

MODELS = [name for name in _DEFINED if name not in _SPECIAL]
CASES = [*ROWS, *MODELS]
ONLY_SAVED = [*_SPECIAL, *RANDOM_ROWS, *REFUSED_ROWS]


def folder_name(name):
    return hashlib.sha256(name.encode()).hexdigest()[:16]
