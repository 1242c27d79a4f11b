"""A job's weights, as a module's. Their gradients are summed on the server until a step."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any, NoReturn

from eddy._client import arguments
from eddy._client.host_values import invalid_input
from eddy._client.jobs.job import Job
from eddy._client.loaded_program import LoadedProgram, load
from eddy._client.sparse_rows import SparseRows
from eddy._client.split import Split
from eddy._client.transport import deadline_after
from eddy._ops.manipulation import concat
from eddy._specs import Spec, shape_and_depth
from eddy._trace import trace
from eddy._tracing import trees


class JobWeights:
    """A job takes the mean of its contributions, and PyTorch the sum of its backwards. So a step contributes the sum.

    Attributes:
        job: The job.
        names: The split's inputs that the job supplies.
        trained: Those of them that it trains.
    """

    def __init__(self, job: Job, split: Split, timeout: float | None) -> None:
        job = getattr(job, "blocking", job)
        if not isinstance(job, Job):
            raise TypeError(f"the job must be an eddy.Job, but is {type(job).__name__}")
        definition = job._link.definition(deadline_after(timeout))
        if missing := [name for name in definition.trained if name not in split.wrt]:
            raise invalid_input("the split", f"must have {arguments.listing(missing)} in wrt, as the job trains those")
        if dense := [name for name in split.sparse if name in definition.trained and name not in definition.sparse]:
            raise invalid_input("the split", f"has {arguments.listing(dense)} as sparse, but the job does not")
        self.job = job
        self.names = [name for name in split._inputs if name in definition.parameters]
        self.trained = definition.trained
        self._split = split
        self._timeout = timeout
        self._adder: LoadedProgram | None = None
        # PyTorch runs backwards on several threads.
        self._lock = threading.Lock()
        self._sum: dict[str, Any] = {}
        self._oldest_step = 0

    def __deepcopy__(self, memo: object) -> NoReturn:
        raise TypeError(
            "a copy of this module would share its job's weights; use RemoteModule(split, job.parameters())"
        )

    def accumulate(self, gradients: dict[str, Any], step: int) -> None:
        """The gradients are remote values, found for the weights of `step`."""
        with self._lock:
            if self._sum:
                self._sum, self._oldest_step = self._add(gradients), min(step, self._oldest_step)
            else:
                self._sum, self._oldest_step = gradients, step

    def take(self) -> tuple[dict[str, Any], int]:
        """Empties the sum. Returns it, and the step of the oldest weights that it is for."""
        with self._lock:
            gradients, self._sum = self._sum, {}
            return gradients, self._oldest_step

    def step(self, weight: float, loss: float | None, metrics: Mapping[str, float] | None) -> int | None:
        gradients, oldest = self.take()
        if not gradients:
            return None
        try:
            step = self.job.contribute_gradients(gradients, weight, oldest, loss, metrics, timeout=self._timeout)
        finally:
            # They are as large as the weights, so they must not wait for a traceback or a cycle to be collected.
            self.job._connection.keeper.dropped.extend(part.handle for part in trees.leaves(gradients))
        self.job.wait(step, timeout=self._timeout)
        return step

    def _add(self, gradients: dict[str, Any]) -> dict[str, Any]:
        if self._adder is None:
            self._adder = self._load_adder()
        parts = trees.leaves([self._sum, gradients])
        sums = self._adder.run({str(i): part for i, part in enumerate(parts)}, resident=True, timeout=self._timeout)
        return dict(trees.rebuild(gradients, sums))

    def _load_adder(self) -> LoadedProgram:
        """It takes the parts of two sets of gradients, and gives those of their sum. Sparse rows may repeat."""
        specs: dict[str, Any] = {}
        for name in self.trained:
            spec = self._split._inputs[name]
            any_size = Spec(spec.dtype, [None] * len(shape_and_depth(spec)[0]))
            specs[name] = SparseRows(Spec("i64", [None]), any_size) if name in self._split.sparse else any_size

        def add(**parts: Any) -> list[Any]:
            a, b = trees.rebuild([specs, specs], parts.values())
            return [
                [concat(pair) for pair in zip(x, y, strict=True)] if isinstance(x, SparseRows) else x + y
                for x, y in zip(a.values(), b.values(), strict=True)
            ]

        program = trace(add, {str(i): spec for i, spec in enumerate(trees.leaves([specs, specs]))})
        return load(self.job._connection, program, {}, "sum of gradients", deadline_after(self._timeout))
