"""Rewrites expressions into calls of functions that see the values, and so can tell Python's from traced ones."""

from __future__ import annotations

import ast
from typing import Any, TypeVar

from eddy._conversion.scopes import Scope

# No variable of the user's can have this name.
RUNTIME = "@eddy"
_PRINTERS = ("print", "debug", "info", "warn", "warning", "error")
_COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "unequal",
    ast.Is: "identical",
    ast.IsNot: "identical",
    ast.In: "contained",
    ast.NotIn: "contained",
}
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


def _comparison(left: ast.expr, op: ast.cmpop, right: ast.expr, at: ast.AST) -> ast.expr:
    if (name := _COMPARISONS.get(type(op))) is None:
        return placed(ast.Compare(left, [op], [right]), at)
    result = call(RUNTIME, name, at, left, right)
    return call(RUNTIME, "negation", at, result) if isinstance(op, ast.IsNot | ast.NotIn) else result


class ExpressionRewriter(ast.NodeTransformer):
    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return call(RUNTIME, "variable", node, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            return call(
                RUNTIME, "attribute", node, owner, delayed(ast.Attribute(load("a"), node.attr, ast.Load()), "a")
            )
        node.value = call(RUNTIME, "writable", node, owner, ast.Constant(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = call(RUNTIME, "indexable", node, node.value)
        return call(RUNTIME, "read", node, node) if isinstance(node.ctx, ast.Load) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Add | ast.Mult):
            return node
        return call(RUNTIME, "binary", node, ast.Constant(type(node.op).__name__), node.left, node.right)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        node.value = call(RUNTIME, "formatted", node, node.value)
        return node

    def message(self, node: ast.expr) -> ast.expr:
        return call(RUNTIME, "message", node, delayed(node)) if self.scope.is_movable else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_super = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
        if is_super and self.scope.first_parameter:
            node.args = [placed(load(name), node) for name in ("__class__", self.scope.first_parameter)]
        takes_all = isinstance(node.func, ast.Name) and node.func.id in ("sum", "min", "max", "list")
        if takes_all and node.args and isinstance(items := node.args[0], ast.GeneratorExp):
            node.args[0] = placed(ast.ListComp(items.elt, items.generators), items)
        is_for_people = getattr(node.func, "id", getattr(node.func, "attr", "")) in _PRINTERS
        self.generic_visit(node)
        node.func = call(RUNTIME, "callee", node, node.func)
        return self.message(node) if is_for_people else call(RUNTIME, "read", node, node)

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
        if len(node.ops) == 1:
            return _comparison(node.left, node.ops[0], node.comparators[0], node)
        if not self.scope.is_movable:
            return node
        links = [
            ast.Tuple([delayed(_comparison(load("a"), op, load("b"), node), "a", "b"), delayed(right)], ast.Load())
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
        return call(
            RUNTIME,
            "comprehend" if isinstance(node, ast.ListComp) else "generate",
            iterable,
            iterable,
            delayed(node, "@items"),
        )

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
