"""Finds a model's files, and makes a program of them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from eddy._dtypes import Array, Kind, int64
from eddy._errors import Error
from eddy._importing.errors import bad_model
from eddy._importing.pruning import prune
from eddy._program import Program
from eddy._specs import Spec
from eddy._trace import trace
from eddy._tracing.graph import current_graph
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import Traced
from eddy.paddle._dtypes import BY_NAME
from eddy.paddle._element_types import Retrace
from eddy.paddle._graph import Block, Op, is_name, read_graph
from eddy.paddle._interpreter import Interpreter
from eddy.paddle._mutation import KEY, Id
from eddy.paddle._refusals import INPUTS, Refusals
from eddy.paddle._weights import read_weights

_OLD_FORMAT = (
    "it is a .pdmodel, the format before Paddle 3; save the model again with Paddle 3's paddle.jit.save, "
    "which writes a .json"
)


def load(path: str | os.PathLike[str], *, weights: bool = True) -> Program:
    """Makes a program of what `paddle.jit.save` wrote. No server is needed.

    Args:
        path: The prefix that the model was saved under, its .json file, or a folder that holds one model.
        weights: If False, no weights file is read, and the parameters are plain inputs.

    Raises:
        UnsupportedOpsError: Counts the ops that Eddy cannot import.
        InvalidArgumentError: A file is missing or malformed, or the weights do not match the graph.
    """
    file = _graph_file(Path(path))
    body = read_graph(file)
    refusals = Refusals(body)
    sources = _sources(file, [op for op in body.ops if op not in refusals])
    specs = {name: _spec(file, name, op) for name, op in sources.items()}
    stored = {name: specs[name] for name, op in sources.items() if op.results[0].is_persistable}
    parameters = read_weights(file.with_suffix(".pdiparams"), stored) if weights and stored and not refusals else {}
    for loss in _lost_in_saving(body, sources):
        warnings.warn(f"{file}: {loss}", stacklevel=2)

    interpreter = Interpreter(str(file), body, refusals)
    ids: dict[str, Id] = {name: op.results[0].id for name, op in sources.items()}
    key = "key" if interpreter.changes(KEY) else None
    while key in ids:
        key += "_"
    if key is not None:
        specs[key], ids[key] = Spec(int64), KEY
    state = {name: f"next.{name}" for name in parameters if interpreter.changes(ids[name])}
    further = {output: ids[name] for name, output in state.items()}

    def model(**inputs: Tensor) -> dict[str, Traced]:
        outputs = interpreter.outputs({ids[name]: x for name, x in inputs.items()}, further)
        prune(current_graph().body, {x._value for x in outputs.values()})
        return outputs

    program = _traced(file, model, specs, parameters)
    program.frozen = tuple(sorted((_frozen(body, sources, specs) & parameters.keys()) - state.keys()))
    program.state, program.key_input = state, key
    return program


def _lost_in_saving(body: Block, sources: dict[str, Op]) -> Iterator[str]:
    if any(op.name == "pylayer" and op.attributes.get("backward_function_id") != -1 for op in body.walk()):
        yield "Paddle does not save a PyLayer's backward, so its gradient here is the derivative of its forward"
    # Paddle takes an output that scales a named value by 1 for that value, and overlooks the bias.
    fetched = {id for op in body.ops if op.name == "fetch" for id in op.operands}
    ones = {each.id for op in body.ops if op.attributes.get("value") == 1 for each in op.results}
    shifts = [op for op in body.ops if op.name == "scale" and op.attributes.get("bias")]
    shifted = {op.operands[0] for op in shifts if ones.intersection(op.operands[1:])} & fetched
    for name in (name for name, op in sources.items() if op.results[0].id in shifted):
        yield (
            f"an output is {name!r} itself. If the model returns that plus a number, Paddle dropped the number when "
            "saving; return its clone() instead"
        )


def _traced(file: Path, model: Callable[..., Any], specs: dict[str, Spec], parameters: dict[str, Array]) -> Program:
    while True:
        try:
            return trace(model, specs, parameters=parameters)
        except Retrace:
            continue
        except Error:
            raise
        except (OverflowError, TypeError, ValueError) as error:
            # Some attributes are first looked at when the program is serialised.
            raise bad_model(file, f"an attribute is malformed ({error})") from error


def _graph_file(path: Path) -> Path:
    prefix = str(path).removesuffix(".pdiparams")
    if os.path.isfile(file := f"{prefix}.json"):
        return Path(file)
    if os.path.isdir(path):
        return _only_model(path)
    if path.suffix == ".json":
        return path
    if path.suffix == ".pdmodel" or os.path.isfile(f"{prefix}.pdmodel"):
        raise bad_model(path, _OLD_FORMAT)
    if path.name.endswith((".pdparams", ".pdopt", ".pdiparams.info")):
        raise bad_model(path, "it is a pickle without a graph, which Eddy never loads; use paddle.jit.save")
    raise bad_model(path, f"there is no {file}")


def _only_model(folder: Path) -> Path:
    files = sorted(folder.glob("*.json"))
    # A published model's folder often holds a config.json as well.
    models = [file for file in files if file.with_suffix(".pdiparams").exists()] or files
    if len(models) == 1:
        return models[0]
    if models:
        raise bad_model(folder, f"it holds {', '.join(file.name for file in models)}; name one of them")
    raise bad_model(folder, _OLD_FORMAT if any(folder.glob("*.pdmodel")) else "it holds no .json file")


def _sources(file: Path, ops: list[Op]) -> dict[str, Op]:
    """The op of each input, and then of each parameter, by name."""
    sources: dict[str, Op] = {}
    inputs = [op for op in ops if op.name in INPUTS and op.name != "parameter"]
    for op in inputs + [op for op in ops if op.name == "parameter" and op.results[0].is_persistable]:
        name = op.attributes.get("name")
        if not is_name(name) or len(op.results) != 1 or op.results[0].type.kind != "dtensor":
            raise bad_model(f"{file}:{op.number}", "an input must be one tensor, with a name")
        if sources.setdefault(name, op) is not op:
            raise bad_model(file, f"two of its inputs and parameters have the name {name!r}")
    return sources


def _spec(file: Path, name: str, op: Op) -> Spec:
    (result,) = op.results
    if result.is_persistable and None in result.type.shape:
        raise bad_model(file, f"the parameter {name!r} has a size that is not known")
    return Spec(BY_NAME[result.type.dtype], result.type.shape)


def _frozen(body: Block, sources: dict[str, Op], specs: dict[str, Spec]) -> set[str]:
    # A file that was saved for inference alone has no flags to tell running statistics by.
    statistics = {id for op in body.walk() if "batch_norm" in op.name for id in op.operands[1:3]}
    return {
        name
        for name, op in sources.items()
        if not op.attributes.get("trainable")
        or op.results[0].is_stopped
        or op.results[0].id in statistics
        or specs[name].dtype._kind != Kind.FLOAT
    }
