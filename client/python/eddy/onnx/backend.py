"""ONNX's backend interface, for its test runner and for tools that take any backend.

outputs = eddy.onnx.backend.prepare(model).run([x])
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from eddy._client.client import Client
from eddy._client.loaded_program import LoadedProgram
from eddy._dtypes import default_dtype, to_array
from eddy._errors import InvalidArgumentError, UnsupportedOpsError
from eddy._functions.default_client import default_client
from eddy._importing.errors import Unsupported
from eddy._program import Program
from eddy._specs import ArraySpec, Spec, make_spec
from eddy.onnx import _values
from eddy.onnx._load import Options, convert
from eddy.onnx._model import Model, ModelLike
from eddy.onnx._survey import survey
from eddy.onnx._tensors import DTYPES

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

# A vector of axes, sizes or paddings is no longer than this.
_LONGEST_SETTING = 32


class BackendRep(base.BackendRep):
    """A model that is imported when it first runs, since its inputs may have to supply what the file leaves out.

    It is imported again if the rank of such an input changes, or the value of one that gives axes or the like.
    """

    def __init__(self, model: ModelLike, client: Client | None = None, key: int | None = None) -> None:
        self._model, self._client = Model(model), client
        self._keys = None if key is None else itertools.count(key)
        if refused := survey(self._model, self._model.body):
            raise UnsupportedOpsError(refused)
        self._fixed: list[str] | None = None
        self._latest: tuple[object, Program, LoadedProgram] | None = None

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the order of the graph's inputs, a dict, or one array. Names index the result too."""
        values = self._named(inputs)
        program, loaded = self._loaded(values)
        given = {name: value for name, value in values.items() if name in program.input_names}
        given |= {name: [] if x is None else [x] for name, x in given.items() if self._declared(name).is_optional}
        if program.key_input is not None and self._keys is not None:
            given[program.key_input] = next(self._keys)
        names = self._model.body.outputs
        outputs = [
            next(iter(value), None) if self._declared(name).is_optional else value
            for name, value in zip(names, loaded.run(given), strict=True)
        ]
        return tuple.__new__(base.namedtupledict("Outputs", names), outputs)

    def _declared(self, name: str) -> _values.Declared:
        with contextlib.suppress(Unsupported):
            return _values.declared(self._model.body.types.get(name))
        return _values.Declared(0, None)

    def _named(self, inputs: Any) -> dict[str, Any]:
        body = self._model.body
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(body.inputs):
                raise InvalidArgumentError(f"the model takes the inputs {body.inputs}, but got {len(listed)} values")
            inputs = dict(zip(body.inputs, listed, strict=True))
        if not set(body.inputs) <= inputs.keys() <= {*body.inputs, *body.initializers}:
            raise InvalidArgumentError(f"the model takes the inputs {body.inputs}, but got {list(inputs)}")
        return {name: np.asarray(x) if isinstance(x, np.generic) else x for name, x in inputs.items()}

    def _loaded(self, values: Mapping[str, Any]) -> tuple[Program, LoadedProgram]:
        body = self._model.body
        specs = {name: spec for name in body.inputs if (spec := self._missing_spec(name, values[name]))}
        # An empty sequence does not show the rank of its items, which files often get wrong.
        always = [name for name, x in values.items() if name in body.initializers or self._is_empty(name, x)]
        program = None
        if self._fixed is None:
            self._fixed, program = self._fewest_constants(specs, values, always)
        constants = {name: values[name] for name in (*always, *self._fixed)}
        arrays = {name: np.asarray(x) for name, x in constants.items()}
        signature = specs, {name: (x.shape, x.dtype, x.tobytes()) for name, x in arrays.items()}
        latest = self._latest
        if latest is None or latest[0] != signature:
            program = program or self._convert(specs, constants)
            self._latest = latest = signature, program, (self._client or default_client()).load(program)
        return latest[1:]

    def _is_empty(self, name: str, value: Any) -> bool:
        return self._declared(name).depth > 0 and isinstance(value, list) and not value

    def _convert(self, specs: Mapping[str, Spec | ArraySpec], constants: Mapping[str, Any]) -> Program:
        return convert(self._model, Options(inputs=specs, constants=constants, may_draw=self._keys is not None))

    def _missing_spec(self, name: str, value: Any) -> Spec | ArraySpec | None:
        declared = self._declared(name)
        if declared.data_type and (declared.shape is not None or declared.data_type not in DTYPES):
            return None
        for _ in range(declared.depth - declared.is_optional):
            value = value[0] if value else None
        dtype = DTYPES.get(declared.data_type) or default_dtype(value)
        return make_spec(dtype, [None] * np.ndim(value), declared.depth)

    def _fewest_constants(
        self, specs: Mapping[str, Spec | ArraySpec], values: Mapping[str, Any], always: Sequence[str]
    ) -> tuple[list[str], Program]:
        def attempt(names: Sequence[str]) -> Program:
            return self._convert(specs, {name: values[name] for name in (*always, *names)})

        with contextlib.suppress(UnsupportedOpsError):
            return [], attempt([])
        tensors = [name for name in self._model.body.inputs if not self._declared(name).depth]
        fixed = [name for name in tensors if np.ndim(values[name]) <= 1 and np.size(values[name]) <= _LONGEST_SETTING]
        program = attempt(fixed)
        for name in sorted(fixed, key=lambda name: np.asarray(values[name]).dtype.kind in "biu"):
            with contextlib.suppress(UnsupportedOpsError):
                fewer = [each for each in fixed if each != name]
                program, fixed = attempt(fewer), fewer
        return fixed, program


class Backend(base.Backend):
    """Runs models on the keyword argument `client`, or else on `eddy.default_client()`. The server picks the device.

    A model that draws random numbers is refused without the keyword argument `key`. Run n then uses `key + n`.
    """

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether Eddy has all the model's ops. It may still refuse one for its attributes or inputs."""
        parsed = Model(model)
        return not survey(parsed, parsed.body)

    @classmethod
    def prepare(cls, model: ModelLike, device: str = "CPU", **kwargs: Any) -> BackendRep:
        client = kwargs.get("client")
        if not _has_device(device, client):
            raise InvalidArgumentError(f"the server does not have the device {device!r}")
        return BackendRep(model, client, kwargs.get("key"))

    @classmethod
    def run_model(cls, model: ModelLike, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs, **kwargs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs a node on one tensor for each input that it names, in `opset_version` or else the newest."""
        names = list(filter(None, node.input))
        values = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(to_array(value, default_dtype(value))) for name, value in values.items()}
        typed = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        graph = onnx.helper.make_graph([node], "node", typed, [onnx.ValueInfoProto(name=n) for n in node.output if n])
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        return cls.run_model(onnx.helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _has_device(device, None)


def _has_device(device: str, client: Client | None) -> bool:
    kind = device.partition(":")[0]
    return kind == "CPU" or (kind == "CUDA" and (client or default_client()).info().device.startswith("cuda"))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
