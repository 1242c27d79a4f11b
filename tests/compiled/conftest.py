"""Fixtures that run a program in both tiers."""

import numpy as np
import pytest

import eddy


def _spec(value):
    if isinstance(value, list):
        return eddy.ArraySpec(np.asarray(value[0]).dtype)
    return eddy.Spec(np.asarray(value).dtype, [None] * np.ndim(value))


@pytest.fixture
def load(client):
    """Loads a function for inputs like these, with sizes that are not known in advance."""
    return lambda function, inputs: client.load(eddy.trace(function, {k: _spec(v) for k, v in inputs.items()}))


@pytest.fixture
def gives(client, load):
    """Checks the outputs in both tiers, and that the ops `native` ran one at a time only when interpreted."""

    def check(function, inputs, outputs, native=("add",)):
        loaded = load(function, inputs)
        for tier, seen in [("interpreted", set(native)), ("compiled", set())]:
            np.testing.assert_equal(loaded.run(inputs, tier=tier, profile=True), outputs, tier)
            assert {row.op for row in client.last_profile.rows} & set(native) == seen, client.last_profile.table("op")

    return check


@pytest.fixture
def fails(load):
    """Returns the error and the emits before it, once both tiers have given the same."""

    def check(function, inputs, kind):
        loaded, ends = load(function, inputs), []
        for tier in ["interpreted", "compiled"]:
            emits = []
            with pytest.raises(kind) as caught:
                emits.extend(loaded.stream(inputs, tier=tier, timeout=60))
            error = caught.value
            ends.append((str(error), error.reason, error.op, error.file, error.line, emits))
        assert ends[0] == ends[1]
        return error, emits

    return check
