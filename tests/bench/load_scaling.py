"""Checks that ten times the ops cost at most 12 times the time to load and split, for each shape of program.

    ./dev exec python tests/bench/load_scaling.py

Tracing is not timed. Every op depends on an input and is used, so that none is simplified away. A run of the smaller
program is the mean of ten, so that both take about as long and meet as much of the machine's noise.
"""

import argparse
import functools
import statistics
import sys
import time

from timing import verdict

import eddy

FACTOR = 10
MAX_RATIO = 12


def chain(ops, x, w, n):
    row = w[0]
    for _ in range(ops // 3):
        x = eddy.tanh(x * row + x)
    return eddy.sum(x)


def layers(ops, x, w, n):
    for _ in range(ops // 4):
        x = eddy.tanh(x @ w) - eddy.sum(x)
    return eddy.sum(x)


def fan_in(ops, x, w, n):
    terms = [x @ w]
    for _ in range(ops // 3):
        terms.append(eddy.sin(terms[-1]))
    return eddy.sum(functools.reduce(lambda total, term: total * x + term, terms))


def many_loops(ops, x, w, n):
    for _ in range(ops // 8):
        x = eddy.fori_loop(0, n, lambda i, x: eddy.tanh(x @ w) * x + x, x)
    return eddy.sum(x)


def one_long_loop(ops, x, w, n):
    return eddy.sum(eddy.fori_loop(0, n, lambda i, x: x + layers(ops, x, w, n), x))


SHAPES = [chain, layers, fan_in, many_loops, one_long_loop]
SPECS = {"x": eddy.Spec("f32", [8]), "w": eddy.Spec("f32", [8, 8]), "n": eddy.Spec("i64")}


def load_and_split(client, program):
    """The seconds and the number of ops. Freeing the last program is not timed."""
    client.info()
    start = time.perf_counter()
    loaded = client.load(program)
    loaded.split(["x", "w"])
    return time.perf_counter() - start, loaded.op_count


def mean_of(count, client, program):
    seconds, ops = zip(*(load_and_split(client, program) for _ in range(count)), strict=True)
    return statistics.mean(seconds), ops[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ops", type=int, default=10_000, help="of the smaller program (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="to take the best of (default: %(default)s)")
    args = parser.parse_args()

    ratios = []
    with eddy.connect() as client:
        for shape in SHAPES:
            programs = [eddy.trace(functools.partial(shape, ops), SPECS) for ops in (args.ops, FACTOR * args.ops)]
            runs = [(mean_of(FACTOR, client, programs[0]), mean_of(1, client, programs[1])) for _ in range(args.runs)]
            small, large = map(min, zip(*runs, strict=True))
            ratios.append(large[0] / small[0])
            figures = "".join(f" {count:9,} ops {1e3 * seconds:8.1f} ms" for seconds, count in (small, large))
            print(f"{shape.__name__:14}{figures} {ratios[-1]:6.1f}", verdict(ratios[-1] <= MAX_RATIO), flush=True)
    print(f"worst ratio {max(ratios):.1f}, at most {MAX_RATIO}: {verdict(max(ratios) <= MAX_RATIO)}")
    sys.exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    main()
