"""Makes a program of a model."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddy._dtypes import DType, Kind, default_dtype, to_array
from eddy._errors import InvalidArgumentError, UnsupportedOpsError
from eddy._importing.errors import Unsupported, bad_model, converting
from eddy._importing.pruning import prune
from eddy._program import Program
from eddy._specs import ArraySpec, Spec, make_spec
from eddy._trace import trace
from eddy._tracing.graph import current_graph
from eddy._tracing.promotion import to_tensor
from eddy._tracing.tensor import Tensor
from eddy.onnx import _parameters, _values
from eddy.onnx._interpreter import MISSING, Blocked, Interpreter
from eddy.onnx._model import Initializer, Model, ModelLike
from eddy.onnx._survey import survey
from eddy.onnx._tensors import DTYPES, dtype_of


def load(
    model: ModelLike,
    *,
    inputs: Mapping[str, Spec | ArraySpec] | None = None,
    sizes: Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    trainable: Collection[str] = (),
    folder: str | os.PathLike[str] | None = None,
) -> Program:
    """Makes a program of an ONNX model, with its weights as `parameters`. No server is needed.

    Args:
        model: A path, the bytes of a file, or an `onnx.ModelProto`.
        inputs: Types that replace those of the file, which may leave an input's shape out.
        sizes: Values for named sizes, which are then static.
        constants: Values for inputs or initializers, which are then part of the program. None is an empty optional.
        outputs: The values to return, which may be any in the main graph. What they do not need is left out.
        trainable: Initializers, or Constants of the main graph, to train even if they look like settings.
        folder: Where the external data is. By default that is the folder of the path.

    Raises:
        UnsupportedOpsError: With all that Eddy does not support.
        InvalidArgumentError: The model is malformed, or an option does not suit it.
    """
    for option, names in (("outputs", outputs), ("trainable", trainable)):
        if isinstance(names, str):
            raise TypeError(f"{option} is a list of names, such as [{names!r}]")
    return convert(Model(model, folder), Options(inputs or {}, sizes or {}, constants or {}, outputs, trainable))


class Options(NamedTuple):
    """Those of `load`, and whether the program may have an input for a random key."""

    inputs: Mapping[str, Spec | ArraySpec] = {}
    sizes: Mapping[str, int] = {}
    constants: Mapping[str, Any] = {}
    outputs: Sequence[str] | None = None
    trainable: Collection[str] = ()
    may_draw: bool = True


def convert(model: Model, options: Options) -> Program:
    conversion = _Conversion(model, options)
    try:
        program = conversion.run(options.inputs, options.sizes)
    except InvalidArgumentError:
        # What is unsupported is the greater obstacle, and may be the cause.
        if not conversion.refused():
            raise
        program = None
    if program is None or conversion.refused():
        raise UnsupportedOpsError(conversion.refused())
    return program


class _NeedsKey(Exception):
    """Whether a model draws numbers shows only in tracing, since a Dropout may be switched off."""


class _Conversion:
    def __init__(self, model: Model, options: Options) -> None:
        self._model, self._may_draw = model, options.may_draw
        self._constants, self._trainable = options.constants, options.trainable
        self._whole = self._body = _parameters.with_weights_as_initializers(model, model.body, self._trainable)
        if (outputs := options.outputs) is not None:
            self._require("outputs", outputs, self._body.defined(), "a value of the main graph")
            self._body = self._body.cut(outputs)
        self._surveyed = survey(model, self._body)
        self._by_rules: Mapping[Any, str] = {}

    def refused(self) -> Counter[str]:
        return self._surveyed + Counter(self._by_rules.values())

    def _require(self, option: str, names: Iterable[str], known: Collection[str], what: str) -> None:
        for name in names:
            if name not in known:
                raise bad_model(self._model.file, f"`{option}` names {name!r}, which is not {what}")

    def run(self, inputs: Mapping[str, Spec | ArraySpec], sizes: Mapping[str, int]) -> Program | None:
        """None if something is refused."""
        model, body = self._model, self._body
        specs = self._specs(inputs, sizes)
        with converting("initializer", model.file, 0):
            stored = _parameters.Initializers(model, body, self._constants, self._trainable)
        everywhere = [self._whole, *(function.body for function in model.functions.values())]
        initializers = [
            each for outer in everywhere for inner in outer.nested() for each in inner.initializers.values()
        ]
        floats = [each.name for each in initializers if each.data_type in _FLOATS]
        self._require("trainable", self._trainable, floats, "a floating-point initializer or Constant")
        names = {*self._whole.inputs, *(each.name for each in initializers)}
        self._require("constants", self._constants, names, "an input or an initializer")

        parameters = {name: stored.arrays[each] for each, name in stored.names.items()}
        specs |= {name: Spec(array.dtype, array.shape) for name, array in parameters.items()}
        try:
            try:
                program = self._trace(specs, stored, None)
            except _NeedsKey:
                key = _parameters.fresh_name("key", set(specs))
                program = self._trace(specs | {key: Spec("i64")}, stored, key)
                program.key_input = key
        except Blocked:
            return None
        program.parameters = parameters
        program.state = _parameters.running_statistics(body, stored.frozen)
        program.frozen = tuple(name for name in stored.frozen if name not in program.state)
        return program

    def _specs(self, given: Mapping[str, Spec | ArraySpec], sizes: Mapping[str, int]) -> dict[str, Spec | ArraySpec]:
        self._require("inputs", given, self._whole.inputs, f"among the inputs {self._whole.inputs}")
        specs, named = {}, set[object]()
        for name in self._body.inputs:
            try:
                declared = _values.declared(self._body.types.get(name))
                named.update(declared.shape or ())
                if name not in self._constants:
                    specs[name] = given.get(name) or self._spec(name, declared, sizes)
            except Unsupported as detail:
                self._surveyed[f"input ({detail})"] += 1
        self._require("sizes", sizes, [name for name in named if isinstance(name, str)], "a size of any input")
        return specs

    def _spec(self, name: str, declared: _values.Declared, sizes: Mapping[str, int]) -> Spec | ArraySpec:
        dtype = dtype_of(declared.data_type) if declared.data_type else None
        if dtype is None or declared.shape is None:
            example = f"{'ArraySpec' if declared.depth else 'Spec'}({str(dtype or 'f32')!r}, [None, None])"
            cause = f"the input {name!r} has no {'shape' if dtype else 'dtype'}"
            raise bad_model(self._model.file, f"{cause}; give its type, as in inputs={{{name!r}: eddy.{example}}}")
        shape = [sizes.get(size, size) if isinstance(size, str) else size for size in declared.shape]
        # In ONNX the items of a sequence may differ even in a size that has a name.
        shape = [None if declared.depth and isinstance(size, str) else size for size in shape]
        return make_spec(dtype, shape, declared.depth)

    def _trace(
        self, specs: Mapping[str, Spec | ArraySpec], stored: _parameters.Initializers, key: str | None
    ) -> Program:
        body = self._body

        def function(**given: Any) -> dict[str, Any]:
            def initial(each: Initializer) -> Any:
                if each not in stored.arrays:
                    return MISSING
                if each.name in self._constants:
                    return self._constant(each.name, DTYPES[each.data_type], self._constants[each.name])
                return given[stored.names[each]] if each in stored.names else to_tensor(stored.arrays[each])

            def get_key() -> Tensor:
                if key is None:
                    raise _NeedsKey if self._may_draw else Unsupported("random draws without a `key`")
                return to_tensor(given[key])

            interpreter = Interpreter(self._model, initial, get_key)
            self._by_rules = interpreter.refused
            results = interpreter.run(body, [self._input(name, given) for name in body.inputs])
            taken: set[str] = set()
            outputs = zip(body.outputs, results, strict=True)
            named = {_parameters.fresh_name(name, taken): self._output(name, value) for name, value in outputs}
            prune(current_graph().body, {value._value for value in named.values()})
            return named

        try:
            return trace(function, specs)
        except RecursionError:
            raise bad_model(self._model.file, "its graphs or functions are nested too deeply") from None
        except ValueError as error:
            # Protobuf refuses a size that has outgrown i64.
            raise bad_model(self._model.file, f"its sizes cannot be those of a program ({error})") from error

    def _input(self, name: str, given: Mapping[str, Any]) -> Any:
        if name not in given and name not in self._constants:
            return MISSING
        with converting("input", self._model.file, 0):
            declared = _values.declared(self._body.types.get(name))
            if name in given:
                value = given[name]
                is_plain = not declared.is_optional or value._value.type.depth < declared.depth
                return value if is_plain else _values.Maybe(value)
            value, dtype = self._constants[name], dtype_of(declared.data_type) if declared.data_type else None
            if value is None and declared.is_optional:
                return _values.Maybe(declared.empty())
            if declared.depth == declared.is_optional:
                return self._constant(name, dtype, value)
            items = tuple(self._constant(name, dtype, item) for item in value)
            return _values.Listed(dtype_of(declared.data_type), items)

    def _constant(self, name: str, dtype: DType | None, value: Any) -> Tensor:
        try:
            return to_tensor(np.asarray(to_array(value, dtype or default_dtype(value))))
        except (TypeError, ValueError) as error:
            raise bad_model(self._model.file, f"the constant for {name!r} does not suit it: {error}") from None

    def _output(self, name: str, value: Any) -> Any:
        if value is None:
            raise bad_model(self._model.file, f"the output {name!r} is an input that a function was not given")
        try:
            declared = _values.declared(self._body.types.get(name))
            return _values.traced(_values.present(value) if declared.is_optional else value, declared.rank)
        except Unsupported as detail:
            self._surveyed[f"output ({detail})"] += 1
            return to_tensor(0)


_FLOATS = [number for number, dtype in DTYPES.items() if dtype._kind == Kind.FLOAT]
