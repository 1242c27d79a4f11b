"""Checks that a step on 64 rows of a 1,000,000-row table costs under twice what it does on a 10,000-row table.

    ./dev exec python tests/bench/sparse_rows.py

A step is one call that takes new indices, and brings back the loss and the sparse gradient. The table is resident.
The last line, for scale, is the dense gradient, which is left on the server.
"""

import argparse
import statistics
import sys

import numpy as np
from timing import timings, verdict

import eddy

WIDTH = 64
BATCH = 64
FACTOR = 100
MAX_RATIO = 2


def at_once(table, ids):
    return eddy.sum(eddy.tanh(table[ids]) ** 2)


def one_a_trip(table, ids):
    def step(t, h):
        return t + 1, eddy.tanh(h + table[ids[t]])

    return eddy.sum(eddy.while_loop(lambda t, h: t < ids.shape[0], step, (0, eddy.zeros(WIDTH)))[1] ** 2)


def stepper(split, table, rows, resident):
    rng = np.random.default_rng(0)
    return lambda: split.value_and_grad({"table": table, "ids": rng.integers(0, rows, BATCH)}, resident=resident)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the larger table (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=500, help="to take the median of (default: %(default)s)")
    args = parser.parse_args()

    sizes = args.rows // FACTOR, args.rows
    specs = {"table": eddy.Spec("f32", ["rows", WIDTH]), "ids": eddy.Spec("i64", ["batch"])}
    print(f"{'rows':32} {sizes[0]:>11,} {sizes[1]:>11,}  ratio")
    with eddy.connect() as client:
        tables = [client.put(np.random.default_rng(1).random((rows, WIDTH), np.float32)) for rows in sizes]

        def measure(name, function, runs, **options):
            split = client.load(eddy.trace(function, specs)).split("table", **options)
            calls = [stepper(split, table, rows, not options) for table, rows in zip(tables, sizes, strict=True)]
            small, large = (1e3 * statistics.median(own) for own in timings(calls, runs))
            is_met = large / small < MAX_RATIO
            print(f"{name:32} {small:8.3f} ms {large:8.3f} ms {large / small:6.2f}", verdict(is_met) if options else "")
            return is_met

        met = [
            measure("gathered at once", at_once, args.runs, sparse=["table"]),
            measure("one a trip", one_a_trip, args.runs, sparse=["table"]),
            measure("one a trip, within 8 KiB", one_a_trip, args.runs, sparse=["table"], memory_budget=8192),
        ]
        measure("gathered at once, dense gradient", at_once, 5)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
