"""Makes and finds jobs and data sets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.duration_pb2 import Duration

from eddy._client import arguments
from eddy._client.call import Call
from eddy._client.connection import Connection
from eddy._client.jobs import spec
from eddy._client.jobs.dataset import Dataset, write_columns
from eddy._client.jobs.job import Job
from eddy._client.jobs.link import Link, describe
from eddy._client.jobs.optimizers import Optimizer
from eddy._client.loaded_program import LoadedProgram
from eddy._client.transport import deadline_after, new_request_id
from eddy._program import Program
from eddy.v1 import training_pb2


class Directory:
    """The part of `Client` for jobs and data sets. Their names belong to the caller's tenant."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create_job(
        self,
        name: str,
        program: Program | LoadedProgram | str,
        parameters: Mapping[str, Any] | None = None,
        optimizer: Optimizer | None = None,
        *,
        contributions_per_step: int | None = None,
        round_timeout: float | None = None,
        max_staleness: int = 0,
        steps: int | None = None,
        frozen: str | Iterable[str] = (),
        sparse: str | Iterable[str] = (),
        state: Mapping[str, Any] | None = None,
        key_input: str | None = None,
        step_input: str | None = None,
        seed: int = 0,
        memory_budget: int | None = None,
        dataset: Dataset | str | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        shuffle: bool = True,
        drop_remainder: bool = False,
        evaluation: spec.Evaluation | None = None,
        checkpoint_every: int | None = None,
        checkpoint_seconds: float | None = None,
        keep_checkpoints: int | None = None,
        history: int | None = None,
        optimizer_state: Mapping[str, Any] | None = None,
        paused: bool = False,
        exist_ok: bool = False,
        timeout: float | None = None,
    ) -> Job:
        """Starts a job. It makes its own batches from `dataset`, or without one takes contributions.

        Args:
            name: Of 1 to 256 bytes.
            program: Output 0 is the loss: the mean over a batch. Other scalars that it returns or emits are metrics.
            parameters: The first weights, beside and over `program.parameters`, in dicts that may be nested.
            optimizer: One from `eddy.optim`. It is required.
            contributions_per_step: The contributions, or the data set's batches, that complete a round. By default 1.
                In a group, each member counts its own contributions, and a data set gives each one batch by default.
            round_timeout: A round also ends so many seconds after its first contribution, and no contribution holds up
                another for longer.
            max_staleness: By how many steps the weights of a gradient may be out of date when it is applied.
            steps: The job succeeds after so many.
            frozen: Names or glob patterns of the parameters that never change, beside `program.frozen`.
            sparse: The same, of those of which a step reads and updates only the rows that its batches gather.
            state: For each parameter that is not trained, the name or index of the output that is its next value,
                beside `program.state`.
            key_input: An `i64[]` input to which the job gives a new random key for each batch. By default
                `program.key_input`.
            step_input: One to which it gives the number of steps done.
            seed: For those keys, and for shuffling.
            memory_budget: As for `LoadedProgram.split`.
            dataset: A data set or its name. A batch gives each column's rows to the input of that name.
            batch_size: How many examples a batch has. A data set needs it.
            epochs: The job succeeds after so many.
            shuffle: Whether each epoch has a new random order.
            drop_remainder: Leaves out an epoch's last batch if that is smaller.
            evaluation: What to evaluate on, and when.
            checkpoint_every: Writes a checkpoint after each step whose number is a multiple.
            checkpoint_seconds: The longest that a step goes unsaved. By default 60; `math.inf` is no limit.
            keep_checkpoints: How many are kept. By default 3.
            history: How many events are kept for watchers. By default 100,000.
            optimizer_state: First values for the optimiser's states, as `Job.optimizer_state` gives them.
            paused: The job waits for `Job.resume`.
            exist_ok: If a job has this name, program and settings, returns it as it is, with the weights that it has.
            timeout: Seconds for the whole call.
        """
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a job needs an optimizer such as eddy.optim.SGD(0.1), but got {optimizer!r}")
        call = Call(self._connection, timeout)
        given = arguments.flat(parameters, "the parameters")
        program = spec.as_program(call, program, given, "the program")
        weights = spec.first_weights(program, given)
        never_changed, next_values = spec.untrained(program, arguments.matching(frozen, weights, "frozen"), state)
        request = training_pb2.CreateJobRequest(
            name=arguments.text(name, "the name"), exist_ok=exist_ok, paused=paused, request_id=new_request_id()
        )
        message = training_pb2.JobSpec(
            program=program.proto,
            frozen=never_changed,
            sparse=arguments.matching(sparse, weights, "sparse"),
            state=next_values,
            key_input=program.key_input if key_input is None else arguments.text(key_input, "key_input"),
            step_input=None if step_input is None else arguments.text(step_input, "step_input"),
            seed=arguments.integer(seed, "seed"),
            memory_budget=arguments.memory_budget(memory_budget),
            contributions_per_step=arguments.count(contributions_per_step, "contributions_per_step", bits=31),
            round_timeout=spec.duration(round_timeout, "round_timeout", forever=None),
            max_staleness=arguments.integer(max_staleness, "max_staleness", bits=31),
            steps=arguments.count(steps, "steps"),
            feed=spec.feed_message(dataset, batch_size, epochs, shuffle, drop_remainder),
            evaluation=spec.evaluation_message(call, evaluation, weights),
            checkpoints=training_pb2.JobSpec.Checkpoints(
                every_steps=arguments.count(checkpoint_every, "checkpoint_every"),
                every=spec.duration(checkpoint_seconds, "checkpoint_seconds", forever=Duration()),
                keep=arguments.count(keep_checkpoints, "keep_checkpoints", bits=31),
            ),
            history=arguments.count(history, "history", bits=31),
        )
        states = optimizer._write(message.optimizer, weights, spec.trained_weights(weights, message))
        request.spec.CopyFrom(message)
        call.write_inputs(weights, program.inputs, request.parameters)
        for key, value in (states | arguments.flat(optimizer_state, "optimizer_state")).items():
            call.write(value, None, f"the optimiser's state {key!r}", request.optimizer_state[key])
        return Job(Link(self._connection, call.submit("CreateJob", request)))

    def job(self, name: str, *, timeout: float | None = None) -> Job:
        """The job of this name. One that another tenant has shared is called "@TENANT/NAME"."""
        message = describe(self._connection, arguments.text(name, "the name"), deadline_after(timeout))
        return Job(Link(self._connection, message))

    def jobs(self, *, shared: bool = False, timeout: float | None = None) -> list[Job]:
        """The tenant's jobs, by name; or with `shared`, those that other tenants have shared with it."""
        request = training_pb2.ListJobsRequest(shared=shared)
        pages = self._connection.transport.pages("ListJobs", request, deadline_after(timeout))
        return [Job(Link(self._connection, each)) for page in pages for each in page.jobs]

    def create_dataset(
        self, name: str, columns: Mapping[str, Any], exist_ok: bool = False, *, timeout: float | None = None
    ) -> Dataset:
        """Stores examples on the server, for jobs to train or evaluate on.

        Args:
            name: Of 1 to 256 bytes.
            columns: For each, an array or a `RemoteTensor` with a row for each example; or, where the examples differ
                in length, a list of arrays or an `eddy.Ragged`.
            exist_ok: If a data set has this name and this content, returns it.
            timeout: Seconds for the whole call.
        """
        call = Call(self._connection, timeout)
        request = training_pb2.CreateDatasetRequest(
            name=arguments.text(name, "the name"), exist_ok=exist_ok, request_id=new_request_id()
        )
        write_columns(call, columns, request.columns)
        return Dataset(self._connection, call.submit("CreateDataset", request))

    def dataset(self, name: str, *, timeout: float | None = None) -> Dataset:
        """The data set of this name."""
        request = training_pb2.GetDatasetRequest(name=arguments.text(name, "the name"))
        return Dataset(
            self._connection, self._connection.transport.call("GetDataset", request, deadline_after(timeout))
        )

    def datasets(self, *, timeout: float | None = None) -> list[Dataset]:
        """The tenant's data sets, by name."""
        request = training_pb2.ListDatasetsRequest()
        pages = self._connection.transport.pages("ListDatasets", request, deadline_after(timeout))
        return [Dataset(self._connection, each) for page in pages for each in page.datasets]
