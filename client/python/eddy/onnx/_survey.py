"""Counts what a model has that Eddy cannot import, as far as that shows without any types."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from eddy._importing.errors import Unsupported, bad_model
from eddy.onnx import _schemas
from eddy.onnx._model import Body, Call, Function, Model
from eddy.onnx._tensors import DTYPES, dtype_name

_DEEPEST = 32
# A few functions that each call the next twice would otherwise never finish.
_MOST_NODES = 10**6


def refusal(model: Model, call: Call, opsets: Mapping[str, int]) -> str | None:
    """The name under which a node is refused, if it is."""
    if call.target in model.functions:
        return None
    domain, op, _ = call.target
    if not domain and domain not in opsets:
        raise bad_model(model.file, "it imports no opset of the default domain")
    try:
        if _schemas.find(domain, op, opsets.get(domain, 1)) is None:
            return call.title
    except Unsupported as detail:
        return f"{call.title} ({detail})"
    for attribute in call.proto.attribute:
        is_dtype = attribute.name in ("to", "dtype", "output_datatype", "output_dtype")
        number = attribute.i if is_dtype else attribute.t.data_type
        if number and number not in DTYPES:
            return f"{call.title} ({dtype_name(number)})"
    return None


def survey(model: Model, body: Body) -> Counter[str]:
    """The nodes of a function count once for each call."""
    found: dict[Function, tuple[Counter[str], int]] = {}

    def count(body: Body, opsets: Mapping[str, int], callers: tuple[Function, ...]) -> tuple[Counter[str], int]:
        counts: Counter[str] = Counter()
        nodes = 0
        for each in body.nested():
            for name in each.used() & each.initializers.keys():
                if (number := each.initializers[name].data_type) not in DTYPES:
                    counts[f"initializer ({dtype_name(number)})"] += 1
            for call in each.calls:
                nodes += 1
                if refused := refusal(model, call, opsets):
                    counts[refused] += 1
                elif function := model.functions.get(call.target):
                    if function in callers:
                        raise bad_model(model.file, f"the function {call.title!r} calls itself")
                    if len(callers) == _DEEPEST:
                        raise bad_model(model.file, f"its functions are nested more than {_DEEPEST} deep")
                    if function not in found:
                        found[function] = count(function.body, function.opsets, (*callers, function))
                    counts += found[function][0]
                    nodes += found[function][1]
        if nodes > _MOST_NODES:
            raise bad_model(model.file, f"with its functions expanded, it has more than {_MOST_NODES} nodes")
        return counts, nodes

    return count(body, model.opsets, ())[0]
