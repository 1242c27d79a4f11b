"""Measures how long an endless run goes on after its deadline.

    ./dev exec python tests/bench/deadline.py

The client gives up at the deadline whatever the server does, so this watches the server instead: the run has stopped
when its memory is no longer charged.
"""

import statistics
import time

import eddy

TIMEOUT = 0.3
RUNS = 20


def endless(step, shape):
    def program(seed):
        # The ballast makes even a loop over scalars show in the memory that is charged.
        ballast = eddy.exp(eddy.full((1000,), seed))
        (x,) = eddy.while_loop(lambda x: seed < 1, lambda x: (step(x),), (eddy.full(shape, seed),))
        return eddy.sum(x) + eddy.sum(ballast)

    return eddy.trace(program, {"seed": eddy.Spec("f32", [])})


def overrun(client, loaded):
    idle = client.info().memory_used
    deadline = time.perf_counter() + TIMEOUT
    try:
        loaded.run({"seed": 0.5}, timeout=TIMEOUT)
    except eddy.DeadlineExceededError:
        while client.info().memory_used != idle:
            assert time.perf_counter() < deadline + 10, "the run has not stopped"
        return time.perf_counter() - deadline
    raise AssertionError("the loop ended")


def main():
    loops = {
        "a scalar": endless(eddy.sin, ()),
        "sin of 50,000,000 elements": endless(eddy.sin, (50_000_000,)),
        "a product of 6000 x 6000": endless(lambda x: x @ x, (6000, 6000)),
    }
    with eddy.connect() as client:
        # All stay loaded, so that only a run changes the memory that is charged.
        programs = {name: client.load(program) for name, program in loops.items()}
        for name, loaded in programs.items():
            times = [1e3 * overrun(client, loaded) for _ in range(RUNS)]
            print(f"{name:30} median {statistics.median(times):5.1f} ms   worst {max(times):5.1f} ms")


if __name__ == "__main__":
    main()
