"""The tier and the profile of a call."""

import concurrent.futures
import json
import sys

import numpy as np
import pytest

import eddy
from eddy import Spec
from eddy.v1 import service_pb2

FIRST_LINE = sys._getframe().f_lineno + 3


def network(x, w):
    hidden = x @ w
    return eddy.sum(eddy.tanh(hidden) * hidden)


INPUTS = {"x": np.ones((100, 30)), "w": np.full((30, 50), 0.01)}
TOTAL = 100 * 50 * np.tanh(0.3) * 0.3


@pytest.fixture(scope="module")
def loaded(client):
    return client.load(eddy.trace(network, {"x": Spec("f64", [100, 30]), "w": Spec("f64", [30, 50])}))


def phases(profile):
    return {row.phase for row in profile.rows}


def made_up_profile(**fields):
    rows = [
        {"op": "matmul", "file": "a.py", "line": 1, "calls": 1, "nanoseconds": 4_000_000, "allocated_bytes": 1000},
        {"op": "add", "file": "a.py", "line": 2, "calls": 1500, "nanoseconds": 3_000_000},
        {"op": "matmul", "file": "a.py", "line": 2, "calls": 2, "nanoseconds": 2_000_000, "allocated_bytes": 24},
        {"op": "sum", "calls": 1, "nanoseconds": 1_000_000},
    ]
    return eddy.Profile(service_pb2.Profile(rows=rows, **fields))


def test_a_profile_names_the_op_its_line_and_what_it_allocated(client, loaded):
    assert loaded.run(INPUTS, profile=True) == (pytest.approx(TOTAL),)
    (row,) = [row for row in client.last_profile.rows if row.op == "matmul"]
    assert (row.phase, row.origin, row.file, row.line, row.calls) == ("run", "matmul", __file__, FIRST_LINE + 1, 1)
    assert row.allocated_bytes >= 100 * 50 * 8
    assert f"{__file__}:{FIRST_LINE + 2}" in str(client.last_profile)


@pytest.mark.parametrize("tier", [None, "interpreted", "compiled"])
def test_every_way_of_executing_takes_a_tier_and_gives_a_profile(client, loaded, tier):
    split, options = loaded.split("w"), {"tier": tier, "profile": True}
    slope = np.full((30, 50), 100 * (np.tanh(0.3) + 0.3 / np.cosh(0.3) ** 2))
    _, saved = split.forward(INPUTS, **options)
    assert phases(client.last_profile) == {"forward"}
    np.testing.assert_allclose(saved.backward([1.0], retain=True, **options)["w"], slope)
    assert phases(client.last_profile) == {"backward"}
    np.testing.assert_allclose(split.value_and_grad(INPUTS, resident=True, **options)[1]["w"], slope)
    assert phases(client.last_profile) == {"forward", "backward"}

    assert phases(loaded.stream(INPUTS, **options).profile) == {"run"}
    assert phases(split.stream_forward(INPUTS, **options).profile) == {"forward"}
    assert phases(saved.stream_backward([1.0], **options).profile) == {"backward"}
    stream = split.stream_value_and_grad(INPUTS, **options)
    assert phases(stream.profile) == {"forward", "backward"}
    assert client.last_profile is stream.profile
    np.testing.assert_allclose(stream.gradients["w"], slope)


@pytest.mark.parametrize("tier", ["fast", "", 1, ["compiled"]])
def test_an_unknown_tier_is_refused(loaded, tier):
    with pytest.raises(eddy.InvalidArgumentError, match="tier must be None, 'interpreted' or 'compiled'"):
        loaded.run(INPUTS, tier=tier)


def test_the_last_profile_outlasts_plain_calls_but_not_a_profiled_one_that_fails(client, loaded):
    loaded.run(INPUTS, profile=True)
    profile = client.last_profile
    loaded.run(INPUTS)
    assert loaded.stream(INPUTS).profile is None
    assert client.last_profile is profile is not None
    with pytest.raises(eddy.InvalidArgumentError):
        loaded.run({}, profile=True)
    assert client.last_profile is None


def test_each_thread_has_its_own_last_profile(client, loaded):
    def elsewhere():
        before = client.last_profile
        loaded.split("w").forward(INPUTS, profile=True)
        return before, phases(client.last_profile)

    loaded.run(INPUTS, profile=True)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(elsewhere).result() == (None, {"forward"})
    assert phases(client.last_profile) == {"run"}


def test_tables_sum_by_line_and_by_op():
    assert made_up_profile().table().splitlines() == [
        "    ms   share  calls  bytes  line",
        " 5.000   50.0%  1,502     24  a.py:2",
        " 4.000   40.0%      1  1,000  a.py:1",
        " 1.000   10.0%      1      0  (no source)",
        "10.000  100.0%  1,504  1,024  total",
    ]
    assert made_up_profile(rows_left_out=7).table("op", limit=1).splitlines()[1:] == [
        " 6.000   60.0%      3  1,024  matmul",
        " 4.000   40.0%  1,501      0  (2 more)",
        "10.000  100.0%  1,504  1,024  total",
        "The 7 quickest ops are left out.",
    ]


def test_a_program_without_ops_has_an_empty_table(client):
    client.load(eddy.trace(lambda x: x, {"x": Spec("f32")})).run({"x": 1}, profile=True)
    assert client.last_profile.table().splitlines()[1].split() == ["0.000", "0.0%", "0", "0", "total"]


@pytest.mark.parametrize("options", [{"by": "file"}, {"limit": -1}, {"limit": 1.5}])
def test_a_table_refuses_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        made_up_profile().table(**options)


def test_a_trace_nests_the_trips_in_their_loop_and_keeps_a_file_name_as_text(client, tmp_path):
    file, names = 'données/"x", </script>\\.py', {"eddy": eddy}
    exec(compile("def f(x, n): return eddy.fori_loop(0, n, lambda i, x: x @ x, x)", file, "exec"), names)
    loaded = client.load(eddy.trace(names["f"], {"x": Spec("f64", [20, 20]), "n": Spec("i64")}))
    loaded.run({"x": np.eye(20), "n": 3}, profile=True)
    client.last_profile.save_trace(tmp_path / "trace.json")

    spans = [each for each in json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"] if each["ph"] == "X"]
    (loop,) = [span for span in spans if span["name"] == "while"]
    trips = [span for span in spans[spans.index(loop) :] if span["name"] == "matmul"]
    assert [trip["args"] for trip in trips] == 3 * [{"origin": "matmul", "file": file, "line": 1}]
    assert loop["ts"] <= trips[0]["ts"] and trips[-1]["ts"] + trips[-1]["dur"] <= loop["ts"] + loop["dur"]
    (row,) = [row for row in client.last_profile.rows if row.op == "matmul"]
    assert sum(trip["dur"] for trip in trips) == pytest.approx(1e6 * row.seconds)
