"""Rewrites expressions into calls of runtime.py, which sees the values and so can tell Python's from traced ones."""

from __future__ import annotations

import ast
from typing import Any, TypeVar

from eddy._conversion.scopes import Scope

# No variable of the user's can have this name.
RUNTIME = "@eddy"
_N = TypeVar("_N", bound=ast.AST)


def placed(node: _N, at: Any) -> _N:
    """Gives new nodes the place where `at` starts, which is then the line of their ops and errors."""
    pending: list[ast.AST] = [node]
    while pending:
        each: Any = pending.pop()
        if "lineno" in each._attributes:
            if hasattr(each, "lineno"):
                continue
            each.lineno = each.end_lineno = at.lineno
            each.col_offset = each.end_col_offset = at.col_offset
        pending += ast.iter_child_nodes(each)
    return node


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def call(owner: str, method: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    return placed(ast.Call(ast.Attribute(load(owner), method, ast.Load()), list(arguments), []), at)


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def delayed(body: ast.expr, *names: str) -> ast.expr:
    return ast.Lambda(parameters(*names), body)


class ExpressionRewriter(ast.NodeTransformer):
    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def _read(self, node: ast.expr) -> ast.expr:
        is_load = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return call(RUNTIME, "read", node, node) if is_load else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._read(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr in ("shape", "size") and isinstance(node.ctx, ast.Load):
            return call(RUNTIME, "sizes", node, node.value, ast.Constant(node.attr))
        return self._read(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = call(RUNTIME, "indexable", node, node.value)
        return self._read(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_super = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
        if is_super and self.scope.first_parameter:
            node.args = [placed(load(name), node) for name in ("__class__", self.scope.first_parameter)]
        takes_all = isinstance(node.func, ast.Name) and node.func.id in ("sum", "min", "max", "list")
        if takes_all and node.args and isinstance(items := node.args[0], ast.GeneratorExp):
            node.args[0] = placed(ast.ListComp(items.elt, items.generators), items)
        self.generic_visit(node)
        node.func = call(RUNTIME, "callee", node, node.func)
        return self._read(node)

    def condition(self, node: ast.expr) -> ast.expr:
        """For where only its truth matters, so that the operands of `and` and `or` may be of any types."""
        if isinstance(node, ast.BoolOp) and self.scope.is_movable:
            return self._short_circuit(node, [self.condition(value) for value in node.values])
        return call(RUNTIME, "truth", node, self.visit(node))

    def _short_circuit(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        *others, result = values
        for value in reversed(others):
            result = call(RUNTIME, "both" if isinstance(node.op, ast.And) else "either", node, value, delayed(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return self._short_circuit(node, node.values) if self.scope.is_movable else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return call(RUNTIME, "negation", node, self.condition(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not self.scope.is_movable:
            return self.generic_visit(node)
        choices = [delayed(self.visit(each)) for each in (node.body, node.orelse)]
        return call(RUNTIME, "choose", node, self.condition(node.test), *choices)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1 or not self.scope.is_movable:
            return node
        links = [
            ast.Tuple([delayed(ast.Compare(load("a"), [op], [load("b")]), "a", "b"), delayed(right)], ast.Load())
            for op, right in zip(node.ops, node.comparators, strict=True)
        ]
        return call(RUNTIME, "chain", node, node.left, *links)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        self.generic_visit(node)
        if not self.scope.is_movable:
            return node
        # Within a lambda, := would make a variable of the lambda's.
        return call(RUNTIME, "assign", node, delayed(load(node.target.id)), node.value)

    def _over_items(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        first = node.generators[0]
        iterable, first.iter = first.iter, placed(load("@items"), first.iter)
        return call(RUNTIME, "comprehend", iterable, iterable, delayed(node, "@items"))

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        return self._over_items(node) if self.scope.is_movable else node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        if not self.scope.is_movable:
            return self.generic_visit(node)
        first, *others = node.generators
        if not first.ifs and not others:
            self.generic_visit(node)
            return self._over_items(node)
        # Each item of the first `for` adds a list, whose length may depend on data.
        rest = placed(ast.ListComp(node.elt, others) if others else ast.List([node.elt], ast.Load()), node)
        test = placed(ast.BoolOp(ast.And(), [*first.ifs, ast.Constant(True)]), node)
        part = call(RUNTIME, "items_if", node, self.condition(test), delayed(self.visit(rest)))
        loops = [(self.visit(first.target), self.visit(first.iter)), (ast.Name("@item", ast.Store()), part)]
        return self._over_items(
            placed(ast.ListComp(load("@item"), [ast.comprehension(*x, [], 0) for x in loops]), node)
        )

    def _unchanged(self, node: ast.AST) -> ast.AST:
        return node

    # Annotations and patterns only look like expressions. A class's methods are converted when they are called.
    visit_arg = visit_ClassDef = visit_MatchValue = visit_MatchClass = visit_MatchMapping = _unchanged
