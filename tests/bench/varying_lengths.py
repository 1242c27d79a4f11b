"""Checks that calls which each have a new sequence length take under 1.5 times what the same work takes at one length.

    ./dev exec python tests/bench/varying_lengths.py

The lengths are 1, 3, 5 and so on, shuffled, and the one length is their mean. Each side gets a new server, so that all
compiling is counted. The program has a loop over the sequence, and products and fused ops over the whole of it.
"""

import argparse
import sys
import time

import numpy as np
from timing import verdict

import eddy

BATCH, WIDTH = 4, 32
MAX_RATIO = 1.5


def loss(xs, length, inward, recurrent):
    def step(h, x):
        h = eddy.tanh(x + h @ recurrent)
        return h, h

    states = eddy.scan(step, eddy.zeros((BATCH, WIDTH)), xs[:length] @ inward)[1]
    return eddy.mean(states * eddy.sigmoid(states) + 0.5 * states)


def seconds_for(lengths, longest):
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=(WIDTH, WIDTH)) / WIDTH for name in ["inward", "recurrent"]}
    arrays["xs"] = rng.normal(size=(longest, BATCH, WIDTH))
    specs = {name: eddy.Spec("f32", x.shape) for name, x in arrays.items()} | {"length": eddy.Spec("i64")}
    with eddy.connect() as client:
        split = client.load(eddy.trace(loss, specs)).split(["inward", "recurrent"])
        inputs = {name: client.put(x.astype(np.float32)) for name, x in arrays.items()}
        start = time.perf_counter()
        for length in lengths:
            split.value_and_grad(inputs | {"length": length}, resident=True)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000, help="on each side (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="to take the best of (default: %(default)s)")
    args = parser.parse_args()

    sides = [(2 * np.random.default_rng(0).permutation(args.calls) + 1).tolist(), [args.calls] * args.calls]
    varied, fixed = np.min([[seconds_for(side, 2 * args.calls) for side in sides] for _ in range(args.runs)], axis=0)
    is_met = varied < MAX_RATIO * fixed
    print(f"{args.calls:,} lengths {varied:.3f} s, one length {fixed:.3f} s")
    print(f"ratio {varied / fixed:.2f}, under {MAX_RATIO}: {verdict(is_met)}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
