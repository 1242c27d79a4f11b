"""Traces a graph, op by op."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from eddy._errors import UnsupportedOpsError
from eddy._importing.errors import bad_model, converting
from eddy._ops import random
from eddy._ops.control_flow import stop_gradient
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray, Traced
from eddy.paddle._element_types import ElementTypes
from eddy.paddle._graph import ABSENT, Block, Op, is_name
from eddy.paddle._mutation import KEY, Id, Variables, draws, overwritten
from eddy.paddle._refusals import INPUTS, Refusals, stand_in
from eddy.paddle._regions import branch, loop
from eddy.paddle._rules import RULES
from eddy.paddle._stops import stopped_values

# What each variable holds now: a tensor, an array, a list of tensors, or `_Unavailable`.
Scope = dict[Id, Any]


class _Unavailable(NamedTuple):
    """A result that its rule does not compute, such as a buffer for Paddle's own backward."""

    description: str


class Interpreter:
    def __init__(self, file: str, body: Block, refusals: Refusals) -> None:
        self._file, self._body, self._refusals = file, body, refusals
        self._variables = Variables(body)
        self._element_types = ElementTypes(body, self._variables)
        self._stopped = stopped_values(body)
        self._changed = self._variables.changed_in([body])

    def changes(self, id: Id) -> bool:
        return id in self._changed

    def outputs(self, inputs: Mapping[Id, Tensor], further: Mapping[str, Id]) -> dict[str, Traced]:
        """The fetched values by name, and then the last values of `further`. It may raise `Retrace`."""
        scope: Scope = dict(inputs)
        self._run(self._body, scope)
        fetches = [op for op in self._body.ops if op.name == "fetch"]
        if not fetches:
            raise bad_model(self._file, "it has no outputs")
        outputs: dict[str, Traced] = {}
        with converting("fetch", self._file, fetches[0].number):
            fetches.sort(key=lambda op: int(op.attributes["col"]))
        for op in fetches:
            with self._refusals.noting(op), converting("fetch", self._file, op.number):
                name = op.attributes["name"]
                if not is_name(name):
                    raise ValueError("an output needs a name")
                while name in outputs or name in further:
                    name += "_"
                (outputs[name],) = self._traced(scope, op.operands)
        self._refusals.raise_any()
        return outputs | {name: scope[id] for name, id in further.items()}

    def _run(self, block: Block, scope: Scope) -> None:
        for op in block.ops:
            if op not in self._refusals:
                with self._refusals.noting(op), converting(op.name, self._file, op.number):
                    self._convert(op, scope)
                    continue
            scope.update((id, stand_in(type)) for id, type, *_ in op.results if self._variables.of(id) == id)

    def _convert(self, op: Op, scope: Scope) -> None:
        if op.name == "parameter":
            # Of the parameters that are not saved, only the state of an RNN's dropout can be done without.
            id, type, *_ = op.results[0]
            scope.setdefault(id, None if type.dtype == "ui8" else _Unavailable("parameter (not saved)"))
        if op.name in (*INPUTS, "fetch"):
            return
        results = self._evaluate(op, scope)
        for position, id in overwritten(op).items():
            scope[self._variables.of(id)] = results[position]
        for position, (id, *_) in enumerate(op.results):
            value = results[position] if position < len(results) else None
            if id != ABSENT and self._variables.of(id) == id:
                scope[id] = _Unavailable(f"{op.name} (result {position})") if value is None else value

    def _read(self, scope: Scope, id: Id) -> Any:
        value = None if id == ABSENT else scope[self._variables.of(id)]
        if isinstance(value, _Unavailable):
            raise UnsupportedOpsError({value.description: 1})
        if id not in self._stopped or value is None:
            return value
        # Stopping it here leaves the variable's other names as they are.
        return list(map(stop_gradient, value)) if isinstance(value, list) else stop_gradient(value)

    def _traced(self, scope: Scope, ids: Sequence[Id]) -> list[Any]:
        values = [self._read(scope, id) for id in ids]
        if not all(isinstance(value, Tensor | TensorArray) for value in values):
            raise TypeError("it needs tensors or arrays")
        return values

    def _evaluate(self, op: Op, scope: Scope) -> Sequence[Any]:
        if op.name == "if":
            return self._if(op, scope)
        if op.name == "while":
            return self._while(op, scope)
        if op.name == "pylayer":
            self._run(op.blocks[0], scope)
            return self._traced(scope, op.blocks[0].yielded)
        if op.name == "create_array":
            return [self._element_types.new_array(op.results[0].id)]
        rule, operands = RULES[op.name], [self._read(scope, id) for id in op.operands]
        keywords = dict(op.attributes)
        if op.name == "array_write_":
            self._element_types.admit(op.operands[0], operands[1])
        if draws(op):
            scope[KEY], keywords["key"] = random.split(scope[KEY])
        if rule.takes("parts"):
            keywords["parts"] = len(op.results[0].type.parts)
        if rule.takes("rank"):
            keywords["rank"] = len(op.results[0].type.shape)
        results = rule.apply(*operands, **keywords)
        return results if isinstance(results, tuple) else [results]

    def _changed_outside(self, op: Op, scope: Scope) -> list[Id]:
        return [id for id in self._variables.changed_in(op.blocks) if id in scope]

    def _own_results(self, op: Op) -> list[int]:
        """The positions of the results that are not just another name for a variable."""
        return [i for i, result in enumerate(op.results) if self._variables.of(result.id) == result.id]

    def _leave(self, op: Op, scope: Scope, changed: list[Id], values: Sequence[Traced]) -> list[Traced | None]:
        """Stores the variables that the op changed, with which `values` begins, and places its results."""
        scope.update(zip(changed, values, strict=False))
        own = dict(zip(self._own_results(op), values[len(changed) :], strict=True))
        return [own.get(i) for i in range(len(op.results))]

    def _if(self, op: Op, scope: Scope) -> Sequence[Any]:
        changed, own = self._changed_outside(op, scope), self._own_results(op)

        def run(block: Block) -> list[Traced]:
            inner = dict(scope)
            self._run(block, inner)
            return self._traced(inner, [*changed, *(block.yielded[i] for i in own)])

        (condition,) = self._traced(scope, op.operands)
        return self._leave(op, scope, changed, branch(condition, [functools.partial(run, b) for b in op.blocks]))

    def _while(self, op: Op, scope: Scope) -> Sequence[Any]:
        (body,), changed, own = op.blocks, self._changed_outside(op, scope), self._own_results(op)

        def step(state: Sequence[Traced]) -> tuple[Tensor, list[Traced]]:
            inner = scope | dict(zip([*changed, *(body.arguments[i].id for i in own)], state, strict=True))
            self._run(body, inner)
            more, *following = self._traced(inner, [body.yielded[0], *changed, *(body.yielded[i + 1] for i in own)])
            return more, following

        condition, *initial = self._traced(scope, [op.operands[0], *changed, *(op.operands[i + 1] for i in own)])
        return self._leave(op, scope, changed, loop(condition, initial, step))
