"""Examples that stay on the server, for jobs that make their own batches."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from eddy._client import arguments
from eddy._client.call import Call
from eddy._client.connection import Connection
from eddy._client.host_values import invalid_input
from eddy._client.transport import deadline_after, new_request_id
from eddy._dtypes import int64
from eddy._errors import TraceError
from eddy._ops.segments import ragged
from eddy._specs import ArraySpec, Spec, read_spec
from eddy.v1 import training_pb2


class Ragged(NamedTuple):
    """A column whose examples differ in length: example i is `values[offsets[i] : offsets[i + 1]]`."""

    values: Any
    offsets: Any


class Dataset:
    """A data set on the server, which lasts until it is deleted. `Client.create_dataset` makes one.

    Attributes:
        name: Its name.
        example_count: How many examples it has.
        nbytes: The bytes that it takes.
    """

    def __init__(self, connection: Connection, message: training_pb2.Dataset) -> None:
        self._connection = connection
        self.name = message.name
        self.example_count = message.example_count
        self.nbytes = message.nbytes
        # Types are read at their first use, so that one from a later version does not fail a whole list of data sets.
        self._columns = message.columns

    @functools.cached_property
    def columns(self) -> dict[str, Spec | ArraySpec]:
        """The type of one example in each column. The first size of a ragged one is None."""
        return {each.name: read_spec(each.type) for each in self._columns}

    def delete(self, *, timeout: float | None = None) -> None:
        """Frees the name. The jobs that use the data set keep its contents."""
        request = training_pb2.DeleteDatasetRequest(name=self.name, request_id=new_request_id())
        self._connection.transport.call("DeleteDataset", request, deadline_after(timeout))

    def __repr__(self) -> str:
        names = ", ".join(each.name for each in self._columns)
        return f"<eddy.Dataset {self.name!r} ({names}), {self.example_count} examples>"


def dataset_name(given: object) -> str:
    if not isinstance(given, Dataset | str):
        wanted = "must be what Client.create_dataset gives, or its name"
        raise invalid_input("dataset", f"{wanted}, but is {type(given).__name__}")
    return given.name if isinstance(given, Dataset) else arguments.text(given, "dataset")


def write_columns(call: Call, columns: object, messages: Any) -> None:
    if not isinstance(columns, Mapping):
        raise invalid_input("the columns", f"must be a dict of name to examples, but are {type(columns).__name__}")
    for name, given in columns.items():
        what = f"the column {name!r}"
        message, column = messages[arguments.text(name, "a column's name")], _joined(given, what)
        if isinstance(column, Ragged):
            call.write(column.values, None, what, message.values)
            call.write(column.offsets, Spec(int64, [None]), f"the offsets of {what}", message.offsets)
        else:
            call.write(column, None, what, message.values)


def _joined(column: object, what: str) -> object:
    """A list of arrays is ragged even if their lengths agree, so that chance does not decide a column's type."""
    if type(column) is tuple:
        raise invalid_input(what, "is a tuple; use a list of examples, or eddy.Ragged(values, offsets)")
    if not isinstance(column, list):
        return column
    if all(isinstance(row, list | tuple) for row in column):
        lengths = [len(row) for row in column]
        if len(set(lengths)) <= 1:
            return column
        return Ragged([item for row in column for item in row], np.cumsum([0, *lengths], dtype=np.int64))
    if not any(getattr(row, "ndim", 0) for row in column):
        return column
    try:
        return Ragged(*ragged(column))
    except TraceError as error:
        raise invalid_input(what, f"cannot be read: {error}") from None
