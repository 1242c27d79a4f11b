"""The names that a page's Python takes for granted, and what must hold once it has run. Each gets the page's module."""

import contextlib
import os
from pathlib import Path

import numpy as np

import eddy


def summing_job(client, name):
    """Each contribution adds its x to the weight."""
    program = eddy.trace(lambda w, x: -w * x, {"x": eddy.Spec("f64", [])}, parameters={"w": np.zeros(())})
    return client.create_job(name, program, optimizer=eddy.optim.SGD(1.0))


@contextlib.contextmanager
def security(page):
    address, token, guest_token = (os.environ[name] for name in ["SHARED_ADDRESS", "OWNER_TOKEN", "GUEST_TOKEN"])
    with (
        eddy.connect(address, token=token, tls=True) as owner,
        eddy.connect(address, token=guest_token, tls=True) as guest,
    ):
        vars(page).update(eddy=eddy, token=token, guest=guest, job=summing_job(owner, "detector"), batch={"x": 3.0})
        yield
        info = page.client.info()
        assert (info.tenant, info.role, info.quotas.run_seconds) == ("vision", "admin", 600)
        assert page.job.parameters()["w"] == 3


@contextlib.contextmanager
def state(page):
    """The server has only the first two of five batches."""
    page.batches = [{"x": 10.0**i} for i in range(5)]
    with eddy.connect(state_dir=Path("state")) as client:
        job = summing_job(client, "sum")
        for i in range(2):
            job.contribute(page.batches[i], request_id=f"worker-a-{i:06}")
        job.checkpoint()
    with eddy.connect(state_dir=Path("state")) as client:
        page.job = client.job("sum")
        yield
        assert (page.first, page.job.parameters()["w"]) == (2, 11111)


CONTEXTS = {"docs/security.md": security, "docs/state.md": state}
