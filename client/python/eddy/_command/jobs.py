"""`eddy jobs`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from eddy._client.jobs import events
from eddy._client.jobs.job import Job
from eddy._client.jobs.status import EvaluationReport, JobStatus, StepReport
from eddy._command.destinations import plan_destinations
from eddy._command.failure import Failure
from eddy._command.json_output import show_json
from eddy._command.options import open_client, shared_options, wants_json
from eddy._command.terminal import counted, say, show_table, time_text
from eddy._errors import NotFoundError


@click.group(invoke_without_command=True)
@shared_options
@click.pass_context
def jobs(context: click.Context) -> None:
    """List, watch, pause, resume, cancel and export training jobs.

    A job that another tenant has shared is called @TENANT/NAME. Alone, this lists the jobs.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_jobs, shared=False)


def _job(name: str) -> Job:
    return open_client(needs_state=True).job(name)


@jobs.command("list")
@click.option("--shared", is_flag=True, help="List those that other tenants have shared instead.")
@shared_options
def list_jobs(shared: bool) -> None:
    """List the jobs, with their states, steps and losses."""
    statuses = []
    for job in open_client(needs_state=True).jobs(shared=shared):
        with contextlib.suppress(NotFoundError):  # It has just been deleted.
            statuses.append(job.status())
    if wants_json():
        show_json(statuses)
    else:
        show_table(["NAME", "STATE", "STEP", "LOSS", "CREATED", "ERROR"], map(_row, statuses))


def _row(status: JobStatus) -> list[str]:
    loss = status.last_step.loss if status.last_step else None
    return [
        status.name,
        status.state,
        f"{status.step}/{status.total_steps}" if status.total_steps else str(status.step),
        "-" if loss is None else f"{loss:.6g}",
        time_text(status.create_time),
        str(status.error or status.checkpoint_error or ""),
    ]


@jobs.command()
@click.argument("name")
@click.option("--follow/--no-follow", default=True, help="Wait for the job's end, or print only what has happened.")
@click.option("--after", type=click.IntRange(0, 2**63 - 1), default=0, metavar="CURSOR", help="Start after this event.")
@click.option("--new", is_flag=True, help="Leave out what has happened so far.")
@shared_options
def watch(name: str, follow: bool, after: int, new: bool) -> None:
    """Print a job's events until it ends. The status is 1 if it has failed.

    With --json each line is one object.
    """
    if new and after:
        raise click.UsageError("--new and --after exclude each other")
    job = _job(name)
    with job.watch(job.status().cursor if new else after, follow) as stream:
        for event in stream:
            if wants_json():
                show_json({"kind": _kind(event), **vars(event)})
            else:
                say(f"{time_text(event.time)}  step {event.step}  {_description(event)}")
    if (status := job.status()).error is not None:
        raise Failure(f"the job {name!r} failed after {counted(status.step, 'step')}: {status.error}")


def _kind(event: events.JobEvent) -> str:
    return "unknown" if type(event) is events.JobEvent else type(event).__name__.removesuffix("Event").lower()


def _description(event: events.JobEvent) -> str:
    match event:
        case events.StepEvent():
            optimizer = f"learning_rate={event.learning_rate:.4g} gradient_norm={event.gradient_norm:.4g}"
            return " ".join([*_figures(event), optimizer, *(["(skipped)"] if event.skipped else [])])
        case events.EvaluationEvent():
            return f"evaluation failed: {event.error}" if event.error else " ".join(["evaluation", *_figures(event)])
        case events.StateEvent():
            return f"{event.state}: {event.error}" if event.error else event.state
        case events.RejectionEvent():
            return f"rejected {event.request_id or 'a batch'}: {event.error}"
        case events.CheckpointEvent():
            return f"checkpoint failed: {event.error}" if event.error else "checkpoint written"
        case events.RestoreEvent():
            return "restored from its checkpoint"
        case events.GapEvent():
            return "earlier events are no longer kept"
        case events.SharingEvent():
            return "sharing changed"
    return "an event from a later version"


def _figures(report: StepReport | EvaluationReport) -> list[str]:
    return [
        f"{name}={value:.6g}" for name, value in [("loss", report.loss), *report.metrics.items()] if value is not None
    ]


def _show_status(status: JobStatus) -> None:
    if wants_json():
        show_json(status)
    else:
        say(f"{status.name}: {status.state} at step {status.step}")


@jobs.command()
@click.argument("name")
@shared_options
def pause(name: str) -> None:
    """Hold a job's steps back until it is resumed."""
    _show_status(_job(name).pause())


@jobs.command()
@click.argument("name")
@shared_options
def resume(name: str) -> None:
    """Let a job that is paused, or has failed, go on."""
    _show_status(_job(name).resume())


@jobs.command()
@click.argument("name")
@shared_options
def cancel(name: str) -> None:
    """End a job for good. Its weights stay."""
    _show_status(_job(name).cancel())


@jobs.command()
@click.argument("name")
@click.option(
    "-o",
    "--weights",
    "--output",
    "files",
    multiple=True,
    metavar="[NAME=]FILE",
    help="Write the weights, or one, to .safetensors, .npz, .json, .npy, .csv or .tsv. May be repeated.",
)
@click.option(
    "--tensorboard", type=click.Path(file_okay=False, path_type=Path), help="Write the events to this folder."
)
@click.option("--follow", is_flag=True, help="Go on until the job ends, and write the weights then.")
@shared_options
def export(name: str, files: Sequence[str], tensorboard: Path | None, follow: bool) -> None:
    """Write a job's weights, and its events for TensorBoard."""
    if not files and tensorboard is None:
        raise click.UsageError("say what to write, with --weights FILE or --tensorboard FOLDER")
    job = _job(name)
    destinations = plan_destinations(files, job._link.definition(None).parameters) if files else []
    written: dict[str, Any] = {"name": name}
    if tensorboard is not None:
        job.export_tensorboard(tensorboard, follow)
        written["tensorboard"] = str(tensorboard)
    if follow:
        job.wait()
    if destinations:
        with job.snapshot() as snapshot:
            weights = snapshot.parameters({each for destination in destinations for each in destination.names})
        for destination in destinations:
            destination.write(weights)
        written |= {"step": snapshot.step, "files": {x: str(each.path) for each in destinations for x in each.names}}
    if wants_json():
        show_json(written)
        return
    if tensorboard is not None:
        say(f"Wrote the events to {tensorboard}.")
    for destination in destinations:
        say(f"Wrote {counted(len(destination.names), 'tensor')} of step {written['step']} to {destination.path}.")
