"""The progress bar, and the export to TensorBoard."""

import concurrent.futures
import subprocess
import sys

import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy

from .models import BOWL, VECTOR
from .scalars import read_scalars


def test_importing_eddy_imports_neither_tqdm_nor_tensorboard():
    code = "import sys, eddy; assert not {'tqdm', 'tensorboard'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("step", "count"), [(None, "6/6"), (4, "4/4")])
def test_a_bar_follows_the_steps_with_their_figures(client, create, capsys, step, count):
    program = eddy.trace(lambda x, w: {"loss": w * 0 + 2.5, "size": x.shape[0]}, {"x": VECTOR}, parameters={"w": 0.0})
    data = client.create_dataset("data", {"x": np.ones(6)})
    job = create(program, dataset=data, batch_size=3, epochs=3, evaluation=eddy.Evaluation(data, 2), paused=True)
    shown = []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(job.wait, step, progress=True, timeout=60)
        eventually(lambda: shown.append(capsys.readouterr().err) or "0/" in "".join(shown))
        job.resume()
    assert waiting.result().step >= (step or 6)
    last = capsys.readouterr().err.split("\r")[-1]
    assert last.startswith("job: 100%")
    assert count in last
    assert "loss=2.5, size=3, eval_loss=2.5, eval_size=2" in last


def test_names_cannot_steer_the_terminal(create, capsys):
    job = create(name="\x1b[2J{n}", steps=1)
    job.contribute_gradients({"w": 1.0}, metrics={"größe\x1b]0;\x07\n": 1})
    job.wait(progress=True, timeout=60)
    shown = capsys.readouterr().err
    assert "\x1b" not in shown
    assert r"\x1b[2J{n}: 100%" in shown
    assert r"größe\x1b]0;\x07\n=1" in shown


def test_a_bar_does_not_hide_an_early_end(create):
    job = create()
    job.cancel()
    with pytest.raises(eddy.FailedPreconditionError, match="cancelled"):
        job.wait(1, progress=True, timeout=60)


def test_tensorboard_reads_the_steps_and_the_evaluations(client, create, tmp_path):
    data = client.create_dataset("data", {"x": np.full(2, 8.0)})
    job = create(BOWL, eddy.optim.SGD(0.5), dataset=data, batch_size=1, steps=3, evaluation=eddy.Evaluation(data))
    job.export_tensorboard(tmp_path / "new" / "run", follow=True, timeout=60)
    assert read_scalars(tmp_path / "new" / "run") == {
        "train/loss": [(1, 32), (2, 8), (3, 2)],
        "evaluation/loss": [(2, 2), (3, 0.5)],
        "optimizer/learning_rate": [(1, 0.5), (2, 0.5), (3, 0.5)],
        "optimizer/gradient_norm": [(1, 8), (2, 4), (3, 2)],
        "optimizer/skipped": [(1, 0), (2, 0), (3, 0)],
    }


def report(job, *values):
    for value in values:
        job.wait(job.contribute_gradients({"w": 0.0}, metrics={"m": value}))


def test_exporting_again_adds_only_what_is_new_and_keeps_what_the_job_forgot(create, tmp_path):
    job = create(history=2)
    job.export_tensorboard(tmp_path)
    for values in [(10, 20), (), (30, 40), (50,)]:
        report(job, *values)
        job.export_tensorboard(str(tmp_path))
    assert read_scalars(tmp_path)["train/m"] == [(1, 10), (2, 20), (3, 30), (4, 40), (5, 50)]


@pytest.mark.parametrize("change", [lambda data: data + data[:9], lambda data: data[:-9]], ids=["longer", "shorter"])
def test_an_export_mends_a_file_that_ends_within_a_record(create, tmp_path, change):
    job = create()
    report(job, 10)
    job.export_tensorboard(tmp_path)
    (path,) = tmp_path.glob("*tfevents*")
    path.write_bytes(change(path.read_bytes()))
    report(job, 20)
    job.export_tensorboard(tmp_path)
    assert read_scalars(tmp_path)["train/m"] == [(1, 10), (2, 20)]


def test_a_new_job_takes_the_place_of_an_old_one_in_its_folder(create, tmp_path):
    for values in [(10, 20, 30), (7,)]:
        job = create()
        report(job, *values)
        job.export_tensorboard(tmp_path)
        job.delete()
    assert read_scalars(tmp_path)["train/m"] == [(1, 7)]


def test_without_tensorboard_the_error_says_what_to_install(create, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "eddy._client.jobs.tensorboard_export", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(ImportError, match="pip install tensorboard"):
        create().export_tensorboard(tmp_path)
