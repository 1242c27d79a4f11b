"""Finds the syntax tree that a function was compiled from."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

FunctionNode: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# How these are compiled depends on the rest of the module, which a notebook compiles a statement at a time.
_INCIDENTAL = ("PUSH_NULL", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "EXTENDED_ARG", "NOP")


class NoSourceError(Exception):
    pass


class Source(NamedTuple):
    node: FunctionNode
    # The innermost class around it, which mangles its private names.
    class_name: str | None


def future_flags(code: types.CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """It, and all that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def _gist(code: types.CodeType) -> list[Any]:
    gist: list[Any] = []
    for each in codes_in(code):
        gist.append(each.co_names)
        for step in dis.get_instructions(each):
            if step.opname not in _INCIDENTAL:
                is_place = step.opcode in dis.hasjrel or isinstance(step.argval, types.CodeType)
                value = sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else repr(step.argval)
                gist.append((step.opname, None if is_place else value))
    return gist


@functools.lru_cache(maxsize=32)
def _parsed(text: str, flags: int) -> tuple[ast.Module, types.CodeType]:
    # Python has warned of these already.
    with warnings.catch_warnings(action="ignore"):
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        tree = compile(text, "<source>", "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        return tree, compile(tree, "<source>", "exec", flags, dont_inherit=True)


def _candidates(tree: ast.Module, code: types.CodeType) -> Iterator[Source]:
    """The outer ones first."""
    pending: list[tuple[ast.AST, str | None]] = [(tree, None)]
    while pending:
        node, class_name = pending.pop()
        if isinstance(node, FunctionNode) and getattr(node, "name", "<lambda>") == code.co_name:
            first_line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            if first_line == code.co_firstlineno and _spans(node, code):
                yield Source(node, class_name)
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]


def _spans(node: FunctionNode, code: types.CodeType) -> bool:
    """Tells apart the lambdas of one line."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    places = [each.positions for each in dis.get_instructions(code) if not each.opname.startswith("RETURN_VALUE")]
    starts = [(at.lineno or 0, at.col_offset or 0) for at in places if at and at.end_col_offset]
    first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return bool(starts) and all(first <= start < last for start in starts)


def _look_up(function: types.FunctionType) -> Source:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text:
        raise NoSourceError(f"Python has kept no source for {code.co_filename}; put it in a file or a notebook")
    changed = NoSourceError(f"{code.co_filename} has changed since it was imported; import it again")
    try:
        tree, module = _parsed(text, future_flags(code))
    except (SyntaxError, ValueError):
        raise changed from None
    # pytest compiles its own assertions into a test's functions.
    is_rewritten = any("@pytest_ar" in each.co_names for each in codes_in(code))
    namesakes = (each for each in codes_in(module) if each.co_firstlineno == code.co_firstlineno)
    found = list(_candidates(tree, code))
    if not found or not (is_rewritten or _gist(code) in map(_gist, namesakes)):
        raise changed
    return copy.deepcopy(found[-1])


def remember(function: object) -> None:
    """Reads the function's file now, before anyone edits it."""
    if isinstance(function, types.FunctionType):
        linecache.getlines(function.__code__.co_filename, function.__globals__)


def find_source(function: types.FunctionType) -> Source:
    """A tree that the caller may change. Raises NoSourceError rather than give that of other code."""
    try:
        return _look_up(function)
    except NoSourceError:
        linecache.checkcache(function.__code__.co_filename)
        return _look_up(function)
