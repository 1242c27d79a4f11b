"""The parts of a JobSpec, from what the user passes to `Client.create_job`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.duration_pb2 import Duration

from eddy._client import arguments
from eddy._client.call import Call
from eddy._client.export import export_program
from eddy._client.host_values import host_tensor, invalid_input
from eddy._client.jobs.dataset import Dataset, dataset_name
from eddy._client.loaded_program import LoadedProgram, load
from eddy._client.remote import RemoteTensor
from eddy._dtypes import Array, Kind, as_dtype
from eddy._program import Program
from eddy.v1.training_pb2 import JobSpec

# Some 30 years, which stands for no limit.
_LONGEST_SECONDS = 1e9


@dataclass(frozen=True)
class Evaluation:
    """The mean loss and metrics over a data set, which a job finds now and then, and after its last step.

    Attributes:
        dataset: The data set, or its name.
        batch_size: By default the job's, or else 256.
        every_steps: By default, after the step that ends each epoch.
        program: By default the job's. It gets the job's parameters by their names.
    """

    dataset: Dataset | str
    batch_size: int | None = None
    every_steps: int | None = None
    program: Program | LoadedProgram | str | None = None


def as_program(call: Call, given: object, parameters: Collection[str], what: str) -> Program:
    if isinstance(given, Program):
        return given
    loaded = load(call.connection, given, {}, "", call.deadline) if isinstance(given, str) else given
    if not isinstance(loaded, LoadedProgram):
        raise TypeError(f"{what} must be a Program, a LoadedProgram or a text, but is {type(given).__name__}")
    if lost := [name for name in loaded.parameter_names if name not in parameters]:
        problem = f"has {arguments.listing(lost)} bound at load, which a job cannot take over"
        raise invalid_input(what, f"{problem}; pass them as parameters")
    return export_program(loaded._connection, {"program": loaded.handle}, call.deadline)


def first_weights(program: Program, given: Mapping[str, Any]) -> dict[str, Array | RemoteTensor]:
    """By name, so that the order of the user's dicts does not change the spec."""
    inputs = program.inputs
    weights: dict[str, Array | RemoteTensor] = {}
    for name, value in sorted({**program.parameters, **given}.items()):
        what = f"the parameter {name!r}"
        if name not in inputs:
            raise invalid_input(what, f"is unknown; the program's inputs are {arguments.listing(inputs)}")
        weights[name] = value if isinstance(value, RemoteTensor) else host_tensor(value, inputs[name].dtype, what)
    return weights


def trained_weights(weights: Mapping[str, Array | RemoteTensor], spec: JobSpec) -> dict[str, Array | RemoteTensor]:
    others = {*spec.frozen, *spec.state}
    return {name: x for name, x in weights.items() if name not in others and as_dtype(x.dtype)._kind == Kind.FLOAT}


def untrained(program: Program, frozen: list[str], state: object) -> tuple[list[str], dict[str, str]]:
    """The frozen parameters and the states' outputs. What the user says of a parameter overrides the program."""
    chosen = _state_outputs(state, program)
    states = {name: output for name, output in program.state.items() if name not in frozen} | chosen
    return sorted({*frozen, *(name for name in program.frozen if name not in states)}), states


def _state_outputs(state: object, program: Program) -> dict[str, str]:
    outputs, chosen = program.output_names, arguments.flat(state, "state")
    for name, output in chosen.items():
        if type(output) is int and -len(outputs) <= output < len(outputs):
            chosen[name] = outputs[output]
        elif output not in outputs:
            wanted = f"needs the name or the index of an output, of {arguments.listing(outputs)}"
            raise invalid_input(f"the state {name!r}", f"{wanted}, but has {output!r}")
    return chosen


def duration(seconds: float | None, what: str, forever: Duration | None) -> Duration | None:
    """`forever` is how the field says that there is no limit."""
    if seconds is None:
        return None
    if not (seconds := arguments.number(seconds, what)) > 0:
        raise invalid_input(what, f"must be a number of seconds above 0, but is {seconds}")
    if seconds > _LONGEST_SECONDS:
        return forever
    message = Duration()
    message.FromNanoseconds(max(1, round(seconds * 1e9)))
    return message


def feed_message(
    dataset: object, batch_size: int | None, epochs: int | None, shuffle: bool, drop_remainder: bool
) -> JobSpec.Feed | None:
    if dataset is None:
        if batch_size is not None or epochs is not None or not shuffle or drop_remainder:
            raise invalid_input("batch_size, epochs, shuffle and drop_remainder", "apply only to a job with a dataset")
        return None
    return JobSpec.Feed(
        dataset=dataset_name(dataset),
        batch_size=arguments.integer(batch_size, "batch_size", 1),
        epochs=arguments.count(epochs, "epochs"),
        in_order=not shuffle,
        drop_remainder=bool(drop_remainder),
    )


def evaluation_message(call: Call, given: object, parameters: Collection[str]) -> JobSpec.Evaluation | None:
    if given is None:
        return None
    if not isinstance(given, Evaluation):
        raise TypeError(f"evaluation must be an eddy.Evaluation, but is {type(given).__name__}")
    message = JobSpec.Evaluation(
        dataset=dataset_name(given.dataset),
        batch_size=arguments.count(given.batch_size, "the evaluation's batch_size"),
        every_steps=arguments.count(given.every_steps, "the evaluation's every_steps"),
    )
    if given.program is not None:
        what = "the evaluation's program"
        program = as_program(call, given.program, parameters, what)
        if lost := [name for name in program.parameters if name not in parameters]:
            raise invalid_input(what, f"has parameters that the job lacks: {arguments.listing(lost)}")
        message.program.CopyFrom(program.proto)
    return message
