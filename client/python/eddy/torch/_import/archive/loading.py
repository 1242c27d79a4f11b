"""`eddy.torch.load`."""

from __future__ import annotations

import contextlib
import json
import os
import re
import zipfile
from collections.abc import Mapping
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.export import Dim

from eddy._errors import Error, UnsupportedOpsError
from eddy._importing.errors import Unsupported, bad_model
from eddy._program import Program
from eddy.torch._import import assumptions, signature
from eddy.torch._import.archive import limits, operators
from eddy.torch._import.archive.contents import DTYPES, Archive, example_size, opened
from eddy.torch._import.archive.replay import Mismatch, Replay, variant
from eddy.torch._import.capture import export
from eddy.torch._import.detaching import unseen_changes
from eddy.torch._import.lowering import lowered
from eddy.torch._import.signature import Input, Structure
from eddy.torch._import.translation import Translation

_SYMBOL = re.compile(r"Symbol\('(\w+)'[^()]*\)")


def load(path: str | os.PathLike[str]) -> Program:
    """Makes a program of a .pt2 file that `torch.export.save` has written.

    Unlike `torch.export.load`, it loads no pickle and evaluates no text from the file.

    Raises:
        UnsupportedOpsError: It lists all that Eddy cannot convert.
        InvalidArgumentError: The file is something else, or is damaged.
    """
    with opened(path) as archive:
        try:
            return _program(Archive(path, archive))
        except Error:
            raise
        except (zipfile.BadZipFile, EOFError) as error:
            raise bad_model(path, f"it is truncated or damaged ({error})") from None
        except Mismatch as cause:
            raise bad_model(path, f"its weights do not match its graph: {cause}") from None
        except RecursionError:
            raise bad_model(path, "it is nested too deeply") from None
        except Unsupported as detail:
            raise UnsupportedOpsError({str(detail): 1}) from None
        except Exception as error:
            # PyTorch's operators check the graph, and raise errors of any class.
            raise bad_model(path, f"it is malformed ({type(error).__name__}: {error})") from error


def _program(archive: Archive) -> Program:
    unknown = operators.unknown(archive.model["graph_module"]["graph"])
    if not unknown:
        return _translation(archive).program()
    # The known operators may be refused too, for their operands or for what they are made of.
    with contextlib.suppress(Exception):
        try:
            _translation(archive).program()
        except UnsupportedOpsError as error:
            unknown.update({name: n for name, n in error.counts.items() if not name.startswith(operators.STAND_IN)})
    raise UnsupportedOpsError(unknown)


def _translation(archive: Archive) -> Translation:
    module = archive.model["graph_module"]
    replay, call = Replay(module, archive.weights()), module["module_call_graph"][0]["signature"]
    taken, given = (_structure(json.loads(call[key])[1], module) for key in ("in_spec", "out_spec"))
    specs = [each for each in map(variant, module["signature"]["input_specs"]) if each[0].endswith("_input")]
    named = zip(signature.input_names(taken, call.get("forward_arg_names") or []), specs, strict=True)
    declared = [
        (names, *_declared(spec["arg"], module["graph"])) for names, (kind, spec) in named if kind == "user_input"
    ]

    with FakeTensorMode():
        examples = tuple(_example(dtype, sizes) for _, dtype, sizes in declared)
    shapes = tuple(_dims(dtype, sizes) for _, dtype, sizes in declared)
    with limits.without_folding():
        exported = export(replay, examples, {}, (shapes,) if shapes else None)
        plain = lowered(exported)
    pairs = zip(declared, signature.user_inputs(plain), strict=True)
    inputs = [Input(*names, each.example) for (names, _, _), each in pairs]

    translation = Translation(plain, inputs, signature.output_names(given), replay.original_names)
    translation.refused += unseen_changes(exported)
    formulas = {
        source: _SYMBOL.sub(r"\1", size["as_expr"]["expr_str"])
        for each, (_, _, sizes) in zip(inputs, declared, strict=True)
        for source, size in zip(each.sizes, sizes, strict=False)
        if "as_expr" in size
    }
    translation.named_sizes = _shared_names(inputs, formulas)
    translation.formulas += assumptions.by_argument(archive.model.get("guards_code", []), inputs)
    translation.formulas += _relations(formulas, archive.model["range_constraints"])
    translation.formulas += assumptions.guards(inputs, before_lowering=0)
    return translation


def _structure(spec: Any, module: Any) -> Structure:
    if spec["type"] is None:
        return None
    context = spec["context"]
    if spec["type"] == "collections.namedtuple":
        context = module["treespec_namedtuple_fields"][context]["field_names"]
    elif isinstance(context, str):
        context = json.loads(context)
    has_attributes = spec["type"] == "collections.namedtuple"
    return signature.container(context, [_structure(child, module) for child in spec["children_spec"]], has_attributes)


def _declared(argument: Mapping[str, Any], graph: Any) -> tuple[torch.dtype | None, list[Any]]:
    """A tensor's dtype and sizes, or None and an int's value."""
    kind, value = variant(argument)
    if kind == "as_tensor":
        meta = graph["tensor_values"][value["name"]]
        return DTYPES[meta["dtype"]], meta["sizes"]
    if kind != "as_sym_int":
        raise Unsupported(f"an input ({kind.removeprefix('as_')})")
    return None, [graph["sym_int_values"][value["as_name"]]]


def _example(dtype: torch.dtype | None, sizes: list[Any]) -> torch.Tensor | int:
    shape = [example_size(size) for size in sizes]
    return shape[0] if dtype is None else torch.empty(shape, dtype=dtype, device="cpu")


def _dims(dtype: torch.dtype | None, sizes: list[Any]) -> Any:
    """An input's entry in `dynamic_shapes`."""
    dims = [Dim.AUTO if "as_expr" in size else Dim.STATIC for size in sizes]
    return dims[0] if dtype is None else dims


def _shared_names(inputs: list[Input], formulas: Mapping[str, str]) -> dict[str, str]:
    """The file does not have the names that were given to sizes, but it tells which are equal."""
    defaults, firsts = signature.default_size_names(inputs), dict[str, str]()
    return {source: firsts.setdefault(formula, defaults[source]) for source, formula in formulas.items()}


def _relations(formulas: Mapping[str, str], ranges: Mapping[str, Any]) -> list[str]:
    """The ranges of the sizes, and how some follow from others."""
    symbols = assumptions.definitions(formulas)
    found = [
        f"{source} == {assumptions.SYMBOL.sub(lambda match: symbols.get(match[0], match[0]), formula)}"
        for source, formula in formulas.items()
        if symbols.get(formula) != source
    ]
    for symbol in symbols.keys() & ranges.keys():
        found += assumptions.limits(symbols[symbol], ranges[symbol]["min_val"], ranges[symbol]["max_val"])
    return sorted(found)
