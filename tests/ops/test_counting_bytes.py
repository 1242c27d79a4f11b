"""The ops behind memory budgets. Their counts include the server's own overheads, so only bounds can be stated."""

import numpy as np
import pytest

import eddy
from eddy._tracing.op_table import IR_VERSION

TESTED = {"nbytes"}
X = np.arange(10_000.0)
OVERHEAD = X.nbytes // 10


def run(client, body, room=0):
    """Runs ops on the input %x, and on %a and %b, which are as large and are the program's own."""
    text = f"""eddy {IR_VERSION} (%x: f64[n], %room: i64[]) {{
        %a = negative(%x)
        %b = sin(%x)
        %any = constant(value = i64[] -1)
        %empty = array_new(%any, dtype = f64)
        {body}
    }}"""
    return client.load(text).run({"x": X, "room": room})


@pytest.mark.parametrize(
    ("operands", "copies"),
    [
        ("%a, counts = [1]", 1),
        ("%a, %b, counts = [2]", 2),
        ("%a, %b, counts = [1]", 1),
        ("%a, counts = [0]", 0),
        ("%x, counts = [1]", 0),
        ("%a, %a, counts = [2]", 1),
        ("%a, %a, counts = [1]", 0),
        ("%both, counts = [1]", 2),
        ("%both, %a, counts = [1]", 1),
        ("%empty, counts = [1]", 0),
        ("%dropped, counts = [1]", 0),
        ("%x, counts = [1], by_shape = true", 1),
        ("%a, %a, counts = [2], by_shape = true", 2),
        ("%both, %a, counts = [1], by_shape = true", 2),
    ],
)
def test_nbytes_counts_what_only_these_values_hold(client, operands, copies):
    (count,) = run(
        client,
        f"""%one = array_append(%empty, %a)
            %both = array_append(%one, %b)
            %keep = less(%room, %any)
            %dropped = keep_if(%a, %keep)
            %count = nbytes({operands})
            yield %count""",
    )
    assert 0 <= count - copies * X.nbytes < OVERHEAD


def append(client, element, options, room):
    body = f"%tape, %left = tape_append(%empty, {element}, %room{options})\nyield %tape, %left"
    tape, left = run(client, body, room)
    return tape, int(left)


@pytest.mark.parametrize(
    ("element", "options", "copies"),
    [("%a", "", 1), ("%x", "", 0), ("%x", ", by_shape = true", 1), ("%a", ", counted = true", 0)],
)
def test_tape_append_appends_only_while_there_is_room(client, element, options, copies):
    cost = 10**6 - append(client, element, options, 10**6)[1]
    assert 0 < cost - copies * X.nbytes < OVERHEAD
    (kept,), left = append(client, element, options, cost)
    np.testing.assert_array_equal(kept, X if element == "%x" else -X)
    assert left == 0
    assert append(client, element, options, cost - 1) == ([], -1)


def test_a_tape_without_room_never_finds_some_by_wrapping(client):
    tape, left = append(client, "%a", "", -(2**63))
    assert (tape, left < 0) == ([], True)


def test_check_budget_says_how_many_bytes_are_needed(client):
    body = "%needed = constant(value = i64[] 4097)\ncheck_budget(%needed, %room)\nyield"
    with pytest.raises(eddy.ResourceExhaustedError, match="needs 4097 bytes") as caught:
        run(client, body, room=4096)
    assert caught.value.reason == "MEMORY_BUDGET"


def test_a_count_by_shape_does_not_depend_on_how_an_array_was_made(client):
    loaded = client.load("eddy 1 (%a: array<f32[m]>) { %0 = nbytes(%a, counts = [1], by_shape = true) yield %0 }")
    arrays = [client.put_array([np.ones(2, "f4")] * 100, eddy.ArraySpec("f32", shape)) for shape in ([2], [None])]
    packed, boxed = (loaded.run({"a": array})[0] for array in arrays)
    assert packed == boxed >= 800
