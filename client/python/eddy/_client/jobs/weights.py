"""Calls on the weights of a job: its latest, or those that a snapshot pins."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from eddy._client import arguments
from eddy._client.call import Call, Tier
from eddy._client.connection import Lease
from eddy._client.jobs.link import Link
from eddy._client.loaded_program import LoadedProgram
from eddy._client.split import Saved, Split
from eddy._client.stream import Outcome, Stream
from eddy._errors import NotFoundError
from eddy._program import Program
from eddy.v1 import service_pb2, training_pb2


@dataclass(frozen=True)
class Answer:
    """A program's outputs, and the step of the weights that gave them."""

    step: int
    outputs: tuple[Any, ...]


@dataclass(frozen=True)
class ForwardAnswer(Answer):
    """Also what the server keeps for backward, which holds on to those weights."""

    saved: Saved


@dataclass(frozen=True)
class GradientAnswer(Answer):
    """Also the gradients, by input name."""

    gradients: dict[str, Any]


class Weights:
    """What a `Job` and a `Snapshot` share. Each call sees the weights of one step, and never half an update.

    The weights go to the inputs of their names, unless the call supplies those itself. Inputs, `resident`, `tier`,
    `profile`, `check_numerics` and `timeout` are as for `LoadedProgram.run`.
    """

    def __init__(self, link: Link, source: service_pb2.WeightSource) -> None:
        self._link = link
        self._connection = link.connection
        self._source = source

    def parameters(
        self, names: str | Iterable[str] | None = None, *, resident: bool = False, timeout: float | None = None
    ) -> dict[str, Any]:
        """A flat dict of NumPy arrays or remote tensors: all parameters, or those that names or glob patterns match."""
        call = Call(self._connection, timeout, resident)
        if names is None:
            return self._get(call, training_pb2.GetWeightsRequest())
        chosen = arguments.matching(names, self._link.definition(call.deadline).parameters, "names")
        return self._get(call, training_pb2.GetWeightsRequest(names=chosen)) if chosen else {}

    def run(
        self,
        program: LoadedProgram | Program | None = None,
        inputs: Mapping[str, Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> Answer:
        """Runs a program, or for None the job's own. A `Program` is loaded at its first use."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        try:
            results = call.send("Run", self._run_request(call, program, inputs))
        except NotFoundError:
            if not self._forget_if_gone(call, program):
                raise
            results = call.send("Run", self._run_request(call, program, inputs))
        return Answer(results.step, tuple(call.read(results.outputs)))

    def stream(
        self,
        program: LoadedProgram | Program | None = None,
        inputs: Mapping[str, Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> Stream:
        """`run`, with its emits. The stream ends with `outputs` and `step`."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        self._forget_if_gone(call, program)
        responses = call.start_stream("Run", self._run_request(call, program, inputs))
        return Stream(call, responses, lambda results: Outcome(tuple(call.read(results.outputs))))

    def forward(
        self,
        split: Split,
        inputs: Mapping[str, Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> ForwardAnswer:
        """`Split.forward` on these weights."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        request = _checked(split)._forward_request(call, inputs)
        request.weights.CopyFrom(self._source)
        results = call.send("Forward", request, changes_state=True)
        return ForwardAnswer(results.step, *split._forwarded(call, results))

    def value_and_grad(
        self,
        split: Split,
        inputs: Mapping[str, Any] | None = None,
        cotangents: Sequence[Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> GradientAnswer:
        """`Split.value_and_grad` on these weights."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        request = _checked(split)._both_request(call, inputs, cotangents)
        request.weights.CopyFrom(self._source)
        results = call.send("ValueAndGrad", request)
        return GradientAnswer(results.step, *split._differentiated(call, results))

    def _get(self, call: Call, request: training_pb2.GetWeightsRequest) -> dict[str, Any]:
        request.weights.CopyFrom(self._source)
        response: Any = call.send("GetWeights", request)
        return dict(zip(response.names, call.read(response.values), strict=True))

    def _run_request(self, call: Call, program: object, inputs: Mapping[str, Any] | None) -> service_pb2.RunRequest:
        if not (program is None or isinstance(program, LoadedProgram | Program)):
            wanted = "must be a LoadedProgram, a Program, or None for the job's own"
            raise TypeError(f"the program {wanted}, but is {type(program).__name__}")
        loaded = program if isinstance(program, LoadedProgram) else self._link.loaded(program, call.deadline)
        request = loaded._request(call, inputs)
        if isinstance(program, Program):
            supplied = {*self._link.definition(call.deadline).parameters, *request.inputs}
            others = {name: value for name, value in program.parameters.items() if name not in supplied}
            call.write_inputs(others, loaded.inputs, request.inputs)
        request.weights.CopyFrom(self._source)
        return request

    def _forget_if_gone(self, call: Call, program: object) -> bool:
        """Whether a program that the link loaded is gone, as after a restart, which the job outlasts."""
        if not (program is None or isinstance(program, Program)):
            return False
        loaded = self._link.loaded(program, call.deadline)
        request = service_pb2.RenewLeasesRequest(handles=[loaded.handle])
        if is_gone := bool(self._connection.transport.call("RenewLeases", request, call.deadline).unknown_handles):
            loaded._lease.forget()
        return is_gone


class Snapshot(Weights):
    """The weights of one step, which the server keeps until this is released or dropped. `Job.snapshot` makes one.

    Attributes:
        step: That step.
    """

    def __init__(self, link: Link, message: training_pb2.Snapshot) -> None:
        super().__init__(link, service_pb2.WeightSource(snapshot=message.handle))
        self._lease = Lease(link.connection, message.handle)
        self.step = message.step

    def release(self, *, timeout: float | None = None) -> None:
        """Frees the weights now."""
        self._lease.release(timeout)

    def _run_request(self, call: Call, program: object, inputs: Mapping[str, Any] | None) -> service_pb2.RunRequest:
        call.hold(self._lease)
        return super()._run_request(call, program, inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<eddy.Snapshot of {self._link.name!r} at step {self.step}>"


def _checked(split: object) -> Split:
    if not isinstance(split, Split):
        raise TypeError(f"the split must be one that LoadedProgram.split gives, but is {type(split).__name__}")
    return split
