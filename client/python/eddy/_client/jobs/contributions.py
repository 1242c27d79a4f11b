"""The ways to feed a job."""

from __future__ import annotations

import abc
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from eddy._client import arguments
from eddy._client.call import Call
from eddy._client.host_values import invalid_input
from eddy._client.jobs.link import Definition, Link
from eddy._client.sparse_rows import SparseRows
from eddy._client.trail import Trail
from eddy._client.transport import new_request_id
from eddy._dtypes import int64
from eddy._specs import Spec, shape_and_depth
from eddy.v1.training_pb2 import ContributeRequest

_Step = TypeVar("_Step")


@dataclass(frozen=True)
class Contribution:
    """A contribution that a job has accepted.

    Attributes:
        request_id: Its id.
        step: The step that it is part of.
        loss: Its loss, or None.
        durable: Whether a checkpoint holds that step.
    """

    request_id: str
    step: int
    loss: float | None
    durable: bool


def request_id_or_new(given: str | None) -> str:
    """A round is summed in the order of its ids, so those that are made up rise with time."""
    return f"{time.monotonic_ns():016x}-{new_request_id()}" if given is None else arguments.text(given, "request_id")


class Contributor(abc.ABC, Generic[_Step]):
    """What a `Job` and a `Pipeline` share. Each call gives the number of the step that the contribution is part of."""

    _link: Link

    @property
    def _trail(self) -> Trail:
        return self._link.trail

    def contribute(
        self,
        batch: Mapping[str, Any],
        weight: float = 1,
        request_id: str | None = None,
        *,
        timeout: float | None = None,
    ) -> _Step:
        """Has the server find a batch's gradient. The answer comes once that is in a round, before its step is done.

        Args:
            batch: The inputs that are not parameters, as for `LoadedProgram.run`.
            weight: Its share of the step's mean: usually the number of its examples.
            request_id: A repeat has no second effect, and other content under the same id is an error. A round is
                summed in the order of its ids. By default a new one.
            timeout: Seconds for the whole call.
        """
        return self._send_batch(batch, self._request(weight, request_id, accumulate=False), timeout)

    def accumulate(
        self,
        batch: Mapping[str, Any],
        weight: float = 1,
        request_id: str | None = None,
        *,
        timeout: float | None = None,
    ) -> _Step:
        """`contribute`, but it does not count towards the round's end. `Job.step` ends the round."""
        return self._send_batch(batch, self._request(weight, request_id, accumulate=True), timeout)

    def contribute_gradients(
        self,
        gradients: Mapping[str, Any],
        weight: float = 1,
        step: int | None = None,
        loss: float | None = None,
        metrics: Mapping[str, float] | None = None,
        request_id: str | None = None,
        *,
        timeout: float | None = None,
    ) -> _Step:
        """`contribute`, for gradients of your own.

        Args:
            gradients: One for each trained parameter, in dicts that may be nested. That of a sparse parameter may be
                `SparseRows`.
            weight: As for `contribute`.
            step: That of the weights that they were found for. If it is too old, the call raises `AbortedError`.
            loss: For the step's report.
            metrics: The same.
            request_id: As for `contribute`.
            timeout: Seconds for the whole call.
        """
        request = self._request(weight, request_id, accumulate=False)
        return self._send_gradients(gradients, step, loss, metrics, request, timeout)

    def accumulate_gradients(
        self,
        gradients: Mapping[str, Any],
        weight: float = 1,
        step: int | None = None,
        loss: float | None = None,
        metrics: Mapping[str, float] | None = None,
        request_id: str | None = None,
        *,
        timeout: float | None = None,
    ) -> _Step:
        """`contribute_gradients`, but it does not count towards the round's end."""
        request = self._request(weight, request_id, accumulate=True)
        return self._send_gradients(gradients, step, loss, metrics, request, timeout)

    @abc.abstractmethod
    def _send(self, call: Call, request: ContributeRequest) -> _Step: ...

    def _request(self, weight: float, request_id: str | None, accumulate: bool) -> ContributeRequest:
        return ContributeRequest(
            job=self._link.name,
            weight=arguments.number(weight, "weight"),
            accumulate=accumulate,
            request_id=request_id_or_new(request_id),
            previous=None if request_id is None else self._trail.last,
        )

    def _send_batch(self, batch: Mapping[str, Any], request: ContributeRequest, timeout: float | None) -> _Step:
        call = Call(self._link.connection, timeout)
        request.batch.SetInParent()
        call.write_inputs(batch, self._link.definition(call.deadline).inputs, request.batch.inputs)
        return self._send(call, request)

    def _send_gradients(
        self,
        gradients: Mapping[str, Any],
        step: int | None,
        loss: float | None,
        metrics: Mapping[str, float] | None,
        request: ContributeRequest,
        timeout: float | None,
    ) -> _Step:
        call, message = Call(self._link.connection, timeout), request.gradients
        if step is not None:
            message.step = arguments.integer(step, "step")
        if loss is not None:
            message.loss = arguments.number(loss, "loss")
        for name, value in arguments.flat(metrics, "the metrics").items():
            message.metrics[name] = arguments.number(value, f"the metric {name!r}")
        _write_gradients(
            call, arguments.flat(gradients, "the gradients"), self._link.definition(call.deadline), message
        )
        return self._send(call, request)


def _write_gradients(
    call: Call, gradients: Mapping[str, Any], job: Definition, message: ContributeRequest.Gradients
) -> None:
    if missing := [name for name in job.trained if name not in gradients]:
        raise invalid_input("the gradients", f"lack those of {arguments.listing(missing)}")
    if extra := sorted(gradients.keys() - set(job.trained)):
        raise invalid_input("the gradients", f"include {arguments.listing(extra)}, which the job does not train")
    for name, gradient in gradients.items():
        spec, what = job.parameters[name], f"the gradient of {name!r}"
        if name in job.sparse:
            row_count: Any = shape_and_depth(spec)[0][0]
            is_rows = isinstance(gradient, SparseRows)
            indices, gradient = gradient if is_rows else (np.arange(row_count, dtype=np.int64), gradient)
            call.write(indices, Spec(int64, [None]), f"the indices of {what}", message.indices[name])
        elif isinstance(gradient, SparseRows):
            raise invalid_input(what, "has only some rows, but the job does not list it as sparse; use to_dense")
        call.write(gradient, spec, what, message.values[name])
