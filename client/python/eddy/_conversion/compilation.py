"""Compiles the rewritten source of a function, once for each code object."""

from __future__ import annotations

import ast
import types
import weakref
from typing import Any

from eddy._conversion.rewrite_expressions import RUNTIME, placed
from eddy._conversion.rewrite_statements import definition, rewrite
from eddy._conversion.source import NoSourceError, find_source, future_flags

_NAME = "@function"
# By the id of the original, since code objects from different files may be equal.
_codes: dict[int, types.CodeType | str] = {}


def _inner_code(code: types.CodeType, name: str) -> types.CodeType:
    return next(each for each in code.co_consts if isinstance(each, types.CodeType) and each.co_name == name)


def _compile(function: types.FunctionType) -> types.CodeType:
    original = function.__code__
    node, class_name = find_source(function)
    # The new function gets the values of these from the old.
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for parameter in ast.walk(node.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    rewrite(node)
    if not isinstance(node, ast.Lambda):
        # Under its own name, it would hide the global that a recursive call means.
        vars(node).update(name=_NAME, decorator_list=[], returns=None, type_params=[])
    # This never runs. It only makes the same variables free.
    inner = ast.Expr(node) if isinstance(node, ast.Lambda) else node
    outer: Any = definition("@scope", [inner], RUNTIME, *original.co_freevars)
    if class_name is not None:
        method, outer = outer, ast.parse(f"class {class_name}: pass").body[0]
        outer.body = [placed(method, node)]
    module = ast.Module([placed(outer, node)], [])
    code: types.CodeType = compile(module, original.co_filename, "exec", future_flags(original), dont_inherit=True)
    for name in filter(None, [class_name, "@scope", getattr(node, "name", "<lambda>")]):
        code = _inner_code(code, name)
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def converted_code(function: types.FunctionType) -> types.CodeType | str:
    """Its free variables are the original's and RUNTIME. A string says why there is none."""
    original = function.__code__
    if (code := _codes.get(id(original))) is None:
        try:
            code = _compile(function)
        except NoSourceError as error:
            code = str(error)
        _codes[id(original)] = code
        weakref.finalize(original, _codes.pop, id(original), None)
    return code
