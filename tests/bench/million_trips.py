"""Differentiates 1,000,000 trips over a 4 KiB state within 64 MiB. Their whole tape would take 4 GB.

    ./dev exec python tests/bench/million_trips.py

The server's peak resident memory must grow by under 128 MiB, and a trip may cost at most 3.5 times what it does
without a budget in a loop a twentieth as long. It reads the peak from /proc, so it needs Linux.
"""

import argparse
import contextlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from timing import timings, verdict

import eddy

MIB = 1 << 20
WIDTH = 512
MAX_GROWTH = 128 * MIB
MAX_RATIO = 3.5


def flow(x, w, trips):
    """Euler steps over a unit of time, so that loops of any length have nearly the same gradient."""
    dt = 1 / eddy.astype(trips, "f64")
    _, v = eddy.while_loop(lambda i, v: i < trips, lambda i, v: (i + 1, v + dt * eddy.tanh(v * w)), (0, x))
    return eddy.sum(v * v)


@contextlib.contextmanager
def fresh_server():
    command = ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
        eddy.connect(process.stdout.readline().split()[-1]) as client,
    ):
        yield client, process.pid


def resident_bytes(pid, field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trips", type=int, default=1_000_000, help="of the long loop (default: %(default)s)")
    parser.add_argument("--budget", type=int, default=64 * MIB, help="in bytes (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="to take the best of (default: %(default)s)")
    args = parser.parse_args()

    x, w = np.random.default_rng(0).uniform(0.5, 1.5, (2, WIDTH))
    long, short = ({"x": x, "w": w, "trips": trips} for trips in (args.trips, args.trips // 20))
    vector = eddy.Spec("f64", [WIDTH])
    with fresh_server() as (client, pid):
        loaded = client.load(eddy.trace(flow, {"x": vector, "w": vector, "trips": eddy.Spec("i64")}))
        budgeted, whole = loaded.split(["x", "w"], memory_budget=args.budget), loaded.split(["x", "w"])

        # The peak never falls, so it is read before anything runs without a budget.
        before = resident_bytes(pid, "VmRSS")
        _, saved = budgeted.forward(long)
        nbytes, gradients = saved.nbytes, saved.backward([1.0])
        budgeted.value_and_grad(long)
        growth = resident_bytes(pid, "VmHWM") - before

        for name, coarse in whole.value_and_grad(short)[1].items():
            np.testing.assert_allclose(gradients[name], coarse, rtol=10 / short["trips"])
        times = timings([lambda: budgeted.value_and_grad(long), lambda: whole.value_and_grad(short)], args.runs)

    slow, fast = (1e6 * min(own) / inputs["trips"] for own, inputs in zip(times, (long, short), strict=True))
    met = nbytes <= args.budget, growth < MAX_GROWTH, slow / fast <= MAX_RATIO
    print(f"{short['trips']:9,} trips without a budget: {fast:.2f} us a trip")
    print(f"{long['trips']:9,} trips within a budget:  {slow:.2f} us a trip")
    print(f"saved        {nbytes / MIB:6.1f} MiB    at most {args.budget / MIB:g}: {verdict(met[0])}")
    print(f"peak growth  {growth / MIB:6.1f} MiB    under {MAX_GROWTH // MIB}: {verdict(met[1])}")
    print(f"time a trip  {slow / fast:6.2f} times  at most {MAX_RATIO}: {verdict(met[2])}")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
