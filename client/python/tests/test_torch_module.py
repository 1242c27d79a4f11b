"""eddy.torch.RemoteModule, against the same model in PyTorch."""

import asyncio
import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import eddy
from eddy._client.remote import RemoteValue
from eddy.torch import RemoteModule

ROWS = eddy.Spec("f64", ["n", 4])


class Ponder(torch.nn.Module):
    """Applies a layer until its gate has summed to 2."""

    def __init__(self):
        super().__init__()
        self.cell = torch.nn.Linear(4, 4)
        self.trips = set()

    def forward(self, x):
        spent, trips = 0.0, 0
        while spent < 2:
            x = x + torch.tanh(self.cell(x))
            spent, trips = spent + torch.sigmoid(x[0, 0]), trips + 1
        self.trips.add(trips)
        return x


def ponder(x, cell):
    def step(x, spent):
        x = x + eddy.tanh(x @ cell["weight"].T + cell["bias"])
        return x, spent + eddy.sigmoid(x[0, 0])

    return eddy.while_loop(lambda x, spent: spent < 2, step, (x, eddy.asarray(0.0, dtype="f64")))[0]


@pytest.fixture
def local():
    torch.manual_seed(1)
    return torch.nn.Sequential(torch.nn.Linear(3, 4), Ponder(), torch.nn.Linear(4, 1)).double()


@pytest.fixture
def weights(local):
    return eddy.nn.unflatten({name: x.numpy().copy() for name, x in local[1].state_dict().items()})


@pytest.fixture
def split(client, weights):
    return client.load(eddy.trace(ponder, {"x": ROWS}, parameters=weights)).split(["x", "cell.weight", "cell.bias"])


@pytest.fixture
def new_job(client, request, weights):
    jobs = []

    def make(optimizer=None, program=None, **settings):
        program = program or eddy.trace(lambda **x: eddy.sum(ponder(**x)), {"x": ROWS}, parameters=weights)
        optimizer = optimizer or eddy.optim.SGD(1.0)
        jobs.append(client.create_job(request.node.name, program, optimizer=optimizer, **settings))
        return jobs[-1]

    yield make
    for job in jobs:
        job.delete()


def rows(seed, count=5):
    return torch.rand(count, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def train(model, after_step=lambda loss: None):
    """Each step sums the gradients of two batches."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    generator = torch.Generator().manual_seed(0)
    for step in range(12):
        optimizer.zero_grad()
        for _ in range(2):
            x = torch.randn(2 + step % 3, 3, dtype=torch.float64, generator=generator)
            loss = ((model(x) - x.sum(1, keepdim=True)) ** 2).mean()
            loss.backward()
        optimizer.step()
        after_step(loss)


def around(middle, local):
    return torch.nn.Sequential(copy.deepcopy(local[0]), middle, copy.deepcopy(local[2]))


def job_state(job, prefix=""):
    return {prefix + name: torch.from_numpy(x) for name, x in job.parameters().items()}


def after_sgd(layer, *losses):
    """The weights after a step of size 1 on the sum."""
    sum(losses).backward()
    return {name: (x - x.grad).detach() for name, x in layer.named_parameters()}


def test_a_model_trains_to_the_local_weights_under_a_pytorch_optimiser(local, split, weights):
    model, first = around(RemoteModule(split, weights), local), copy.deepcopy(local.state_dict())
    train(model)
    train(local)
    assert len(local[1].trips) > 2
    assert (local.state_dict()["1.cell.weight"] - first["1.cell.weight"]).abs().max() > 0.01
    assert_close(model.state_dict(), local.state_dict(), rtol=1e-9, atol=1e-9)
    assert_close(torch.from_numpy(weights["cell"]["weight"]), first["1.cell.weight"])


def test_a_model_trains_to_the_local_weights_with_a_job(local, split, new_job):
    job, losses = new_job(eddy.optim.Adam(0.01)), []
    model = around(middle := RemoteModule(split, job=job), local)
    train(model, lambda loss: middle.step(loss=loss, metrics={"twice": 2 * loss}))
    train(local, lambda loss: losses.append(loss.item()))
    wanted = local.state_dict() | {"1.job_weights": torch.zeros(0)}
    assert_close(model.state_dict() | job_state(job, "1."), wanted, rtol=1e-9, atol=1e-9)
    report = job.status().last_step
    assert (report.step, report.loss, report.metrics["twice"]) == pytest.approx((12, losses[-1], 2 * losses[-1]))


def test_gradcheck_passes_for_inputs_and_parameters(split, weights):
    module = RemoteModule(split, weights)

    def function(x, weight, bias):
        return torch.func.functional_call(module, {"cell.weight": weight, "cell.bias": bias}, (x,))

    assert torch.autograd.gradcheck(function, (rows(0, 2).requires_grad_(), module.cell.weight, module.cell.bias))


def test_gradcheck_passes_with_a_job_and_gives_its_weights_no_gradient(split, new_job):
    module, x = RemoteModule(split, job=new_job()), rows(0, 2).requires_grad_()
    assert torch.autograd.gradcheck(module, (x,))
    module(x).sum().backward(inputs=[x])
    assert module.step() is None


def test_a_job_gets_gradients_though_no_input_needs_one_and_none_travels(local, split, new_job, monkeypatch):
    module = RemoteModule(split, job=(job := new_job()))
    total = module(rows(0)).sum() + module(rows(1)).sum()
    sent = []
    with monkeypatch.context() as patch:
        patch.setattr(RemoteValue, "_fetch", lambda *_: pytest.fail("a gradient was fetched"))
        contribute = job.contribute_gradients
        patch.setattr(job, "contribute_gradients", lambda x, *a, **k: sent.extend(x.values()) or contribute(x, *a, **k))
        total.backward(retain_graph=True)
        total.backward()
        assert module.step() == 1
    assert [type(x) for x in sent] == [eddy.RemoteTensor] * 2
    assert_close(job_state(job), after_sgd(local[1], 2 * local[1](rows(0)).sum(), 2 * local[1](rows(1)).sum()))


def test_steps_leave_no_handles_behind(client, split, new_job):
    module, counts = RemoteModule(split, job=new_job(eddy.optim.SGD(1e-3))), []
    gc.collect()
    before = client.info().handle_count
    for _ in range(3):
        (module(rows(0)) + module(rows(1))).sum().backward()
        module(rows(2))
        module.step()
        counts.append(client.info().handle_count)
    # The program that adds gradients stays.
    assert counts == [before + 1] * 3


def test_no_grad_uses_the_job_s_current_weights_and_zero_grad_drops_gradients(local, split, new_job):
    module = RemoteModule(split, job=new_job(eddy.optim.SGD(0.01)))
    module(rows(1)).sum().backward()
    module.zero_grad()
    module(rows(0)).sum().backward()
    module.step()
    local[1].load_state_dict(after_sgd(local[1], 0.01 * local[1](rows(0)).sum()))
    with torch.no_grad():
        y = module(x=rows(2))
    assert not y.requires_grad
    assert_close(y, local[1](rows(2)))


def test_gradients_for_old_weights_are_refused_and_dropped(split, new_job):
    module = RemoteModule(split, job=new_job(eddy.optim.SGD(1e-3)))
    old, new = module(rows(0)), module(rows(1))
    new.sum().backward()
    module.step()
    module(rows(2)).sum().backward()
    old.sum().backward()
    with pytest.raises(eddy.AbortedError):
        module.step()
    module(rows(0)).sum().backward()
    assert module.step() == 2


def test_workers_share_a_step_by_their_weights(local, split, new_job):
    job = new_job(contributions_per_step=2)

    def work(seed, weight):
        module = RemoteModule(split, job=job, timeout=60)
        module(rows(seed)).sum().backward()
        return module.step(weight)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [0, 1], [1, 3])) == [1, 1]
    assert_close(job_state(job), after_sgd(local[1], local[1](rows(0)).sum() / 4, local[1](rows(1)).sum() * 3 / 4))


def test_a_job_s_sparse_rows_are_summed_and_its_frozen_weights_stay(client, new_job):
    def lookup(ids, table, scale):
        return eddy.sum(table[ids]) * scale

    parameters = {"table": np.zeros((4, 2), np.float32), "scale": np.float32(2)}
    program = eddy.trace(lookup, {"ids": eddy.Spec("i64", ["n"])}, parameters=parameters)
    job = new_job(program=program, sparse="table", frozen="scale")
    module = RemoteModule(client.load(program).split(["table", "scale"], sparse="table"), job=job)
    (module(torch.tensor([3, 1, 3])) + module([1]) + module([0])).backward()
    module.step()
    assert job.parameters()["table"][:, 0].tolist() == [-2, -4, 0, -4]
    assert job.parameters()["scale"] == 2


def test_parameters_are_shared_or_copied_and_others_are_buffers(client):
    program = eddy.trace(lambda a, x, b, c: a * x + b + c, dict.fromkeys("axbc", eddy.Spec("f32")))
    a, b = torch.nn.Parameter(torch.tensor(2.0)), torch.tensor(3.0)
    module = RemoteModule(client.load(program).split(["a", "b"]), {"a": a, "b": b, "c": 4})
    assert module.a is a
    assert (list(dict(module.named_parameters())), list(dict(module.named_buffers()))) == (["a", "b"], ["c"])
    twin = copy.deepcopy(module)
    module.load_state_dict({name: 10 * x for name, x in module.state_dict().items()})
    assert (module(5.0).item(), twin(5.0).item(), b.item()) == (170, 17, 3)


def test_a_split_and_a_job_may_come_from_asyncio(client, local, weights, new_job):
    job = new_job()

    async def train_once():
        async with eddy.aio.connect(client.address) as other:
            loaded = await other.load(eddy.trace(ponder, {"x": ROWS}, parameters=weights))
            module = RemoteModule(await loaded.split(["cell.weight", "cell.bias"]), job=await other.job(job.name))
            module(rows(0)).sum().backward()
            module.step()

    asyncio.run(train_once())
    assert_close(job_state(job), after_sgd(local[1], local[1](rows(0)).sum()))


def test_a_bound_parameter_in_wrt_is_never_silently_left_untrained(split):
    with pytest.raises(eddy.InvalidArgumentError, match=r"lacks 'cell.weight', 'cell.bias'.*program.parameters"):
        RemoteModule(split)(rows(0))


def test_mistakes_name_their_cause(client, split, weights, new_job):
    job, loaded = new_job(), client.load(eddy.trace(ponder, {"x": ROWS}, parameters=weights))
    clash = client.load(eddy.trace(lambda step: step, {"step": eddy.Spec("f32")})).split("step")
    for mistake, problem in [
        (lambda: RemoteModule(split, {"v": 1.0}), "'v' is unknown"),
        (lambda: RemoteModule(split, {"cell.bias": torch.zeros(4)}), "must have dtype torch.float64"),
        (lambda: RemoteModule(clash, {"step": 1.0}), "'step' has a name that a module cannot have"),
        (lambda: RemoteModule(split, weights).step(), r"step\(\) needs RemoteModule\(split, job=job\)"),
        (lambda: RemoteModule(split, weights, job=job), "which the job has too"),
        (lambda: RemoteModule(split, job=job)(rows(0), cell=weights["cell"]), "which the module supplies itself"),
        (lambda: RemoteModule(loaded.split("cell.bias"), job=job), "must have 'cell.weight' in wrt"),
        (lambda: RemoteModule(loaded.split(split.wrt, sparse="cell.weight"), job=job), "sparse, but the job does not"),
    ]:
        with pytest.raises(eddy.Error, match=problem):
            mistake()
    with pytest.raises(TypeError, match="but is LoadedProgram"):
        RemoteModule(loaded)
    with pytest.raises(TypeError, match="but is str"):
        RemoteModule(split, job="name")


def test_freezing_an_outer_module_freezes_the_job_s_weights(local, split, new_job):
    model = torch.nn.Sequential(RemoteModule(split, job=new_job(eddy.optim.SGD(0.01)))).requires_grad_(False)
    assert not model(rows(0)).requires_grad
    x, same = rows(0).requires_grad_(), rows(0).requires_grad_()
    model(x).sum().backward()
    local[1](same).sum().backward()
    assert_close(x.grad, same.grad)
    assert model[0].step() is None
    model.requires_grad_(True)(rows(0)).sum().backward()
    assert model[0].step() == 1
    with pytest.raises(TypeError, match="would share its job's weights"):
        copy.deepcopy(model)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "record",
    [torch.jit.trace, torch.export.export, lambda module, inputs: make_fx(module)(*inputs)],
    ids=["jit", "export", "fx"],
)
def test_a_call_is_not_recorded_as_a_constant(split, new_job, record):
    with pytest.raises(eddy.FailedPreconditionError, match="cannot be traced or exported"):
        record(RemoteModule(split, job=new_job(eddy.optim.SGD(0.01))), (rows(0),))
