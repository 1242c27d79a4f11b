"""A training job on the server."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any, Literal

from eddy._client import arguments
from eddy._client.call import Call
from eddy._client.host_values import invalid_input
from eddy._client.jobs.contributions import Contribution, Contributor, request_id_or_new
from eddy._client.jobs.link import Link
from eddy._client.jobs.pipeline import Pipeline
from eddy._client.jobs.status import JobStatus, read_status
from eddy._client.jobs.watch import Watch
from eddy._client.jobs.weights import Snapshot, Weights
from eddy._client.loaded_program import LoadedProgram
from eddy._client.roles import ROLES
from eddy._client.transport import deadline_after, new_request_id
from eddy._errors import FailedPreconditionError
from eddy._skew import client_too_old
from eddy.v1 import service_pb2, training_pb2


class Job(Weights, Contributor[int]):
    """A program, its parameters and an optimiser, which last on the server until they are deleted.

    `Client.create_job` makes one, and `Client.job` finds one. A call on its weights first waits for the step of any
    round that is complete. This object remembers the job's program, so find a new job of the same name again.
    """

    def __init__(self, link: Link) -> None:
        super().__init__(link, service_pb2.WeightSource(job=link.name))

    @property
    def name(self) -> str:
        return self._link.name

    def step(self, request_id: str | None = None, *, timeout: float | None = None) -> int:
        """Ends the open round with what it has, waits for its step, and returns the number of that."""
        return int(self._change("StepJob", timeout, request_id).step)

    def pipeline(self, depth: int = 8, *, timeout: float | None = None) -> Pipeline:
        """For a `with` block that sends up to `depth` contributions ahead of their answers, all within `timeout`."""
        return Pipeline(self._link, arguments.integer(depth, "depth", 1), deadline_after(timeout))

    def last_contribution(self, prefix: str = "", *, timeout: float | None = None) -> Contribution | None:
        """The last to be accepted of those whose request ids start so. After a crash, the last that survived."""
        if not isinstance(prefix, str):
            raise invalid_input("prefix", f"must be a string, but is {prefix!r}")
        request = training_pb2.FindContributionRequest(job=self.name, request_id_prefix=prefix)
        response = self._call("FindContribution", request, timeout)
        if self._trail.last.request_id.startswith(prefix):
            self._trail.last = response.contribution
        if not response.HasField("contribution"):
            return None
        found = response.contribution
        return Contribution(found.request_id, found.step, found.loss if found.HasField("loss") else None, found.durable)

    def status(self, *, timeout: float | None = None) -> JobStatus:
        """The job as it is now."""
        return self._link.status(deadline_after(timeout))

    def wait(self, step: int | None = None, progress: bool = False, *, timeout: float | None = None) -> JobStatus:
        """Waits until a step is done, or for None until the job ends. `progress` shows a bar meanwhile.

        Raises:
            Error: The job's own, if it failed before that.
            FailedPreconditionError: It succeeded or was cancelled before `step`.
            UnimplementedError: It is in a state from a later version.
        """
        deadline = deadline_after(timeout)
        request = training_pb2.WaitJobRequest(
            name=self.name, step=None if step is None else arguments.integer(step, "step")
        )
        if progress:
            from eddy._client.jobs.progress import show_progress

            show_progress(self._link, step, deadline)
        status = read_status(self._connection.transport.call("WaitJob", request, deadline))
        if step is not None and status.step >= step:
            return status
        if status.error is not None:
            status.error.args = (f"the job {self.name!r} failed after {status.step} steps: {status.error}",)
            raise status.error
        if status.state == "unknown":
            raise client_too_old(f"the state of the job {self.name!r}")
        if step is not None:
            message = f"the job {self.name!r} has ended ({status.state}) at step {status.step}, short of step {step}"
            raise FailedPreconditionError(message, reason="JOB_STATE")
        return status

    def watch(self, after: int = 0, follow: bool = True, *, timeout: float | None = None) -> Watch:
        """The events after a cursor, or for 0 all: until the job ends, or without `follow` those there are so far."""
        return Watch(self._link, arguments.integer(after, "after"), follow, deadline_after(timeout))

    def export_tensorboard(
        self, folder: str | os.PathLike[str], follow: bool = False, *, timeout: float | None = None
    ) -> None:
        """Writes the losses and metrics as a TensorBoard run; with `follow`, until the job ends.

        Exporting to the same folder again adds only what is new. Give each job its own folder, since TensorBoard shows
        only the newest in each.
        """
        from eddy._client.jobs.tensorboard_export import export

        export(self._link, Path(folder), follow, deadline_after(timeout))

    def pause(self, *, timeout: float | None = None) -> JobStatus:
        """Holds steps and contributions back until `resume`, and writes a checkpoint."""
        return read_status(self._change("PauseJob", timeout))

    def resume(self, *, timeout: float | None = None) -> JobStatus:
        """Lets a job that is paused, or has failed, go on."""
        return read_status(self._change("ResumeJob", timeout))

    def cancel(self, *, timeout: float | None = None) -> JobStatus:
        """Ends the job for good, with a checkpoint. Its weights stay."""
        return read_status(self._change("CancelJob", timeout))

    def delete(self, *, timeout: float | None = None) -> None:
        """Stops the job, and removes it and its checkpoints. Its snapshots stay usable."""
        self._call("DeleteJob", training_pb2.DeleteJobRequest(name=self.name, request_id=new_request_id()), timeout)
        self._link = Link(self._connection, training_pb2.Job(name=self.name))

    def share(self, tenant: str, role: Literal["watch", "run"] = "watch", *, timeout: float | None = None) -> JobStatus:
        """Lets another tenant use the job, as "@OWNER/NAME". It needs the role "admin".

        Args:
            tenant: Its name. Nothing checks that it exists.
            role: With "watch" it sees the status and the events. With "run" it may also feed the job, and read its
                weights and its program.
            timeout: Seconds for the whole call.
        """
        if role not in ("watch", "run"):
            raise invalid_input("role", f'must be "watch" or "run", but is {role!r}')
        return self._share(training_pb2.ShareJobRequest(role=ROLES[role]), tenant, timeout)

    def unshare(self, tenant: str, *, timeout: float | None = None) -> JobStatus:
        """Takes back what `share` gave. The tenant keeps the snapshots and the program that it has already."""
        return self._share(training_pb2.ShareJobRequest(), tenant, timeout)

    def checkpoint(self, *, timeout: float | None = None) -> int | None:
        """Waits for the steps of complete rounds, unless the job is paused, and saves them. Returns the last step.

        Without a state folder, a private server gives a warning and None, and any other `FailedPreconditionError`.
        """
        try:
            return int(self._change("CheckpointJob", timeout).checkpoint_steps[-1])
        except FailedPreconditionError as error:
            if error.reason != "NO_STATE_FOLDER" or self._connection.transport.server is None:
                raise
        warnings.warn("no checkpoint was written; for that, use eddy.connect(state_dir=...)", stacklevel=2)
        return None

    def optimizer_state(self, *, resident: bool = False, timeout: float | None = None) -> dict[str, Any]:
        """The optimiser's states and master copies, by the names that `Client.create_job` takes."""
        return self._get(
            Call(self._connection, timeout, resident), training_pb2.GetWeightsRequest(optimizer_state=True)
        )

    def program(self, *, timeout: float | None = None) -> LoadedProgram:
        """The job's program, with no parameters bound."""
        return self._link.open_program(deadline_after(timeout))

    def snapshot(self, *, timeout: float | None = None) -> Snapshot:
        """Pins the current weights, so that many calls see the same step."""
        deadline = deadline_after(timeout)
        # The snapshot may need these after the job is deleted.
        self._link.definition(deadline)
        self._link.loaded(None, deadline)
        request = training_pb2.SnapshotJobRequest(name=self.name, request_id=new_request_id())
        return Snapshot(
            self._link, self._connection.call_with_releases("SnapshotJob", request, request.release, deadline)
        )

    def __repr__(self) -> str:
        return f"<eddy.Job {self.name!r}>"

    def _send(self, call: Call, request: training_pb2.ContributeRequest) -> int:
        with self._trail.followed():
            answer: training_pb2.Contribution = call.submit("Contribute", request)
        if request.HasField("previous"):
            self._trail.extend(answer)
        return answer.step

    def _call(self, method: str, request: Any, timeout: float | None) -> Any:
        return self._connection.transport.call(method, request, deadline_after(timeout))

    def _share(self, request: training_pb2.ShareJobRequest, tenant: str, timeout: float | None) -> JobStatus:
        request.name, request.tenant = self.name, arguments.text(tenant, "the tenant")
        request.request_id = new_request_id()
        return read_status(self._call("ShareJob", request, timeout))

    def _change(self, method: str, timeout: float | None, request_id: str | None = None) -> Any:
        request = training_pb2.ChangeJobRequest(
            name=self.name, request_id=request_id_or_new(request_id), previous=self._trail.last
        )
        with self._trail.followed():
            return self._call(method, request, timeout)
