"""Checks that ten times the trips cost at most 12 times the time, for the value and the gradient of each kind of loop.

    ./dev exec python tests/bench/trip_scaling.py

The arrays and `xs` have a slot or a row for each trip, so a trip that cost their whole size would give a ratio of 100.
Both lengths get the same budget: half of the shorter loop's tape, so that both recompute.
"""

import argparse
import functools
import itertools
import sys

import numpy as np
from timing import timings, verdict

import eddy

WIDTH = 64
FACTOR = 10
MAX_RATIO = 12
VECTOR = eddy.Spec("f64", [WIDTH])


def mix(v, u):
    """Its slope stays near 1, so gradients never become subnormal, which would slow only the longer loop."""
    return v + 1e-5 * eddy.tanh(v * u)


def plain(loop, x, w):
    return eddy.sum(loop(lambda t, v: (mix(v, w),), x)[0])


def appended(loop, x, w):
    def step(t, v, trail):
        v = mix(v, w)
        return v, trail.append(eddy.sum(v))

    return eddy.sum(loop(step, x, eddy.TensorArray("f64"))[1].stack())


def read_at_random(loop, x, slots, order):
    return eddy.sum(loop(lambda t, v: (mix(v, slots.read(order[t])),), x)[0])


def rows(loop, x, xs):
    return eddy.sum(loop(lambda t, v: (mix(v, xs[t]),), x)[0])


def repeat(count, step, *state):
    return eddy.while_loop(lambda t, *_: t < count, lambda t, *state: (t + 1, *step(t, *state)), (0, *state))[1:]


def in_a_branch(outer, inner, step, *state):
    def sometimes(t, *state):
        return eddy.cond(t % 5 != 0, lambda: step(t, *state), lambda: state)

    return repeat(outer, lambda i, *state: repeat(inner, lambda j, *s: sometimes(i * inner + j, *s), *state), *state)


KINDS = {
    "plain": (plain, {"x": VECTOR, "w": VECTOR}),
    "array appended to": (appended, {"x": VECTOR, "w": VECTOR}),
    "array read at random": (
        read_at_random,
        {"x": VECTOR, "slots": eddy.ArraySpec("f64", [WIDTH]), "order": eddy.Spec("i64", ["n"])},
    ),
    "xs[t]": (rows, {"x": VECTOR, "xs": eddy.Spec("f64", ["n", WIDTH])}),
}
NESTINGS = {
    "alone": repeat,
    "branch, inner loop of 10": lambda trips, *rest: in_a_branch(trips // 10, 10, *rest),
    "branch, outer loop of 10": lambda trips, *rest: in_a_branch(10, trips // 10, *rest),
}


def trace(kind, nesting, specs):
    def program(trips, **inputs):
        return kind(functools.partial(nesting, trips), **inputs)

    return eddy.trace(program, {"trips": eddy.Spec("i64"), **specs})


def resident_inputs(client, trips):
    rng = np.random.default_rng(0)
    xs = rng.uniform(0.5, 1.5, (trips, WIDTH))
    tensors = {"trips": trips, "x": xs[0], "w": xs[1], "xs": xs, "order": rng.permutation(trips)}
    slots = client.put_array(list(xs), eddy.ArraySpec("f64", [WIDTH]))
    return {"slots": slots} | {name: client.put(value) for name, value in tensors.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trips", type=int, default=10_000, help="of the shorter loop (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=5, help="to take the best of (default: %(default)s)")
    args = parser.parse_args()

    ratios = []
    print(f"{'loop':21} {'where':25} {'budget':>10} {args.trips:>10,} {FACTOR * args.trips:>10,}  ratio")
    with eddy.connect() as client:
        supplies = [resident_inputs(client, trips) for trips in (args.trips, FACTOR * args.trips)]
        for (name, (kind, specs)), (where, nesting) in itertools.product(KINDS.items(), NESTINGS.items()):
            loaded = client.load(trace(kind, nesting, specs))
            wrt = [name for name, spec in specs.items() if spec.dtype == "f64"]
            both = [{name: supply[name] for name in loaded.inputs} for supply in supplies]
            for budget in (None, loaded.split(wrt).forward(both[0])[1].nbytes // 2):
                split = loaded.split(wrt, memory_budget=budget)
                calls = [functools.partial(split.value_and_grad, inputs, resident=True) for inputs in both]
                short, long = (1e3 * min(own) for own in timings(calls, args.runs))
                ratios.append(long / short)
                row = f"{name:21} {where:25} {budget or 'none':>10} {short:7.1f} ms {long:7.1f} ms {long / short:6.1f}"
                print(row, verdict(long / short <= MAX_RATIO), flush=True)
    print(f"worst ratio {max(ratios):.1f}, at most {MAX_RATIO}: {verdict(max(ratios) <= MAX_RATIO)}")
    sys.exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    main()
