"""Calling a converted function: its arguments, its results, when it is traced, and where it runs."""

import concurrent.futures
import dataclasses
import importlib
import logging
import os
import pickle
import types
from typing import NamedTuple

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from tests.tenancy.shared_server import SharedServer, roster, tenant_entry, token_of

import eddy


@eddy.function
def positive_sum(v, scale=1):
    total = 0.0
    for x in v:
        if x > 0:
            total += x * scale
    return total


def test_it_is_traced_once_for_each_dtype_and_rank_and_each_value_of_pythons():
    program = positive_sum.program
    first = program(np.ones(2), 0.5)
    assert program(np.ones(7)[::2], 0.25) is first
    assert program(np.ones(2), np.int64(2)) is program(np.ones(3), np.int64(3))
    others = [program(np.ones(2, np.float32), 0.5), program(np.ones(2), 2), program(np.ones(2), 3), program(np.ones(2))]
    assert len({id(each) for each in [first, *others]}) == 5
    assert first.inputs == {"v": eddy.Spec("f64", [None]), "scale": eddy.Spec("f64")}


def test_a_static_float_stays_pythons():
    @eddy.function(static=["rate"])
    def f(x, rate):
        return x * {0.5: 2, 0.25: 4}[rate]

    assert (f(1.0, 0.5), f(1.0, rate=0.25)) == (2, 4)
    with pytest.raises(TypeError, match="static names 'rat'"):
        eddy.function(f, static="rat")


@pytest.mark.parametrize(
    "given",
    [
        np.asfortranarray([[1.0, -2.0], [3.0, 4.0]]),
        np.array([[1.0, 9, -2.0], [3.0, 9, 4.0]])[:, ::2],
        np.array([[1.0, -2.0], [3.0, 4.0]], ">f8"),
        torch.tensor([[1.0, 3.0], [-2.0, 4.0]], dtype=torch.float64).T,
        [[1.0, -2.0], [3, 4]],
        "remote",
    ],
)
def test_arrays_as_people_have_them(given):
    if isinstance(given, str):
        given = eddy.default_client().put(np.array([[1.0, -2.0], [3.0, 4.0]]))
    assert eddy.function(lambda m: [positive_sum(row) for row in m])(given) == [1, 7]
    assert eddy.function(lambda m: eddy.sum(m * np.ones(2), axis=0))(given).tolist() == [4, 2]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.ones(2, np.uint16), "'v' has dtype uint16"),
        ([[1.0], [2.0, 3.0]], "'v' has rows of different lengths"),
        (np.array(["a"]), "'v' must be an array"),
        (torch.ones(2, requires_grad=True), "detach"),
    ],
)
def test_an_array_that_cannot_be_used_is_named(given, cause):
    with pytest.raises(eddy.InvalidArgumentError, match=cause):
        positive_sum(given)


@dataclasses.dataclass
class Layer:
    weight: np.ndarray
    bias: float
    name: str = "layer"


class Pair(NamedTuple):
    loss: float
    layers: list


def test_arguments_results_and_gradients_keep_their_containers():
    @eddy.function
    def f(model, x):
        for layer in model["layers"]:
            x = x * layer.weight + layer.bias
        return Pair(eddy.sum(x), [dataclasses.replace(layer, bias=0.0) for layer in model["layers"]])

    model = {"layers": [Layer(np.array([2.0]), 1.0), Layer(np.array([3.0]), 0.5, "last")]}
    result = f(model, np.array([5.0]))
    assert result == Pair(33.5, [Layer(np.array([2.0]), 0.0), Layer(np.array([3.0]), 0.0, "last")])
    assert f.program(model, np.array([5.0])).input_names[:2] == ["model.layers.0.weight", "model.layers.0.bias"]
    (loss, _), gradient = eddy.value_and_grad(f, has_aux=True)(model, np.array([5.0]))
    assert (loss, gradient) == (33.5, {"layers": [Layer(np.array([15.0]), 3.0), Layer(np.array([11.0]), 1.0, "last")]})


def test_a_change_to_what_it_reads_from_around_it_is_seen():
    offset, settings, weights = 1.0, types.SimpleNamespace(power=1), np.array([1.0, 1.0])
    f = eddy.function(lambda x: eddy.sum(x**settings.power * weights) + offset)
    x, results = np.array([2.0, 3.0]), []
    results.append(f(x))
    offset = 10.0
    results.append(f(x))
    settings.power = 2
    results.append(f(x))
    weights[0] = 0
    results.append(f(x))
    assert results == [6, 15, 23, 19]


def test_so_is_one_to_a_librarys_object_a_module_a_view_or_a_rule(tmp_path, monkeypatch):
    (tmp_path / "settings.py").write_text("scale = 1.0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SCALE", "1")
    settings, record, base, weight = (
        importlib.import_module("settings"),
        logging.makeLogRecord({}),
        np.ones(1),
        torch.ones(()),
    )
    view, inner, record.lineno = np.broadcast_to(base, (2,)), [1.0], 1
    scaled = eddy.custom_vjp(lambda x: x)
    scaled.defvjp(lambda x: (x * inner[0], None), lambda _, g: (g,))

    @eddy.function
    def f(x, module):
        return scaled(x) * module.scale * record.lineno * view[0] * weight.item() * float(os.environ["SCALE"])

    results = [f(np.float64(1), settings)]
    for change in [
        lambda: setattr(settings, "scale", 2.0),
        lambda: setattr(record, "lineno", 2),
        lambda: base.fill(2),
        lambda: weight.mul_(2),
        lambda: monkeypatch.setenv("SCALE", "2"),
        lambda: inner.insert(0, 2.0),
    ]:
        change()
        results.append(f(np.float64(1), settings))
    assert results == [1, 2, 4, 8, 16, 32, 64]


def test_all_the_attributes_of_a_dataclass_are_arguments():
    @dataclasses.dataclass
    class Vector:
        w: np.ndarray

        def __post_init__(self):
            self.norm = float(np.linalg.norm(self.w))

    f = eddy.function(lambda vector: vector.w / vector.norm)
    assert [f(Vector(np.array([3.0, 4.0]) * k)).tolist() for k in (1, 10)] == [[0.6, 0.8]] * 2


def test_a_function_that_needs_static_sizes_gets_as_few_as_will_do():
    cell = torch.nn.GRU(2, 3, batch_first=True, dtype=torch.float64)
    weights = {name: value.detach().numpy() for name, value in cell.named_parameters()}
    f = eddy.function(lambda weights, x: eddy.nn.gru(weights, x, batch_first=True)[0])
    for length in (4, 6):
        x = np.random.default_rng(length).normal(size=(1, length, 2))
        np.testing.assert_allclose(f(weights, x), cell(torch.tensor(x))[0].detach(), rtol=1e-12)
    assert f.program(weights, x).inputs["x"].shape == (None,) * 3
    g = eddy.function(lambda x: x / np.sqrt(len(x)))
    assert (g(np.ones(4))[0], g(np.ones(16))[0]) == (0.5, 0.25)


def test_a_trace_that_needed_static_sizes_is_not_tried_again_until_what_it_reads_changes(capsys):
    needs_length = [True]

    @eddy.function
    def f(weights, x):
        print("traced")
        return eddy.sum(weights["w"]) * eddy.sum(x) / (np.sqrt(len(x)) if needs_length[0] else 1)

    def result_and_traces(length):
        return f({"w": np.ones(3)}, np.ones(length)), capsys.readouterr().out.count("traced")

    # With no static size, with those of the weights, and with all.
    assert result_and_traces(4) == (6, 3)
    assert [result_and_traces(length) for length in (9, 16, 4)] == [(9, 1), (12, 1), (6, 0)]
    needs_length[0] = False
    assert [result_and_traces(length) for length in (5, 6)] == [(15, 1), (18, 0)]


def test_effects_go_on_after_they_are_undone():
    counts = [0]

    @eddy.function
    def f(x):
        counts[0] += 1
        return x * counts[0]

    f(1.0)
    counts[0] = 0
    assert [f(1.0) for _ in range(3)] == [1, 2, 3]


def test_its_effects_on_python_happen_at_each_call():
    calls, rng, supply = [], np.random.default_rng(0), iter([10, 20])
    noted, drawn = eddy.function(lambda x: calls.append(1) or x), eddy.function(lambda x: x + rng.normal())
    fed = eddy.function(lambda x: x + next(supply))
    assert (noted(1.0), noted(2.0), calls, fed(1.0), fed(1.0)) == (1, 2, [1, 1], 11, 21)
    assert [drawn(0.0), drawn(0.0)] == np.random.default_rng(0).normal(size=2).tolist()


def test_a_change_that_the_caller_would_not_see_is_refused():
    state = {"total": 0.0}

    @eddy.function
    def stores(x):
        state["total"] += x

    with pytest.raises(eddy.TraceError, match="stores a tensor in `state`"):
        stores(1.0)
    assert state == {"total": 0.0}
    with pytest.raises(eddy.TraceError, match="returns a SimpleNamespace that holds tensors"):
        eddy.function(lambda x: types.SimpleNamespace(x=x))(1.0)
    with pytest.raises(eddy.TraceError, match="among its arguments"):
        eddy.function(lambda items: items.append(1.0))([np.ones(2)])


class Model:
    def __init__(self, limit):
        self.limit = limit

    @eddy.function
    def grown(self, x):
        while x < self.limit:
            x = x * 2
        return x


def test_a_method_and_its_gradient():
    small, large = Model(3), Model(100)
    assert (small.grown(1.0), large.grown(1.0), eddy.grad(large.grown)(1.0)) == (4, 128, 128)
    assert eddy.grad(large.grown).program(1.0) is eddy.grad(large.grown).program(2.0)
    small.limit = 5
    assert small.grown(1.0) == 8


def test_within_a_trace_it_is_inlined(client):
    @eddy.function
    def halves(x):
        found = []
        while x > 1:
            found.append(x := x / 2)
        return found

    program = eddy.trace(lambda v: (positive_sum(v), halves(v[0]).stack()), {"v": eddy.Spec("f32", [3])})
    total, stacked = client.load(program).run({"v": [8, -1, 2]})
    assert (total, total.dtype, stacked.tolist()) == (10, np.float32, [4, 2, 1])


def test_options_apply_to_it_and_to_its_gradient(client):
    @eddy.function
    def endless(x):
        while x == x:
            x = eddy.sin(x)
        return x

    with pytest.raises(eddy.DeadlineExceededError):
        endless.using(client, timeout=0.1)(1.0)
    with pytest.raises(eddy.Error, match="gradient of sqrt"):
        eddy.grad(eddy.function(lambda x: eddy.sqrt(x)).using(check_numerics=True))(0.0)


def test_threads_share_it_and_it_pickles_by_name():
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: positive_sum(np.ones(n), n % 3), range(40))) == [n * (n % 3) for n in range(40)]
    assert pickle.loads(pickle.dumps(Model.grown)) is Model.grown


def test_the_environment_names_the_server_and_the_token(tmp_path, monkeypatch):
    server = SharedServer(tmp_path, roster(tenant_entry("ann")))
    try:
        monkeypatch.setenv("EDDY_ADDRESS", server.address)
        monkeypatch.setenv("EDDY_TOKEN", token_of("ann"))
        assert (positive_sum(np.ones(2)), eddy.default_client().info().tenant) == (2, "ann")
        server.connect("ann").programs()[0].delete()
        assert positive_sum(np.ones(3)) == 3
        eddy.default_client().close()
    finally:
        server.stop()
    monkeypatch.delenv("EDDY_ADDRESS")
    assert (positive_sum(np.ones(4)), eddy.default_client().address[:5]) == (4, "unix:")
    eddy.default_client().close()


def test_it_works_in_a_notebook_and_follows_a_cell_that_is_run_again():
    halve = "def step(x):\n    return x / {} if x > 0 else x"
    loop = (
        "import numpy as np\n@eddy.function\ndef f(x):\n    while x > np.sqrt(1.0):\n        x = step(x)\n    return x"
    )
    cells = ["import eddy", halve.format(2), loop, "f(12.0)", halve.format(4), "f(20.0)", "f.program(1.0)"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, timeout=120)
    first, second, drawing = (cell.outputs[0].data for cell in notebook.cells if cell.outputs)
    assert (first["text/plain"], second["text/plain"]) == ("0.75", "0.3125")
    assert "while" in drawing["image/svg+xml"]
