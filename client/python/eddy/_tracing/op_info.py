"""The form of a row of the op table."""

from typing import NamedTuple


class OperandInfo(NamedTuple):
    name: str
    kind: str
    variadic: bool


class OpInfo:
    """One op. `operands` is written as in "x:data *sizes:size", where a star marks an operand that is repeated."""

    def __init__(self, rule: str, operands: str, dtype_set: str, result_dtype: str) -> None:
        self.rule = rule
        self.dtype_set = dtype_set
        self.result_dtype = result_dtype
        fields = (operand.split(":") for operand in operands.split())
        self._operands = [OperandInfo(name.lstrip("*"), kind, name.startswith("*")) for name, kind in fields]
        self._variadic = sum(operand.variadic for operand in self._operands)

    def operands(self, count: int) -> list[OperandInfo]:
        """What each of `count` operands is."""
        if not self._variadic:
            return self._operands
        repeats = (count - len(self._operands)) // self._variadic + 1
        return [operand for operand in self._operands for _ in range(repeats if operand.variadic else 1)]
