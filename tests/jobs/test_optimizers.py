"""The built-in optimisers and the schedules, against PyTorch's."""

import math

import numpy as np
import pytest
import torch

import eddy
from eddy import optim

from .models import events_of, w_of

RNG = np.random.default_rng(0)
XS, YS = RNG.normal(size=(50, 8, 3)), RNG.normal(size=(50, 8))
FIRST = {"hidden.weight": RNG.normal(size=(3, 4)), "hidden.bias": RNG.normal(size=4), "out": RNG.normal(size=4)}


def network(dtype="f64"):
    def loss(x, y, hidden, out):
        return eddy.mean((eddy.tanh(x @ hidden["weight"] + hidden["bias"]) @ out - y) ** 2)

    weight, bias, out = (value.astype(eddy.Spec(dtype).dtype.dtype) for value in FIRST.values())
    specs = {"x": eddy.Spec(dtype, ["n", 3]), "y": eddy.Spec(dtype, ["n"])}
    return eddy.trace(loss, specs, parameters={"hidden": {"weight": weight, "bias": bias}, "out": out})


def train_with_pytorch(make_optimizer, max_norm=math.inf):
    """The last parameters, and each step's loss and gradient norm."""
    p = {name: torch.tensor(value, requires_grad=True) for name, value in FIRST.items()}
    optimizer, figures = make_optimizer(list(p.values())), []
    for x, y in zip(torch.tensor(XS), torch.tensor(YS), strict=True):
        optimizer.zero_grad()
        loss = torch.mean((torch.tanh(x @ p["hidden.weight"] + p["hidden.bias"]) @ p["out"] - y) ** 2)
        loss.backward()
        trained = [each for group in optimizer.param_groups for each in group["params"]]
        figures.append((loss.item(), torch.nn.utils.clip_grad_norm_(trained, max_norm).item()))
        optimizer.step()
    return {name: value.detach().numpy() for name, value in p.items()}, figures


def assert_trains_like(job, expected, tolerance=1e-9):
    for x, y in zip(XS, YS, strict=True):
        job.contribute({"x": x, "y": y})
    parameters, figures = expected
    assert job.parameters().keys() == parameters.keys()
    for name, value in job.parameters().items():
        np.testing.assert_allclose(value, parameters[name], rtol=tolerance, atol=tolerance)
    reported = [(event.loss, event.gradient_norm) for event in events_of(job, eddy.StepEvent)]
    np.testing.assert_allclose(reported, figures, rtol=tolerance)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("AdamW", {}),
        ("AdamW", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.3}),
        ("Adam", {}),
        ("Adam", {"lr": 0.05, "betas": (0.0, 0.5), "weight_decay": 0.3}),
        ("SGD", {"lr": 0.05}),
        ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1}),
        ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True}),
        ("Adagrad", {}),
        ("Adagrad", {"lr": 0.1, "eps": 1e-2, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ],
)
def test_50_steps_match_pytorch(create, kind, settings):
    expected = train_with_pytorch(lambda p: getattr(torch.optim, kind)(p, **settings))
    assert_trains_like(create(network(), getattr(optim, kind)(**settings)), expected)


def test_50_adamw_steps_in_f32_from_another_process_match_pytorch(create, victim):
    job = create(network("f32"), optim.AdamW(0.01))
    batches = [{"x": x, "y": y} for x, y in zip(np.float32(XS), np.float32(YS), strict=True)]
    assert victim.call("contribute_each", batches, 8) == list(range(1, 51))
    for name, value in train_with_pytorch(lambda p: torch.optim.AdamW(p, 0.01))[0].items():
        np.testing.assert_allclose(job.parameters()[name], np.float32(value), atol=1e-5, strict=True)


def test_gradients_are_clipped_by_their_norm_together(create):
    expected = train_with_pytorch(lambda p: torch.optim.SGD(p, 0.05, momentum=0.5), max_norm=1.5)
    assert min(norm for _, norm in expected[1]) < 1.5 < max(norm for _, norm in expected[1])
    # PyTorch adds 1e-6 to the norm that it divides by.
    assert_trains_like(create(network(), optim.SGD(0.05, 0.5, max_gradient_norm=1.5)), expected, 1e-4)


@pytest.mark.parametrize("no_decay", ["*.bias", ["hidden.bias"]])
def test_some_parameters_do_not_decay(create, no_decay):
    def grouped(p):
        return torch.optim.AdamW(
            [{"params": [p[0], p[2]]}, {"params": [p[1]], "weight_decay": 0}], 0.05, weight_decay=1
        )

    job = create(network(), optim.AdamW(0.05, weight_decay=1, no_decay=no_decay))
    assert_trains_like(job, train_with_pytorch(grouped))


def test_frozen_parameters_never_change_and_have_no_optimiser_state(create):
    job = create(network(), optim.AdamW(0.05, no_decay="*.bias"), frozen="hidden.*")
    assert_trains_like(job, train_with_pytorch(lambda p: torch.optim.AdamW(p[2:], 0.05)))
    np.testing.assert_array_equal(job.parameters()["hidden.weight"], FIRST["hidden.weight"])
    assert job.optimizer_state().keys() == {"mean/out", "mean_square/out"}


def test_gradients_may_be_nested_as_the_parameters_are(create):
    job = create(network(), parameters={"hidden": {"bias": np.zeros(4)}})
    job.contribute_gradients({"hidden": {"weight": FIRST["hidden.weight"], "bias": [1, 2, 3, 4]}, "out": np.zeros(4)})
    hidden = job.parameters("hidden.*")
    assert hidden.keys() == {"hidden.weight", "hidden.bias"}
    assert (hidden["hidden.bias"].tolist(), hidden["hidden.weight"].any()) == ([-1, -2, -3, -4], False)


@pytest.mark.parametrize("resident", [False, True])
def test_a_new_job_can_go_on_from_anothers_state(create, resident):
    first = create(optimizer=optim.SGD(1.0, momentum=0.5))
    first.contribute({"x": [8.0]})
    assert first.optimizer_state() == {"momentum/w": 8}
    parameters, state = first.parameters(resident=resident), first.optimizer_state(resident=resident)
    second = create(optimizer=optim.SGD(1.0, momentum=0.5), name="second", parameters=parameters, optimizer_state=state)
    second.contribute({"x": [1.0]})
    assert (w_of(first), w_of(second)) == (-8, -13)


def _ramp(done):
    return eddy.where(done < 2, 1.0, 0.25)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (None, [1] * 6),
        (optim.constant(warmup_steps=4), [0.25, 0.5, 0.75, 1, 1, 1]),
        (optim.cosine(3), [1, 0.75, 0.25, 0, 0, 0]),
        (optim.cosine(2, 0.5, warmup_steps=2), [0.5, 1, 1, 0.75, 0.5, 0.5]),
        (optim.linear(4, final_factor=0.2), [1, 0.8, 0.6, 0.4, 0.2, 0.2]),
        (optim.exponential(2, 0.25), [1, 0.5, 0.25, 0.125, 0.0625, 0.03125]),
        (optim.exponential(2, 0.25, staircase=True), [1, 1, 0.25, 0.25, 0.0625, 0.0625]),
        (optim.piecewise([1, 3], [0.5, 0.1], warmup_steps=1), [1, 1, 0.5, 0.5, 0.1, 0.1]),
        (lambda done: 1 / (1 + eddy.astype(done, "f64")), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6]),
        (_ramp, [1, 1, 0.25, 0.25, 0.25, 0.25]),
        (lambda done: 0.1, [0.1] * 6),
    ],
)
def test_a_schedule_scales_the_learning_rate(create, schedule, factors):
    job = create(optimizer=optim.SGD(2.0, schedule=schedule))
    for _ in factors:
        job.contribute({"x": [1.0]})
    assert w_of(job) == pytest.approx(-2 * sum(factors), rel=1e-12)
    rates = [event.learning_rate for event in events_of(job, eddy.StepEvent)]
    np.testing.assert_allclose(rates, np.multiply(2, factors), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("dtype", [eddy.bfloat16, eddy.float16])
def test_steps_too_small_for_a_half_type_add_up_in_its_master_copy(create, dtype):
    program = eddy.trace(
        lambda x, w: eddy.sum(x * w), {"x": eddy.Spec(dtype, [2])}, parameters={"w": np.ones(2, dtype)}
    )
    job = create(program, optim.SGD(2.0**-14))
    for _ in range(65):
        job.contribute({"x": [1, 2]})
    exact = 1 - np.float32([65, 130]) / 2**14
    np.testing.assert_array_equal(job.parameters()["w"], exact.astype(dtype), strict=True)
    (master,) = job.optimizer_state().values()
    np.testing.assert_array_equal(master, exact, strict=True)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_step_that_is_not_finite_is_skipped_and_reported(create, bad):
    job, w = create(optimizer=optim.Adam(0.1)), torch.zeros((), dtype=torch.float64, requires_grad=True)
    adam = torch.optim.Adam([w], 0.1)
    for gradient in [1.0, bad, -3.0]:
        job.contribute_gradients({"w": gradient})
        if math.isfinite(gradient):
            w.grad = torch.tensor(gradient, dtype=torch.float64)
            adam.step()
    assert w_of(job) == pytest.approx(w.item(), rel=1e-12)
    assert [event.skipped for event in events_of(job, eddy.StepEvent)] == [False, True, False]
    assert (job.status().step, job.status().skipped_steps) == (3, 1)


def test_a_step_is_skipped_if_only_its_loss_or_its_result_is_not_finite(create):
    job = create(optimizer=optim.SGD(1e300))
    job.contribute_gradients({"w": 1e-300}, loss=math.nan)
    job.contribute_gradients({"w": 1e100})
    assert (w_of(job), job.status().skipped_steps) == (0, 2)
