"""Makes a program of an exported program that has been lowered."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

import eddy
from eddy._errors import UnsupportedOpsError
from eddy._importing.errors import Unsupported, bad_model, converting
from eddy._tracing.source_location import user_location
from eddy._tracing.tensor import Size, Tensor
from eddy.torch._import import assumptions
from eddy.torch._import.call import dtype_from
from eddy.torch._import.interpreter import Interpreter, NeedsKey, stand_in
from eddy.torch._import.signature import Input, size_names, unused_name
from eddy.torch._import.weights import Weights, overlapping
from eddy.torch._tensors import to_numpy


class Translation:
    """A lowered program, and what is known about it besides.

    Attributes:
        inputs: One for each leaf of forward's arguments.
        outputs: A name for each leaf of forward's result.
        named_sizes: The names that the user gave to sizes, by source.
        formulas: What must hold for the sizes.
        refused: What is known not to be supported, with counts.
    """

    def __init__(
        self,
        exported: ExportedProgram,
        inputs: Sequence[Input],
        outputs: Sequence[str],
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.named_sizes: dict[str, str] = {}
        self.formulas: list[str] = []
        self.refused: Counter[str] = Counter()
        self.exported, self._weights = exported, Weights(exported, renamed)
        self._state: dict[str, str] = {}

    def program(self) -> eddy.Program:
        weights, self._size_names = self._weights, size_names(self.inputs, self.named_sizes)
        tensors = {name: weights.by_target[target] for target, name in weights.names.items()}
        parameters = {name: _array(name, x) for name, x in tensors.items() if self._is_supported(x, "a weight")}
        specs: dict[str, eddy.Spec] = {}
        self._input_names: dict[str, str] = {}
        for each in self.inputs:
            if (spec := self._spec(each)) is not None:
                self._input_names[each.source] = name = unused_name(each.name, {*tensors, *specs})
                specs[name] = spec
        key = None
        try:
            program = eddy.trace(lambda **given: self._body(given, None), specs, parameters=parameters)
        except NeedsKey:
            key = unused_name("key", {*tensors, *specs})
            specs[key] = eddy.Spec("i64", [])
            program = eddy.trace(lambda **given: self._body(given, given[key]), specs, parameters=parameters)
        program.key_input, program.state = key, self._state
        program.frozen = tuple(name for name in parameters if name not in weights.trained and name not in self._state)
        if shared := overlapping({name: tensors[name] for name in parameters}).difference(program.frozen):
            message = (
                f"{sorted(shared)} share memory with other weights, but not their layout, and so are no longer tied"
            )
            warnings.warn(message, stacklevel=3)
        return program

    def _is_supported(self, x: torch.Tensor, role: str) -> bool:
        try:
            dtype_from(x.dtype)
            if x.layout != torch.strided or x.is_nested:
                raise Unsupported("sparse or nested")
        except Unsupported as detail:
            self.refused[f"{role} ({detail})"] += 1
            return False
        return True

    def _spec(self, each: Input) -> eddy.Spec | None:
        if isinstance(each.example, torch.SymInt):
            return eddy.Spec("i64", [])
        if not isinstance(each.example, torch.Tensor) or not self._is_supported(each.example, "an input"):
            return None
        shape = [self._size_names.get(source) or int(size) for source, size in each.sizes.items()]
        return eddy.Spec(dtype_from(each.example.dtype), shape)

    def _body(self, given: Mapping[str, Tensor], key: Tensor | None) -> dict[str, Any]:
        interpreter, signature = Interpreter(key), self.exported.graph_signature
        for name, count in self.refused.items():
            for i in range(count):
                interpreter.refuse((name, i), name)
        traced = {source: given[name] for source, name in self._input_names.items()}
        self._check_sizes(traced, interpreter)
        leaves, arguments = iter(self.inputs), []
        for spec, node in zip(signature.input_specs, self.exported.graph.find_nodes(op="placeholder"), strict=True):
            if spec.kind == InputKind.USER_INPUT:
                value = traced.get(next(leaves).source)
            elif spec.target in self._weights.names:
                value = given.get(self._weights.names[spec.target])
                if value is not None and spec.target in self._weights.detached:
                    value = eddy.stop_gradient(value)
            else:
                value = self._constant(spec, interpreter)
            arguments.append(stand_in(node.meta.get("val")) if value is None else value)
        results = interpreter.run(self.exported.graph_module, arguments)
        for spec in signature.output_specs:
            if spec.kind == OutputKind.PARAMETER_MUTATION and self._weights.names[spec.target] in self._weights.trained:
                interpreter.refuse(spec.target, "a change to a trained parameter in forward")
        interpreter.finish()
        return self._named(results)

    def _constant(self, spec: Any, interpreter: Interpreter) -> Tensor | None:
        x = self._weights.by_target.get(spec.target)
        try:
            if x is None:
                raise Unsupported(spec.kind.name.lower())
            dtype_from(x.dtype)
        except Unsupported as detail:
            interpreter.refuse(spec.arg.name, f"a constant ({detail})")
            return None
        return eddy.asarray(_array(spec.target, x))

    def _check_sizes(self, traced: Mapping[str, Tensor], interpreter: Interpreter) -> None:
        inputs = [each for each in self.inputs if each.source in traced]
        actual: dict[str, Size] = {}
        for each in inputs:
            x = traced[each.source]
            actual |= zip(each.sizes, x.shape if isinstance(each.example, torch.Tensor) else [x], strict=True)
        try:
            with converting("an assumption about sizes", *user_location()):
                assumptions.check(self.formulas, inputs, actual, self._size_names)
        except UnsupportedOpsError as error:
            if not self.refused:
                interpreter.refuse(error, next(iter(error.counts)))

    def _named(self, results: Sequence[Any]) -> dict[str, Any]:
        """Forward's own results come first, so that a loss is output 0."""
        pairs = list(zip(self.exported.graph_signature.output_specs, results, strict=True))
        own = [result for spec, result in pairs if spec.kind == OutputKind.USER_OUTPUT]
        named: dict[str, Any] = {}
        for name, result in zip(self.outputs, own, strict=True):
            if isinstance(result, Tensor | int | float):
                named[unused_name(name, named)] = eddy.asarray(result, "f64" if isinstance(result, float) else None)
        by_placeholder = dict(zip(_user_placeholders(self.exported), self.inputs, strict=True))
        for spec, result in pairs:
            if spec.kind == OutputKind.USER_INPUT_MUTATION:
                named[unused_name(f"next.{by_placeholder[spec.target].name}", named)] = result
            elif spec.kind != OutputKind.USER_OUTPUT and spec.target in self._weights.names:
                parameter = self._weights.names[spec.target]
                self._state[parameter] = name = unused_name(f"next.{parameter}", named)
                named[name] = eddy.stop_gradient(result)
        return named


def _user_placeholders(exported: ExportedProgram) -> list[str]:
    return [spec.arg.name for spec in exported.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]


def _array(name: str, x: torch.Tensor) -> Any:
    """A copy, so that the program stays as it is when the module is trained further."""
    if x.is_meta:
        raise bad_model(f"the weight {name!r}", "it is on the meta device, so it has no elements")
    return np.array(to_numpy(x), order="C")
