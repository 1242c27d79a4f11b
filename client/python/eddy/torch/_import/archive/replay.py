"""A module that calls a file's operators one by one, so that it can be exported again.

Export generates Python code from names, so none of the file's is given to it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from eddy._errors import UnsupportedOpsError
from eddy.torch._import.archive import limits, operators
from eddy.torch._import.archive.contents import DTYPES, STRIDED, example_size
from eddy.torch._import.interpreter import own_frame
from eddy.torch._import.node_notes import PLACE, annotating

_FORMATS = {1: torch.contiguous_format, 2: torch.channels_last, 3: torch.channels_last_3d, 4: torch.preserve_format}
_LITERALS = {"as_int": int, "as_float": float, "as_bool": bool, "as_string": str}
_KEYWORD = 2
_WEIGHTS = ("parameter", "buffer", "tensor_constant")


class Mismatch(Exception):
    """A file's weights are not those of its graph."""


def variant(union: Mapping[str, Any]) -> tuple[str, Any]:
    ((kind, value),) = union.items()
    return kind, value


class Replay(torch.nn.Module):
    """It takes the graph's user inputs but for the constant ones, and returns its user outputs.

    Attributes:
        original_names: The file's name for each of its own parameters and buffers.
    """

    def __init__(self, graph_module: Any, weights: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self.original_names: dict[str, str] = {}
        # A closure, since export would copy and compare an attribute.
        self._graph_module: Callable[[], Any] = lambda: graph_module
        self._own_names: dict[str, str] = {}
        specs = map(variant, graph_module["signature"]["input_specs"])
        for kind, spec in (each for each in specs if each[0] not in ("user_input", "constant_input")):
            if kind not in _WEIGHTS:
                raise UnsupportedOpsError({f"an input ({kind})": 1})
            name, own = spec[f"{kind}_name"], f"w{len(self.original_names)}"
            if name not in weights:
                raise Mismatch(f"the graph needs the weight {name!r}, which the file lacks")
            x, meta = weights[name], graph_module["graph"]["tensor_values"][spec["arg"]["name"]]
            dtype, shape = DTYPES[meta["dtype"]], [size["as_int"] for size in meta["sizes"]]
            if (dtype, shape) != (x.dtype, list(x.shape)):
                raise Mismatch(f"the graph needs {name!r} as {dtype} {shape}, but it is {x.dtype} {list(x.shape)}")
            self.original_names[own], self._own_names[name] = name, own
            if kind == "parameter":
                self.register_parameter(own, torch.nn.Parameter(x, bool(meta["requires_grad"])))
            elif kind == "buffer":
                self.register_buffer(own, x)
            else:
                setattr(self, own, x)

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        graph, signature = (self._graph_module()[key] for key in ("graph", "signature"))
        given, arguments, by_name = iter(inputs), [], {}
        for kind, spec in map(variant, signature["input_specs"]):
            x = next(given) if kind == "user_input" else None
            if isinstance(x, torch.Tensor):
                by_name[spec["arg"]["as_tensor"]["name"]] = x
            arguments.append(getattr(self, self._own_names[spec[f"{kind}_name"]]) if kind in _WEIGHTS else x)
        results = list(zip(map(variant, signature["output_specs"]), _run(graph, *arguments), strict=True))
        own = [y.clone() if isinstance(y, torch.Tensor) else y for (kind, _), y in results if kind == "user_output"]
        for (kind, spec), y in results:
            if kind in ("buffer_mutation", "parameter_mutation"):
                with torch.no_grad():
                    getattr(self, self._own_names[spec[f"{kind.partition('_')[0]}_name"]]).copy_(y)
            elif kind == "user_input_mutation":
                by_name[spec["user_input_name"]].copy_(y)
            elif kind != "user_output":
                raise UnsupportedOpsError({f"an output ({kind})": 1})
        return tuple(own)


def _run(graph: Any, *arguments: Any) -> Any:
    values: dict[str, Any] = {}
    _bind(graph["inputs"], arguments, values)
    for node in graph["nodes"]:
        args = [_value(each["arg"], values) for each in node["inputs"] if each["kind"] != _KEYWORD]
        kwargs = {each["name"]: _value(each["arg"], values) for each in node["inputs"] if each["kind"] == _KEYWORD}
        result, outputs = _call(graph, node, args, kwargs), node["outputs"]
        is_several = isinstance(result, list | tuple) and not (len(outputs) == 1 and "as_tensors" in outputs[0])
        _bind(outputs, result if is_several else [result][: len(outputs)], values)
    results = tuple(_value(output, values) for output in graph["outputs"])
    return results[0] if graph.get("is_single_tensor_return") else results


def _call(graph: Any, node: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if node["target"] == operators.SET_GRAD:
        with torch.set_grad_enabled(args[0]):
            return args[1](*args[2:])
    if node["target"] == operators.AUTOCAST:
        device, dtype, is_enabled, _, body, *operands = args
        if device != "cpu" and is_enabled:
            raise UnsupportedOpsError({"autocast (for another device than the CPU)": 1})
        with torch.autocast("cpu", dtype, is_enabled):
            return body(*operands)
    function = operators.find(node["target"])
    if function is None:
        operands = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        results = [_stand_in(graph, output, operands) for output in node["outputs"]]
        return results[0] if len(results) == 1 else results
    if isinstance(function, torch._ops.OpOverload):
        named = sum(len(output.get("as_tensors", ())) for output in node["outputs"])
        limits.check_parts(function, args, kwargs, named)
    if node["target"].startswith("torch.ops.higher_order."):
        args = [tuple(each) if isinstance(each, list) else each for each in args]
    with annotating(PLACE, own_frame(node["metadata"].get("stack_trace"))):
        return function(*args, **kwargs)


def _stand_in(graph: Any, output: Any, operands: list[torch.Tensor]) -> Any:
    kind, value = variant(output)
    if kind == "as_tensors":
        return [_stand_in(graph, {"as_tensor": each}, operands) for each in value]
    if kind != "as_tensor":
        return 1
    meta = graph["tensor_values"][value["name"]]
    return operators.stand_in(operands, [example_size(size) for size in meta["sizes"]], DTYPES[meta["dtype"]])


def _bind(targets: Sequence[Any], results: Sequence[Any], values: dict[str, Any]) -> None:
    for (kind, target), result in zip(map(variant, targets), results, strict=True):
        if kind == "as_tensors":
            values.update(zip((each["name"] for each in target), result, strict=True))
        elif kind == "as_tensor":
            values[target["name"]] = result
        elif kind.startswith("as_sym_") and "as_name" in target:
            values[target["as_name"]] = result


def _value(argument: Mapping[str, Any], values: Mapping[str, Any]) -> Any:
    kind, value = variant(argument)
    if kind in _LITERALS:
        return _LITERALS[kind](value)
    match kind:
        case "as_none":
            return None
        case "as_tensor":
            return values[value["name"]]
        case "as_name":
            return values[value]
        case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
            return _value(value, values)
        case "as_scalar_type":
            return DTYPES[value]
        case "as_memory_format":
            return _FORMATS[value]
        case "as_layout" if value == STRIDED:
            return torch.strided
        case "as_device":
            return torch.device("cpu")
        case "as_graph":
            return lambda *arguments: _run(value["graph"], *arguments)
        case "as_int_lists":
            return [_value({"as_ints": item}, values) for item in value]
        case _ if kind.endswith("s") and isinstance(value, list):
            return [_value({kind.removesuffix("s"): item}, values) for item in value]
    raise UnsupportedOpsError({f"an argument ({kind.removeprefix('as_')})": 1})
