"""Compares a step of a job that feeds itself with value_and_grad alone, on an LSTM.

    ./dev exec python tests/bench/job_step.py

A step also shuffles and gathers its batch, clips the gradient, and does AdamW. The job has a state folder. The call's
inputs and results stay on the server.
"""

import statistics
import tempfile
import time

import numpy as np
from timing import timings, verdict

import eddy

LENGTH, BATCH, FEATURES, WIDTH, EXAMPLES = 100, 32, 128, 256, 1024
STEPS, RUNS, TARGET = 20, 9, 1.15


def loss(from_input, from_state, bias, xs):
    def step(t, state):
        h, c, total = state
        z = xs[:, t] @ from_input + h @ from_state + bias
        keep, forget, fresh, show = (z[:, k * WIDTH : (k + 1) * WIDTH] for k in range(4))
        c = eddy.sigmoid(forget) * c + eddy.sigmoid(keep) * eddy.tanh(fresh)
        h = eddy.sigmoid(show) * eddy.tanh(c)
        return h, c, total + eddy.mean(h * h)

    zeros = eddy.zeros((BATCH, WIDTH), "f32")
    return eddy.fori_loop(0, xs.shape[1], step, (zeros, zeros, eddy.zeros((), "f32")))[2]


def main():
    rng = np.random.default_rng(0)
    shapes = {"from_input": (FEATURES, 4 * WIDTH), "from_state": (WIDTH, 4 * WIDTH), "bias": (4 * WIDTH,)}
    weights = {name: (rng.normal(size=shape) / np.sqrt(shape[0])).astype("f4") for name, shape in shapes.items()}
    xs = rng.normal(size=(EXAMPLES, LENGTH, FEATURES)).astype("f4")
    program = eddy.trace(loss, {"xs": eddy.Spec("f32", [BATCH, None, FEATURES])}, parameters=weights)
    with tempfile.TemporaryDirectory() as folder, eddy.connect(state_dir=folder) as client:
        split, batch = client.load(program).split(list(weights)), {"xs": client.put(xs[:BATCH])}
        optimizer, data = eddy.optim.AdamW(1e-5, max_gradient_norm=1.0), client.create_dataset("xs", {"xs": xs})
        job = client.create_job("lstm", program, optimizer=optimizer, dataset=data, batch_size=BATCH, paused=True)
        calls, steps = [], []
        for _ in range(1 + RUNS):
            (seconds,) = timings([lambda: split.value_and_grad(batch, resident=True, tier="compiled")], STEPS)
            calls.append(statistics.mean(seconds))
            # As for the calls, the first only warms up.
            job.wait(job.resume().step + 1)
            first, start = job.wait(job.status().step + 1).step, time.perf_counter()
            last = job.wait(first + STEPS).step
            steps.append((time.perf_counter() - start) / (last - first))
            assert job.pause().skipped_steps == 0
    ratios = sorted(step / call for step, call in zip(steps[1:], calls[1:], strict=True))
    call, step, ratio = map(statistics.median, [calls[1:], steps[1:], ratios])
    print(f"value_and_grad {1e3 * call:.2f} ms, a step {1e3 * step:.2f} ms")
    print(f"ratio {ratio:.3f} (from {ratios[0]:.3f} to {ratios[-1]:.3f}), at most {TARGET}: {verdict(ratio <= TARGET)}")


if __name__ == "__main__":
    main()
