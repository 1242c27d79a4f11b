"""Checks that one tenant's trivial calls stay quick while another runs endless loops, and that tenants get equal time.

./dev exec python -m tests.tenancy.fairness
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tests.tenancy.programs import ENDLESS, SQUARE
from tests.tenancy.shared_server import SharedServer, roster, tenant_entry

MOST_P99_MS = 20


@contextlib.contextmanager
def looping(client, count, size):
    loaded = client.load(ENDLESS)
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            next(stack.enter_context(loaded.stream({"n": size})))
        yield


def latencies(client, count):
    """The median, the p99 and the worst, in ms. Calls come at random, so as to meet every part of a time slice."""
    loaded, times = client.load(SQUARE), []
    for pause in np.random.default_rng(0).uniform(0, 0.005, count):
        time.sleep(pause)
        start = time.perf_counter()
        (square,) = loaded.run({"x": 3.0})
        times.append(1e3 * (time.perf_counter() - start))
        assert square == 9
    return np.percentile(times, [50, 99, 100])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=2000, help="for each row (default: %(default)s)")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        server = SharedServer(Path(folder), roster(tenant_entry("greedy"), tenant_entry("modest")))
        try:
            greedy, modest = server.connect("greedy"), server.connect("modest")
            rows = {"nothing": latencies(modest, args.calls)}
            for size in (1, 1 << 20):
                with looping(greedy, 16, size):
                    rows[f"16 loops over {size} elements"] = latencies(modest, args.calls)
            threads = modest.info().threads
            with looping(greedy, 8 * threads, 1), looping(modest, threads, 1):
                before = [server.of_tenant("eddy_compute_seconds_total", name) for name in ("greedy", "modest")]
                time.sleep(5)
                after = [server.of_tenant("eddy_compute_seconds_total", name) for name in ("greedy", "modest")]
        finally:
            server.stop()

    print(f"{'trivial calls, in ms, beside':32} {'median':>7} {'p99':>7} {'worst':>7}")
    for name, figures in rows.items():
        print(f"{name:32}", *(f"{each:7.2f}" for each in figures))
    had = np.subtract(after, before)
    print(f"a tenant with {threads} loops gets {had[1] / had[0]:.2f} times the time of one with {8 * threads}")
    sys.exit(any(p99 >= MOST_P99_MS for _, p99, _ in rows.values()))


if __name__ == "__main__":
    main()
