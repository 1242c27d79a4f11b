"""Checks that a trivial run costs under 1.5 times a gRPC health check from the same process.

    ./dev exec python tests/bench/call_overhead.py

A resident `value_and_grad` with three gradients, whose loss is read, is shown beside them.
"""

import argparse
import statistics
import sys

import grpc
import numpy as np
from timing import timings, verdict

import eddy

MAX_RATIO = 1.5


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000, help="to take the median of (default: %(default)s)")
    args = parser.parse_args()

    with eddy.connect() as client, grpc.insecure_channel(client.address) as channel:
        # An empty message asks about the whole server.
        health = channel.unary_unary("/grpc.health.v1.Health/Check")
        trivial, one = client.load(eddy.trace(lambda x: x + 1, {"x": eddy.Spec("f32")})), np.ones((), np.float32)
        program = eddy.trace(lambda a, b, c: eddy.sum(a * b * c), dict.fromkeys("abc", eddy.Spec("f64", [4])))
        split, inputs = client.load(program).split(list("abc")), {name: client.put(np.ones(4)) for name in "abc"}
        pair = timings([lambda: health(b""), lambda: trivial.run({"x": one})], args.runs)
        # Apart, since the handles that it drops would ride on the run.
        resident = timings([lambda: float(split.value_and_grad(inputs, resident=True)[0][0])], args.runs)
    medians = [1e6 * statistics.median(own) for own in pair + resident]
    for name, median in zip(["health check", "trivial run", "resident value_and_grad"], medians, strict=True):
        print(f"{name:24} {median:7.1f} us {median / medians[0]:5.2f}")
    is_met = medians[1] < MAX_RATIO * medians[0]
    print(f"a run under {MAX_RATIO} times a health check: {verdict(is_met)}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
