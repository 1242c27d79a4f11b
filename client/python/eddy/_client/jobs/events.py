"""What happens to a job."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from eddy._client.jobs.status import (
    EvaluationReport,
    JobState,
    StepReport,
    read_error,
    read_evaluation,
    read_state,
    read_step,
)
from eddy._errors import Error, from_status
from eddy.v1 import training_pb2


@dataclass(frozen=True, kw_only=True)
class JobEvent:
    """The base of all events. One of a kind that this client does not know has only these fields.

    Attributes:
        cursor: Where `Job.watch` goes on after it. It rises from each event to the next, also past a restart.
        time: When it happened.
        step: How many steps were done; for a checkpoint, its own step.
    """

    cursor: int
    time: datetime
    step: int


@dataclass(frozen=True, kw_only=True)
class StepEvent(StepReport, JobEvent):
    """A step is done."""


@dataclass(frozen=True, kw_only=True)
class EvaluationEvent(EvaluationReport, JobEvent):
    """An evaluation is done."""


@dataclass(frozen=True, kw_only=True)
class StateEvent(JobEvent):
    """The job has a new state. If that is "failed", `error` says why."""

    state: JobState
    error: Error | None


@dataclass(frozen=True, kw_only=True)
class RejectionEvent(JobEvent):
    """A contribution, or a batch of the data set, failed and was left out."""

    request_id: str
    error: Error


@dataclass(frozen=True, kw_only=True)
class CheckpointEvent(JobEvent):
    """A checkpoint was written; or, with an `error`, it could not be written or read."""

    error: Error | None


@dataclass(frozen=True, kw_only=True)
class RestoreEvent(JobEvent):
    """A new server has read the checkpoint of `step`. Later steps that were reported are undone."""


@dataclass(frozen=True, kw_only=True)
class GapEvent(JobEvent):
    """Events that the watcher has not seen are no longer kept."""


@dataclass(frozen=True, kw_only=True)
class SharingEvent(JobEvent):
    """The job has been shared with a tenant, or no longer is."""


def read_event(message: training_pb2.JobEvent) -> JobEvent:
    base: dict[str, Any] = {"cursor": message.cursor, "time": message.time.ToDatetime(UTC), "step": message.step}
    match message.WhichOneof("kind"):
        case "report":
            return StepEvent(**base | vars(read_step(message.report)))
        case "evaluation":
            return EvaluationEvent(**base | vars(read_evaluation(message.evaluation)))
        case "state_change":
            change = message.state_change
            return StateEvent(**base, state=read_state(change.state), error=read_error(change))
        case "rejection":
            rejection = message.rejection
            return RejectionEvent(**base, request_id=rejection.request_id, error=from_status(rejection.error))
        case "checkpoint":
            return CheckpointEvent(**base, error=read_error(message.checkpoint))
        case "restore":
            return RestoreEvent(**base)
        case "gap":
            return GapEvent(**base)
        case "sharing":
            return SharingEvent(**base)
    return JobEvent(**base)
