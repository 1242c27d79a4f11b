"""Rewrites a function so that each of its blocks is an inner function, which a Frame runs or traces.

if x > 0:               def <block 1>():
    return x                nonlocal x
x += 1                      return @frame.returns(x)
                        @frame.branch(x > 0, <block 1>, None)
                        def <block 2>():
                            nonlocal x
                            x = x + 1
                        @frame.proceed(<block 2>)
"""

from __future__ import annotations

import ast
import copy
import itertools
from typing import Any

from eddy._conversion.rewrite_expressions import RUNTIME, ExpressionRewriter, call, delayed, load, parameters, placed
from eddy._conversion.scopes import Scope, futile_updates, may_jump, scope_of
from eddy._conversion.source import FunctionNode

_FRAME = "@frame"


def definition(name: str, body: list[ast.stmt], *names: str) -> ast.FunctionDef:
    # The fields differ between versions of Python.
    node: Any = ast.parse("def f(): pass").body[0]
    for attribute in node._attributes:
        delattr(node, attribute)
    node.name, node.args, node.body = name, parameters(*names), body
    function: ast.FunctionDef = node
    return function


def _store(name: str) -> ast.expr:
    return ast.Name(name, ast.Store())


def _do(owner: str, method: str, at: ast.AST, *arguments: ast.expr) -> ast.stmt:
    return placed(ast.Expr(call(owner, method, at, *arguments)), at)


def rewrite(function: FunctionNode) -> None:
    """Changes its body."""
    rewriter = _Rewriter(scope_of(function))
    if isinstance(function, ast.Lambda):
        function.body = rewriter.visit(function.body)
    else:
        function.body = rewriter.whole_body(function)


class _Rewriter(ExpressionRewriter):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._numbers = itertools.count(1)
        self._futile: set[ast.AST] = set()

    def whole_body(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
        scope, docstring = self.scope, function.body[: ast.get_docstring(function) is not None]
        head = self._declarations(scope.nonlocals)
        if scope.own:
            # It never runs, but makes them variables of this function and not of its blocks.
            head.append(ast.If(ast.Constant(False), [ast.Assign(list(map(_store, scope.own)), ast.Constant(0))], []))
        if not scope.has_control_flow:
            return [*docstring, *(placed(each, function) for each in head), *self._statements(function.body)]
        variables = delayed(ast.Tuple(list(map(load, scope.own)), ast.Load()))
        head.append(ast.Assign([_store(_FRAME)], call(RUNTIME, "Frame", function, variables)))
        body = self._block(head, self._statements(function.body), function)
        last = placed(ast.Return(call(_FRAME, "run", function.body[-1], body)), function.body[-1])
        return [*docstring, *(placed(each, function) for each in head), last]

    def _declarations(self, nonlocals: list[str]) -> list[ast.stmt]:
        kinds = [(ast.Nonlocal, nonlocals), (ast.Global, self.scope.globals)]
        return [kind(list(names)) for kind, names in kinds if names]

    def _block(self, before: list[ast.stmt], body: list[ast.stmt], at: ast.AST, *names: str) -> ast.expr:
        """Defines a function in `before`, and returns its name."""
        if not body:
            return ast.Constant(None)
        name = f"<block {next(self._numbers)}>"
        declarations = self._declarations([*self.scope.own, *self.scope.nonlocals])
        before.append(placed(definition(name, [*declarations, *body], *names), at))
        return load(name)

    def _guarded(self, body: list[ast.stmt], at: ast.AST) -> list[ast.stmt]:
        """Runs only on the paths that have not jumped."""
        guard: list[ast.stmt] = []
        guard.append(_do(_FRAME, "proceed", at, self._block(guard, body, at)))
        return guard

    def _statements(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        # Each part but the last ends in a statement that may jump. The guards follow one another, and do not nest.
        parts: list[list[ast.stmt]] = [[]]
        for statement in statements:
            parts[-1].append(statement)
            if self.scope.has_control_flow and may_jump(statement):
                parts.append([])
        rewritten: list[ast.stmt] = []
        for part in filter(None, parts):
            results = map(self.visit, part)
            body = [each for result in results for each in (result if isinstance(result, list) else [result])]
            rewritten += self._guarded(body, part[0]) if rewritten else body
        return rewritten

    def generic_visit(self, node: ast.AST) -> ast.AST:
        blocks = {
            name: value
            for name, value in ast.iter_fields(node)
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt)
        }
        for name in blocks:
            setattr(node, name, [])
        super().generic_visit(node)
        for name, statements in blocks.items():
            setattr(node, name, self._statements(statements))
        return node

    def _function(self, node: FunctionNode) -> ast.AST:
        self.visit(node.args)
        rewrite(node)
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _function

    def _declaration(self, node: ast.stmt) -> ast.stmt:
        return placed(ast.Pass(), node)

    visit_Global = visit_Nonlocal = _declaration

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        if not self.scope.has_control_flow:
            return self.generic_visit(node)
        result: list[ast.stmt] = []
        blocks = [self._block(result, self._statements(each), node) for each in (node.body, node.orelse)]
        return [*result, _do(_FRAME, "branch", node, self.condition(node.test), *blocks)]

    def visit_While(self, node: ast.While) -> ast.AST | list[ast.stmt]:
        if not self.scope.has_control_flow:
            return self.generic_visit(node)
        result: list[ast.stmt] = []
        blocks = [self._block(result, self._statements(each), node) for each in (node.body, node.orelse)]
        return [*result, _do(_FRAME, "repeat", node, delayed(self.condition(node.test)), *blocks)]

    def visit_For(self, node: ast.For) -> ast.AST | list[ast.stmt]:
        if not self.scope.has_control_flow:
            return self.generic_visit(node)
        result: list[ast.stmt] = []
        self._futile |= futile_updates(node)
        binding = placed(ast.Assign([node.target], load("@item")), node)
        body = self._block(result, self._statements([binding, *node.body]), node, "@item")
        otherwise = self._block(result, self._statements(node.orelse), node)
        is_temporary = ast.Constant(isinstance(node.iter, ast.Call | ast.GeneratorExp))
        return [*result, _do(_FRAME, "each", node, self.visit(node.iter), is_temporary, body, otherwise)]

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if self.scope.has_control_flow:
            node.value = call(_FRAME, "returns", node, node.value or ast.Constant(None))
        return node

    def _jump(self, node: ast.Break | ast.Continue) -> ast.AST:
        method = "breaks" if isinstance(node, ast.Break) else "continues"
        return placed(ast.Return(call(_FRAME, method, node)), node) if self.scope.has_control_flow else node

    visit_Break = visit_Continue = _jump

    def _try(self, node: ast.Try | ast.TryStar) -> ast.AST:
        has_frame, body_may_jump = self.scope.has_control_flow, any(map(may_jump, node.body))
        self.generic_visit(node)
        for handler in node.handlers:
            frame = load(_FRAME) if has_frame else ast.Constant(None)
            handler.body.insert(0, _do(RUNTIME, "caught", handler, frame))
        if has_frame and body_may_jump and node.orelse:
            node.orelse = self._guarded(node.orelse, node.orelse[0])
        if has_frame and node.finalbody:
            first, body, node.finalbody = node.finalbody[0], node.finalbody, []
            node.finalbody.append(_do(_FRAME, "regardless", first, self._block(node.finalbody, body, first)))
        return node

    visit_Try = visit_TryStar = _try

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        if not self.scope.is_movable:
            return self.generic_visit(node)
        text = ast.Constant(ast.unparse(node.test))
        message = delayed(self.visit(node.msg)) if node.msg else ast.Constant(None)
        # It stays an assert, which python -O leaves out.
        return placed(ast.Assert(call(RUNTIME, "assertion", node, self.condition(node.test), text, message)), node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        node.exc = node.exc and call(RUNTIME, "raised", node, self.message(node.exc))
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        target, *others = node.targets
        if not others and isinstance(target, ast.Tuple | ast.List):
            is_open = any(isinstance(each, ast.Starred) for each in target.elts)
            node.value = call(
                RUNTIME, "unpacked", node, node.value, ast.Constant(None if is_open else len(target.elts))
            )
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return self.visit(placed(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        # Each part of the target is evaluated once.
        target: Any = node.target
        steps: list[ast.stmt] = []
        if not isinstance(target, ast.Name):
            steps.append(ast.Assign([_store("@owner")], self.visit(target.value)))
            target.value = placed(load("@owner"), node)
        if isinstance(target, ast.Subscript):
            key = ast.Subscript(ast.Attribute(load(RUNTIME), "KEY", ast.Load()), self.visit(target.slice), ast.Load())
            steps.append(ast.Assign([_store("@key")], key))
            target.slice = placed(load("@key"), node)
        (current := copy.deepcopy(target)).ctx = ast.Load()
        facts = [ast.Constant(type(node.op).__name__), self.visit(current), self.visit(node.value)]
        value = call(RUNTIME, "update", node, *facts, ast.Constant(node not in self._futile))
        return [placed(each, node) for each in (*steps, ast.Assign([self.visit(target)], value))]

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        node.subject = call(RUNTIME, "subject", node, node.subject)
        return node
