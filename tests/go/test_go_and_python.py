"""The Go client beside the Python one, on one server."""

import concurrent.futures
import json
import os
import subprocess

import numpy as np
import pytest
from tests.harness.checkout import ROOT

import eddy

from .programs import PROGRAMS, dense

SPECS = {"x": eddy.Spec("f64", ["n", 4]), "w": eddy.Spec("f64", [4, 4])}


def run(*command, text=""):
    environment, cwd = os.environ | {"CGO_ENABLED": "0"}, ROOT / "client/go"
    done = subprocess.run(command, cwd=cwd, env=environment, input=text, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def peer(client, tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "peer"
    run("go", "build", "-o", program, "./internal/peer")

    def ask(command, name, batches):
        batches = [{key: {"Shape": x.shape, "Data": x.ravel().tolist()} for key, x in each.items()} for each in batches]
        return json.loads(run(program, client.address, command, text=json.dumps({"Name": name, "Batches": batches})))

    return ask


def assert_same(answer, loaded, inputs):
    outputs, gradients = loaded.split(["x", "w"]).value_and_grad(inputs)
    for got, wanted in zip(answer, [*outputs, gradients["x"], gradients["w"]], strict=True):
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(
            np.reshape(got["Data"], got["Shape"] or ()), wanted, rtol=1e-12, atol=1e-13, strict=True
        )


@pytest.mark.parametrize("rows", [3, 7])
@pytest.mark.parametrize("function", PROGRAMS)
def test_a_program_built_in_either_language_gives_the_same_values_and_gradients(client, peer, function, rows):
    rng = np.random.default_rng(rows)
    inputs = {"x": rng.normal(size=(rows, 4)), "w": rng.normal(size=(4, 4))}
    assert_same(peer("build", function.__name__, [inputs]), client.load(eddy.trace(function, SPECS)), inputs)


def test_go_opens_by_name_what_python_has_saved(client, peer):
    rng = np.random.default_rng(0)
    loaded, inputs = (
        client.load(eddy.trace(dense, SPECS), {"w": rng.normal(size=(4, 4))}),
        {"x": rng.normal(size=(5, 4))},
    )
    loaded.save("for go")
    assert_same(peer("open", "for go", [inputs]), loaded, inputs)
    client.delete_saved_program("for go")


def test_a_go_and_a_python_worker_feed_one_job(client, peer):
    rng, steps = np.random.default_rng(0), 10
    xs, ys, w = rng.normal(size=(steps, 7, 3)), rng.normal(size=(steps, 7)), rng.normal(size=3)
    specs = {"x": eddy.Spec("f64", ["n", 3]), "y": eddy.Spec("f64", ["n"])}
    program = eddy.trace(lambda x, y, w: eddy.mean((x @ w - y) ** 2), specs, parameters={"w": w})
    job = client.create_job("with go", program, optimizer=eddy.optim.SGD(0.1), contributions_per_step=2)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        theirs = pool.submit(
            peer, "contribute", job.name, [{"x": x[:2], "y": y[:2]} for x, y in zip(xs, ys, strict=True)]
        )
        for x, y in zip(xs, ys, strict=True):
            job.wait(job.contribute({"x": x[2:], "y": y[2:]}, weight=5), timeout=60)
            w = w - 0.1 * 2 * x.T @ (x @ w - y) / 7
    assert theirs.result() == list(range(1, steps + 1))
    np.testing.assert_allclose(job.parameters()["w"], w, rtol=1e-12)
    job.delete()
