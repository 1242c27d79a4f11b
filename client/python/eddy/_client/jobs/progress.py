"""A progress bar for a job, in a terminal or a notebook."""

from tqdm.auto import tqdm

from eddy._client.jobs.events import CheckpointEvent, EvaluationEvent, GapEvent, StepEvent
from eddy._client.jobs.link import Link
from eddy._client.jobs.status import EvaluationReport, StepReport
from eddy._client.jobs.watch import Watch
from eddy._client.transport import Deadline


def show_progress(link: Link, last_step: int | None, deadline: Deadline) -> None:
    """Returns once that step is done, or the job may have ended."""
    status = link.status(deadline)
    report, evaluation = status.last_step, status.last_evaluation
    total = min(filter(None, [last_step, status.total_steps]), default=None)

    def reached(step: int) -> int:
        return step if total is None else min(step, total)

    def is_done(step: int) -> bool:
        return last_step is not None and step >= last_step

    description, figures = _printable(link.name), _figures(report, evaluation)
    with tqdm(
        desc=description, total=total, initial=reached(status.step), unit="step", postfix=figures, miniters=0
    ) as bar:
        if status.state not in ("running", "paused") or is_done(status.step):
            return
        with Watch(link, status.cursor, True, deadline) as events:
            for event in events:
                if isinstance(event, CheckpointEvent | GapEvent):
                    continue
                if isinstance(event, StepEvent):
                    report = event
                elif isinstance(event, EvaluationEvent):
                    evaluation = event
                bar.set_postfix_str(_figures(report, evaluation), refresh=False)
                bar.update(reached(event.step) - bar.n)
                if is_done(event.step):
                    return


def _figures(report: StepReport | None, evaluation: EvaluationReport | None) -> str:
    figures = [
        f"{prefix}{name}={value:.4g}"
        for prefix, source in [("", report), ("eval_", evaluation)]
        if source is not None
        for name, value in [("loss", source.loss), *source.metrics.items()]
        if value is not None
    ]
    return _printable(", ".join(figures))


def _printable(text: str) -> str:
    """Names may come from other users, and must not steer the terminal. For a notebook, tqdm escapes markup itself."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
