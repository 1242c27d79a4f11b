"""Which values are one mutable variable, and which of those each op changes.

Paddle's arrays and in-place ops change an operand, also one from outside their region, and later ops often read that
operand rather than the result.
"""

from __future__ import annotations

from eddy.paddle._graph import ABSENT, Block, Op
from eddy.paddle._rules import RULES

# The random key is one more variable, which every draw changes. No file's id is a float.
KEY = 0.5
Id = int | float


def overwritten(op: Op) -> dict[int, int]:
    """For each result that replaces an operand, by position, that operand's id."""
    if op.name in ("batch_norm_", "sync_batch_norm_"):
        is_frozen = op.attributes.get("is_test") and not op.attributes.get("trainable_statistics")
        return {} if is_frozen or op.attributes.get("use_global_stats") else dict(list(enumerate(op.operands))[1:3])
    if op.name in ("assign_out_", "where_"):
        return dict(enumerate(op.operands[1:2]))
    is_in_place = op.name == "array_pop" or (op.name.endswith("_") and op.name not in ("share_data_", "rnn_"))
    return dict(enumerate(op.operands[:1])) if is_in_place else {}


def draws(op: Op) -> bool:
    return op.name in RULES and RULES[op.name].takes("key") and not op.attributes.get("is_test")


class Variables:
    def __init__(self, body: Block) -> None:
        self._same_as: dict[Id, Id] = {}
        for op in body.walk():
            for position, operand in overwritten(op).items():
                for result in op.results[position : position + 1]:
                    self._join(result.id, operand)
            if op.name == "if" and len(op.blocks) == 2:
                for result, a, b in zip(op.results, *(block.yielded for block in op.blocks), strict=False):
                    if self.of(a) == self.of(b):
                        self._join(result.id, a)
            elif op.name == "while" and op.blocks:
                carried = zip(op.operands[1:], op.blocks[0].arguments, op.blocks[0].yielded[1:], strict=False)
                for result, (initial, argument, following) in zip(op.results, carried, strict=False):
                    if self.of(following) == argument.id:
                        self._join(argument.id, initial)
                        self._join(result.id, initial)

    def _join(self, later: Id, earlier: Id) -> None:
        if ABSENT not in (later, earlier):
            self._same_as[later] = self.of(earlier)

    def of(self, id: Id) -> Id:
        """The first value of this one's variable."""
        while id in self._same_as:
            id = self._same_as[id]
        return id

    def changed_in(self, blocks: list[Block]) -> list[Id]:
        """The variables that these blocks change, at any depth. Their own are among them."""
        ops = [op for block in blocks for op in block.walk()]
        changed = [self.of(id) for op in ops for id in overwritten(op).values()]
        return list(dict.fromkeys([*changed, *([KEY] if any(map(draws, ops)) else [])]))
