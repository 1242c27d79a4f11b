"""What export has assumed about sizes, as checks at the start of the program."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.utils._sympy.printers import PythonPrinter

import eddy
from eddy._tracing.sizes import proved_equal
from eddy._tracing.tensor import Size, Tensor
from eddy.torch._import.expressions import evaluate
from eddy.torch._import.signature import Input

# These functions of PyTorch's decide how a result lies in memory, and not what it holds.
_LAYOUT = re.compile(r"contiguous|channels_last|strides|_reshape_view_helper|non_overlapping|should_swap|dense")
# The frames that call PyTorch's C++, which asks about layouts too.
_OPERATOR_FRAMES = ("__torch_function__", "__torch_dispatch__", "__call__", "decompose", "conv")
_LEAST_INDEX_LIMIT = 2**31 - 1
# Export takes every dynamic size to be at least this, without a guard.
_ASSUMED_LEAST = 2
_ITEM = re.compile(r"(L\['(\w+)'\])\[(?:(\d{1,9})|('\w+'))\]")


def environment(inputs: Sequence[Input]) -> Any:
    """The ShapeEnv, or None if all sizes are static."""
    sizes = (size for each in inputs for size in each.sizes.values())
    return next((size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)), None)


def printed(formula: sympy.Basic) -> str:
    return str(PythonPrinter().doprint(formula))


def guards(shape_env: Any, start: int = 0) -> list[str]:
    """The guards on which values may depend."""
    found = [] if shape_env is None else shape_env.guards[start:]
    formulas = [shape_env.replace(guard.expr) for guard in found if not _is_about_layout(guard)]
    return [printed(formula) for formula in formulas if formula is not sympy.true]


def _is_about_layout(guard: Any) -> bool:
    frame, formula = guard.sloc.framework_loc, guard.expr
    name, file = getattr(frame, "name", ""), getattr(frame, "filename", "").replace("\\", "/")
    if "/torch/" not in file:
        return False
    if _LAYOUT.search(name):
        return True
    if name not in _OPERATOR_FRAMES or not isinstance(formula, sympy.Rel) or not formula.rhs.is_number:
        return False
    return bool(formula.rhs >= _LEAST_INDEX_LIMIT or (formula.rel_op in (">", "!=") and formula.rhs in (0, 1)))


def limits(size: str, least: Any, greatest: Any) -> list[str]:
    """The bounds are ints, or else absent. One of 2 is only export's assumption."""
    found = [f"{size} >= {least}"] if isinstance(least, int | sympy.Integer) and least > _ASSUMED_LEAST else []
    return [*found, f"{size} <= {greatest}"] if isinstance(greatest, int | sympy.Integer) else found


def bounds(ranges: Mapping[sympy.Expr, Any], inputs: Sequence[Input]) -> Iterator[str]:
    """The ranges of the inputs' sizes."""
    sizes = [size for each in inputs for size in each.sizes.values() if isinstance(size, torch.SymInt)]
    for formula in dict.fromkeys(size.node.expr for size in sizes):
        if formula in ranges:
            yield from limits(printed(formula), ranges[formula].lower, ranges[formula].upper)


def by_argument(formulas: Iterable[str], inputs: Sequence[Input]) -> list[str]:
    """A guard names an item of *args or **kwargs through that container, and the signature does not."""
    roots = {each.source.partition("]")[0] + "]" for each in inputs}

    def renamed(match: re.Match[str]) -> str:
        root, name, position, key = match.groups()
        if root in roots:
            return match[0]
        if name == "flat_args" and position and int(position) < len(inputs):
            return inputs[int(position)].source
        return f"L[{key}]" if key else f"L['{name}_{position}']"

    return [_ITEM.sub(renamed, formula) for formula in formulas]


def _formulas(formulas: Iterable[str], inputs: Sequence[Input]) -> tuple[list[str], dict[str, str]]:
    """Those given, and how sizes follow from others; and the source of each symbol."""
    sources: dict[str, str] = {}
    derived = []
    for each in inputs:
        for source, size in each.sizes.items():
            if not isinstance(size, torch.SymInt):
                continue
            formula = size.node.expr
            if formula.is_symbol and formula.name not in sources:
                sources[formula.name] = source
            elif not formula.is_number or not isinstance(each.example, torch.Tensor):
                derived.append(f"{source} == {printed(formula)}")
    return [*derived, *formulas], sources


def hold(formulas: Iterable[str], inputs: Sequence[Input], actual: Mapping[str, int]) -> bool:
    texts, sources = _formulas(formulas, inputs)
    sizes = {**actual, **{symbol: actual[source] for symbol, source in sources.items()}}
    static = ((source, size) for each in inputs for source, size in each.sizes.items() if not has_free_symbols(size))
    return all(actual[source] == int(size) for source, size in static) and all(evaluate(text, sizes) for text in texts)


def check(
    formulas: Iterable[str], inputs: Sequence[Input], actual: Mapping[str, Size], names: Mapping[str, str]
) -> None:
    """`actual` and `names` have each input's sizes by source."""
    texts, sources = _formulas(formulas, inputs)
    sizes = {**actual, **{symbol: actual[source] for symbol, source in sources.items()}}
    shown = {**names, **{symbol: names[source] for symbol, source in sources.items()}}
    mention = re.compile("|".join(rf"(?<!\w){re.escape(key)}(?!\w)" for key in shown) or "$^")
    messages = {mention.sub(lambda match: shown[match[0]], text): text for text in texts}
    for message, text in messages.items():
        left, equals, right = text.partition(" == ")
        if equals and left in sizes and right in sizes and proved_equal(sizes[left], sizes[right]):
            continue
        holds = evaluate(text, sizes)
        if isinstance(holds, Tensor) or not holds:
            eddy.check(holds, f"the model was exported only for sizes with {message}")
