"""Reads export's formulas about sizes, as Python or as SymPy writes them. They may come from a file, and never run."""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping
from typing import Any

from eddy._importing.errors import Unsupported
from eddy.torch._import.numbers import FUNCTIONS

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Not: "not",
    ast.And: "and_",
    ast.Or: "or_",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_ALIASES = {
    "Add": "add",
    "Mul": "mul",
    "Pow": "pow",
    "PowByNatural": "pow",
    "Max": "max",
    "Min": "min",
    "Integer": "pos",
    "FloorDiv": "floordiv",
    "CleanDiv": "floordiv",
    "Mod": "mod",
    "PythonMod": "mod",
}


def evaluate(text: str, sizes: Mapping[str, Any]) -> Any:
    """`sizes` has an int or a traced scalar for each symbol, and for each source such as "L['x'].size()[0]"."""
    try:
        return _value(ast.parse(text, mode="eval").body, sizes)
    except (SyntaxError, RecursionError, MemoryError):
        raise Unsupported("a formula that cannot be parsed") from None


def _value(node: ast.expr, sizes: Mapping[str, Any]) -> Any:
    def apply(name: str, *operands: ast.expr) -> Any:
        values = [_value(operand, sizes) for operand in operands]
        return (
            functools.reduce(FUNCTIONS[name], values) if len(values) > 2 and name != "ite" else FUNCTIONS[name](*values)
        )

    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name() | ast.Subscript() | ast.Attribute() if ast.unparse(node) in sizes:
            return sizes[ast.unparse(node)]
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return apply(_OPERATORS[type(node.op)], node.left, node.right)
        case ast.UnaryOp() if type(node.op) in _OPERATORS:
            return apply(_OPERATORS[type(node.op)], node.operand)
        case ast.BoolOp():
            return apply(_OPERATORS[type(node.op)], *node.values)
        case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
            sides = [_value(side, sizes) for side in (node.left, *node.comparators)]
            links = zip(node.ops, sides, sides[1:], strict=False)
            return functools.reduce(FUNCTIONS["and_"], (FUNCTIONS[_OPERATORS[type(op)]](a, b) for op, a, b in links))
        case ast.IfExp():
            return apply("ite", node.test, node.body, node.orelse)
        case ast.Call(keywords=[]) if (name := _function_name(node.func)) in FUNCTIONS and name != "sum":
            return apply(name, *node.args)
    raise Unsupported(f"{ast.unparse(node)[:80]} in a formula")


def _function_name(function: ast.expr) -> str:
    name = ast.unparse(function)
    for prefix in ("math.", "torch.sym_", "torch._sym_"):
        name = name.removeprefix(prefix)
    return _ALIASES.get(name, name)
