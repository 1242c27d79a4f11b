"""What a job says about itself."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from eddy._client.roles import Role, read_role
from eddy._errors import Error, from_status
from eddy._skew import client_too_old
from eddy.v1 import training_pb2

JobState: TypeAlias = Literal["running", "paused", "succeeded", "failed", "cancelled", "unknown"]

_STATES: dict[int, JobState] = {
    training_pb2.Job.STATE_RUNNING: "running",
    training_pb2.Job.STATE_PAUSED: "paused",
    training_pb2.Job.STATE_SUCCEEDED: "succeeded",
    training_pb2.Job.STATE_FAILED: "failed",
    training_pb2.Job.STATE_CANCELLED: "cancelled",
}


@dataclass(frozen=True, kw_only=True)
class StepReport:
    """One step.

    Attributes:
        step: Its number, from 1.
        loss: The weighted mean over the contributions that have one, or None.
        metrics: The same for each other scalar output, and each scalar that was emitted.
        learning_rate: As scheduled.
        gradient_norm: That of all the mean gradients together, before clipping.
        contributions: How many contributions or batches it holds.
        weight: The sum of their weights.
        skipped: It changed nothing, since it was not finite, or all its batches were bad.
        epoch: How many epochs of the data set are done.
    """

    step: int
    loss: float | None
    metrics: dict[str, float]
    learning_rate: float
    gradient_norm: float
    contributions: int
    weight: float
    skipped: bool
    epoch: float


@dataclass(frozen=True, kw_only=True)
class EvaluationReport:
    """The mean loss and metrics over a data set, for the weights of `step`. With an `error` there are none."""

    step: int
    loss: float | None
    metrics: dict[str, float]
    error: Error | None


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """A job at one moment.

    Attributes:
        name: Its name.
        state: "running", "paused", "succeeded", "failed" or "cancelled"; or for one from a later version, "unknown".
        error: Why it has failed, or None.
        step: How many steps are done, those that were skipped included.
        skipped_steps: How many were skipped.
        total_steps: The step after which it succeeds, or None.
        last_step: The report of the latest step, or None.
        last_evaluation: That of the latest evaluation, or None.
        contribution_count: How many contributions, and calls of `Job.step`, those steps hold.
        checkpoint_steps: The steps that are on disk, in rising order.
        checkpoint_error: Why the last checkpoint could not be written or read, until one is written.
        cursor: That of the latest event, for `Job.watch`.
        create_time: When it was created.
        shared_with: The other tenants that may use it, and their roles. Each of those sees only itself here.
    """

    name: str
    state: JobState
    error: Error | None
    step: int
    skipped_steps: int
    total_steps: int | None
    last_step: StepReport | None
    last_evaluation: EvaluationReport | None
    contribution_count: int
    checkpoint_steps: tuple[int, ...]
    checkpoint_error: Error | None
    cursor: int
    create_time: datetime
    shared_with: dict[str, Role]

    @property
    def has_ended(self) -> bool:
        """Whether it has succeeded, failed or been cancelled. For an unknown state either answer could be wrong."""
        if self.state == "unknown":
            raise client_too_old(f"the state of the job {self.name!r}")
        return self.state in ("succeeded", "failed", "cancelled")


def read_state(state: int) -> JobState:
    return _STATES.get(state, "unknown")


def read_error(message: Any, field: str = "error") -> Error | None:
    status = getattr(message, field)
    return from_status(status) if status.code else None


def read_step(message: training_pb2.StepReport) -> StepReport:
    return StepReport(
        step=message.step,
        loss=message.loss if message.HasField("loss") else None,
        metrics=dict(sorted(message.metrics.items())),
        learning_rate=message.learning_rate,
        gradient_norm=message.gradient_norm,
        contributions=message.contributions,
        weight=message.weight,
        skipped=message.skipped,
        epoch=message.epoch,
    )


def read_evaluation(message: training_pb2.EvaluationReport) -> EvaluationReport:
    error = read_error(message)
    return EvaluationReport(
        step=message.step,
        loss=None if error else message.loss,
        metrics=dict(sorted(message.metrics.items())),
        error=error,
    )


def read_status(message: training_pb2.Job) -> JobStatus:
    return JobStatus(
        name=message.name,
        state=read_state(message.state),
        error=read_error(message),
        step=message.step,
        skipped_steps=message.skipped_steps,
        total_steps=message.total_steps or None,
        last_step=read_step(message.last_step) if message.HasField("last_step") else None,
        last_evaluation=read_evaluation(message.last_evaluation) if message.HasField("last_evaluation") else None,
        contribution_count=message.contribution_count,
        checkpoint_steps=tuple(message.checkpoint_steps),
        checkpoint_error=read_error(message, "checkpoint_error"),
        cursor=message.cursor,
        create_time=message.create_time.ToDatetime(UTC),
        shared_with={tenant: read_role(role) for tenant, role in sorted(message.shared_with.items())},
    )
