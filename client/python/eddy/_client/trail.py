"""Lets a worker hear if a crash undoes its contributions to a job."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from eddy._errors import Error
from eddy.v1.training_pb2 import Contribution


class Trail:
    """A pipeline's contributions; or a thread's or a task's, of those with ids of its own.

    Attributes:
        last: The latest to be accepted, which each request names as `previous`. Empty if there is none.
    """

    def __init__(self) -> None:
        self.last = Contribution()

    def extend(self, answer: Contribution) -> None:
        """Passes over the answer to a repeat of an old contribution."""
        self.last = max(answer, self.last, key=lambda each: (each.incarnation, each.step))

    def catch_up(self, other: Trail) -> None:
        """Takes on the last of another trail, unless that might hide the loss of its own."""
        ours, theirs = self.last, other.last
        if not ours.request_id or (theirs.incarnation == ours.incarnation and theirs.step > ours.step):
            self.last = theirs

    def heed_loss(self, lost: Contribution) -> None:
        """Notes that the worker has heard of the crash that undid a contribution, so that it hears only once."""
        if self.last.incarnation <= lost.incarnation:
            self.last = Contribution()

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
