"""Lets a worker hear if a crash undoes its contributions to a job."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from eddy._errors import Error
from eddy.v1.training_pb2 import ContributeRequest, Contribution


class Trail:
    """One worker's contributions, of those with ids of its own.

    Attributes:
        last: The latest to be accepted, which each request names as `previous`. Empty if there is none.
    """

    def __init__(self) -> None:
        self.last = Contribution()

    def extend(self, request: ContributeRequest, answer: Contribution) -> int:
        """Returns its step."""
        if request.HasField("previous"):
            self.last = max(answer, self.last, key=lambda each: (each.incarnation, each.step))
        return answer.step

    @staticmethod
    def is_broken_by(error: Error) -> bool:
        return error.reason == "CONTRIBUTIONS_LOST"

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """For a call that names `last`. The worker hears of a loss only once."""
        try:
            yield
        except Error as error:
            if self.is_broken_by(error):
                self.last = Contribution()
            raise
