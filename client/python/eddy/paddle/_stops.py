"""Where a model stops gradients.

`no_grad` and `stop_gradient = True` leave no op in the file, only a flag on each result. But a result is also flagged
if its operands are, and so wrongly past a loop whose state starts as a constant. Only a flag that does not follow from
the operands' was meant.
"""

from __future__ import annotations

from collections.abc import Iterable

from eddy.paddle._graph import Block, Op, Type, Variable


def stopped_values(body: Block) -> set[int]:
    ops = list(body.walk())
    live = {result.id for op in ops for result in op.results if not result.is_stopped and _is_float(result.type)}
    computing = [op for op in ops if op.operands and op.name != "fetch" and _has_reliable_flags(op)]
    # Then the model was saved under no_grad as a whole, which says nothing about how it is trained. A vector of
    # tensors, and an op's further results, may lack the flag even so.
    if not any(each.id in live and each.type.kind == "dtensor" for op in computing for each in op.results[:1]):
        return set()
    for op in reversed(ops):
        for block in op.blocks if op.name == "while" else []:
            live |= {each.id for each, first in zip(block.arguments, op.operands[1:], strict=False) if first in live}
    suspects = [result for op in computing if live.intersection(op.operands) for result in op.results]
    suspects += [result for op in ops for result, source in _copied_flags(op) if source in live]
    return {result.id for result in suspects if result.is_stopped and _is_float(result.type)}


def _copied_flags(op: Op) -> Iterable[tuple[Variable, int]]:
    """A branch's result takes the flag of the first block's, and a loop's that of the initial value."""
    if op.name == "if" and op.blocks:
        return zip(op.results, op.blocks[0].yielded, strict=False)
    return zip(op.results, op.operands[1:], strict=False) if op.name == "while" else ()


def _has_reliable_flags(op: Op) -> bool:
    return not (op.blocks or "array" in op.name or op.name in ("builtin.combine", "assign_out_", "assign_value_"))


def _is_float(type: Type) -> bool:
    return any(map(_is_float, type.parts)) or (type.kind == "dtensor" and type.dtype.startswith(("f", "bf")))
