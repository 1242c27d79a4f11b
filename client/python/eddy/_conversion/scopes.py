"""What a function's own statements do, leaving out those of the functions and classes in it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from eddy._conversion.source import FunctionNode

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# These see the variables of the frame that calls them.
_INTROSPECTIVE = ("locals", "vars", "dir", "eval", "exec")


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            body = node.body if isinstance(node.body, list) else [node.body]
            pending += [child for child in ast.iter_child_nodes(node) if child not in body]
        else:
            # A comprehension's targets are its own.
            target = node.target if isinstance(node, ast.comprehension) else None
            pending += [child for child in ast.iter_child_nodes(node) if child is not target]


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.MatchMapping):
        return node.rest
    return node.name if isinstance(node, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) else None


def may_jump(statement: ast.AST, in_loop: bool = False) -> bool:
    """Whether it has a return, or a break or a continue of a loop around it."""
    if isinstance(statement, ast.Return | ast.Break | ast.Continue):
        return isinstance(statement, ast.Return) or not in_loop
    if isinstance(statement, (*_DEFINITIONS, ast.expr)):
        return False
    body = statement.body if isinstance(statement, ast.For | ast.While) else []
    return any(may_jump(child, in_loop or child in body) for child in ast.iter_child_nodes(statement))


def futile_updates(loop: ast.For) -> set[ast.AST]:
    """Each `x += y` of the loop's own variable that nothing reads, and so can only be meant to change x in place."""
    targets = {node.id for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    updates = (node for node in nodes if isinstance(node, ast.AugAssign))
    return {node for node in updates if isinstance(node.target, ast.Name) and node.target.id in targets - read}


@dataclass(frozen=True)
class Scope:
    """
    Attributes:
        own: Its local variables, parameters included.
        is_movable: Its code keeps its meaning when parts of it are moved into inner functions.
        has_control_flow: It is movable, and has an `if`, a `while` or a `for`.
    """

    own: list[str]
    nonlocals: list[str]
    globals: list[str]
    first_parameter: str | None
    is_movable: bool
    has_control_flow: bool


def scope_of(function: FunctionNode) -> Scope:
    nodes = list(own_nodes(function.body if isinstance(function.body, list) else [function.body]))
    nonlocals = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    globals_ = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    parameters = {each.arg for each in [*positional, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg] if each}
    bound = parameters.union(filter(None, map(_name_bound_by, nodes)))

    def is_tied_to_frame(node: ast.AST) -> bool:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _INTROSPECTIVE:
            return node.func.id in ("eval", "exec") or not node.args
        is_lambdas_variable = isinstance(node, ast.NamedExpr) and isinstance(function, ast.Lambda)
        return is_lambdas_variable or isinstance(node, ast.Yield | ast.YieldFrom)

    is_movable = not isinstance(function, ast.AsyncFunctionDef) and not any(map(is_tied_to_frame, nodes))
    return Scope(
        own=sorted(bound - nonlocals - globals_),
        nonlocals=sorted(nonlocals),
        globals=sorted(globals_),
        first_parameter=positional[0].arg if positional else None,
        is_movable=is_movable,
        has_control_flow=is_movable and any(isinstance(node, ast.If | ast.While | ast.For) for node in nodes),
    )
