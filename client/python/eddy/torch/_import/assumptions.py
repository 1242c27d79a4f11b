"""What export has assumed about sizes, as checks at the start of the program."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.utils._sympy.printers import PythonPrinter

import eddy
from eddy._tracing.sizes import proved_equal
from eddy._tracing.tensor import Size, Tensor
from eddy.torch._import.expressions import evaluate
from eddy.torch._import.signature import Input, user_inputs

# These functions of PyTorch's decide how a result lies in memory, and not what it holds.
_LAYOUT = re.compile(r"contiguous|channels_last|strides|_reshape_view_helper|non_overlapping|should_swap|dense")
# The frames that call PyTorch's C++, which asks about layouts too.
_OPERATOR_FRAMES = ("__torch_function__", "__torch_dispatch__", "__call__", "decompose", "conv")
_PACKAGES = tuple(os.path.dirname(each.__file__ or "") + os.sep for each in (torch, eddy))
_LEAST_INDEX_LIMIT = 2**31 - 1
# Export takes every dynamic size to be at least this, without a guard.
_ASSUMED_LEAST = 2
SYMBOL = re.compile(r"\bs\d+\b")
_ITEM = re.compile(r"(L\['(\w+)'\])\[(?:(\d{1,9})|('\w+'))\]")


def environment(inputs: Sequence[Input]) -> Any:
    """The ShapeEnv, or None if all sizes are static."""
    sizes = (size for each in inputs for size in each.sizes.values())
    return next((size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)), None)


def printed(formula: Any) -> str:
    return str(PythonPrinter().doprint(formula))


def guard_count(exported: ExportedProgram) -> int:
    shape_env = environment(user_inputs(exported))
    return 0 if shape_env is None else len(shape_env.guards)


def guards(inputs: Sequence[Input], before_lowering: int, start: int = 0) -> list[str]:
    """The guards on which values may depend. Only the first `before_lowering` can come from the model's own code."""
    shape_env = environment(inputs)
    found = [] if shape_env is None else list(enumerate(shape_env.guards))[start:]
    formulas = [
        shape_env.replace(guard.expr) for i, guard in found if not _is_about_layout(guard, i >= before_lowering)
    ]
    return [printed(formula) for formula in formulas if str(formula) != "True"]


def _is_about_layout(guard: Any, is_from_operator: bool) -> bool:
    frame, formula = guard.sloc.framework_loc, guard.expr
    name, file = getattr(frame, "name", ""), getattr(frame, "filename", "")
    if file.startswith(_PACKAGES):
        if _LAYOUT.search(name):
            return True
        is_from_operator |= name in _OPERATOR_FRAMES
    if not is_from_operator or not formula.is_Relational or not formula.rhs.is_number:
        return False
    return bool(formula.rhs >= _LEAST_INDEX_LIMIT or (formula.rel_op in (">", "!=") and formula.rhs in (0, 1)))


def limits(size: str, least: Any, greatest: Any) -> list[str]:
    """The bounds are ints, or else absent. One of 2 is only export's assumption."""
    found = [f"{size} >= {least}"] if _is_integer(least) and least > _ASSUMED_LEAST else []
    return [*found, f"{size} <= {greatest}"] if _is_integer(greatest) else found


def _is_integer(bound: Any) -> bool:
    """Python's or SymPy's."""
    return isinstance(bound, int) or getattr(bound, "is_Integer", False)


def bounds(ranges: Mapping[Any, Any], inputs: Sequence[Input]) -> Iterator[str]:
    """The ranges of the inputs' sizes."""
    sizes = [size for each in inputs for size in each.sizes.values() if isinstance(size, torch.SymInt)]
    for formula in dict.fromkeys(each for size in sizes for each in (size.node.expr, *size.node.expr.free_symbols)):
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


def definitions(formulas: Mapping[str, str]) -> dict[str, str]:
    """From the formula of each source, one for each symbol. That of `32 * Dim("h")` may be no input's size."""
    found: dict[str, str] = {}
    for source, formula in sorted(formulas.items(), key=lambda item: not SYMBOL.fullmatch(item[1])):
        symbols = set(SYMBOL.findall(formula))
        if len(symbols) == 1 and (symbol := symbols.pop()) not in found:
            offset, first = (evaluate(formula, {symbol: value}) for value in (0, 1))
            multiple = f"({source} - {offset})" if offset else source
            found[symbol] = multiple if first - offset == 1 else f"({multiple} // {first - offset})"
    return found


def _formulas(formulas: Iterable[str], inputs: Sequence[Input]) -> tuple[list[str], dict[str, str]]:
    """Those given, and how sizes follow from others; and the definition of each symbol."""
    own = {
        source: printed(size.node.expr)
        for each in inputs
        for source, size in each.sizes.items()
        if isinstance(size, torch.SymInt) and not (size.node.expr.is_number and isinstance(each.example, torch.Tensor))
    }
    symbols = definitions(own)
    derived = [f"{source} == {formula}" for source, formula in own.items() if symbols.get(formula) != source]
    return [*derived, *formulas], symbols


def _with_symbols(actual: Mapping[str, Size], symbols: Mapping[str, str]) -> dict[str, Size]:
    values = {symbol: actual[text] if text in actual else evaluate(text, actual) for symbol, text in symbols.items()}
    return {**actual, **values}


def _renamed(text: str, names: Mapping[str, str]) -> str:
    mention = "|".join(rf"(?<!\w){re.escape(key)}(?!\w)" for key in names)
    return re.sub(mention, lambda match: names[match[0]], text) if names else text


def hold(formulas: Iterable[str], inputs: Sequence[Input], actual: Mapping[str, int]) -> bool:
    texts, symbols = _formulas(formulas, inputs)
    sizes = _with_symbols(actual, symbols)
    static = ((source, size) for each in inputs for source, size in each.sizes.items() if not has_free_symbols(size))
    return all(actual[source] == int(size) for source, size in static) and all(evaluate(text, sizes) for text in texts)


def check(
    formulas: Iterable[str], inputs: Sequence[Input], actual: Mapping[str, Size], names: Mapping[str, str]
) -> None:
    """`actual` and `names` have each input's sizes by source."""
    texts, symbols = _formulas(formulas, inputs)
    sizes = _with_symbols(actual, symbols)
    shown = {**names, **{symbol: _renamed(text, names) for symbol, text in symbols.items()}}
    for message, text in {_renamed(text, shown): text for text in texts}.items():
        left, equals, right = text.partition(" == ")
        if equals and left in sizes and right in sizes and proved_equal(sizes[left], sizes[right]):
            continue
        holds = evaluate(text, sizes)
        if isinstance(holds, Tensor) or not holds:
            eddy.check(holds, f"the model was exported only for sizes with {message}")
