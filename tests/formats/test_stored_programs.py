"""A stored program of each IR version, in each form, must load and run in every later release. Never edit a sample."""

from pathlib import Path

import pytest

import eddy

HERE = Path(__file__).parent


@pytest.mark.parametrize("sample", ["ir_v1.eddy", "ir_v1.pb"])
def test_a_stored_program_still_runs(client, sample):
    path = HERE / sample
    loaded = client.load(path.read_text() if path.suffix == ".eddy" else eddy.Program.from_bytes(path.read_bytes()))
    stream = loaded.split(wrt=["x"]).stream_value_and_grad({"x": [2.0, 3.0], "scale by": 10.0, "extra": [[100.0]]})
    assert [(name, value.tolist()) for name, value in stream] == [("item", [20]), ("item", [-3])]
    assert [output.tolist() for output in stream.outputs] == [[[100 + 20 - 3]], 2]
    assert stream.gradients["x"].tolist() == [10, -1]
    assert loaded.output_names == ["total", "output_1"]


def test_there_is_a_sample_of_the_current_version(client):
    assert {path.suffix for path in HERE.glob(f"ir_v{client.info().ir_version}.*")} == {".eddy", ".pb"}
