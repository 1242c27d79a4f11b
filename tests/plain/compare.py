"""Holds generated Python functions, converted, to the same text run eagerly on PyTorch.

./dev exec python -m tests.plain.compare --count 2000
"""

import argparse
import collections
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
from tests.plain.writer import source_of

import eddy


def _main_of(path, xp):
    namespace = {"xp": xp}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["main"]


def _eagerly(main, a, b, v, m):
    leaves = [torch.tensor(x, requires_grad=True) for x in (a, b, v)]
    value, number = main(*leaves, int(m))
    gradients = torch.autograd.grad(value, leaves, allow_unused=True, materialize_grads=True)
    return value.item(), number, [gradient.numpy() for gradient in gradients]


def _draw(main, rng, size):
    """Arguments, and what they give. Those at which the function is chaotic would only show how sines are rounded."""
    for _ in range(20):
        *floats, m = (*rng.uniform(-1, 1, 2), rng.uniform(-1, 1, size), rng.integers(4))
        wanted, nearby = _eagerly(main, *floats, m), _eagerly(main, *(x * (1 + 1e-13) for x in floats), m)
        if np.allclose(np.hstack([*wanted[:2], *wanted[2]]), np.hstack([*nearby[:2], *nearby[2]]), 1e-9, 1e-9):
            return (*floats, m), wanted
    return None


def compare(seed, folder, client, is_careless=False):
    """Raises if they differ. Returns what the case showed."""
    text = source_of(seed, is_careless)
    (path := Path(folder, f"seed_{seed}.py")).write_text(text)
    converted = eddy.value_and_grad(eddy.function(_main_of(path, eddy)).using(client), (0, 1, 2), has_aux=True)
    eager, rng, facts = _main_of(path, torch), np.random.default_rng(seed), set()
    for size in (1, 3, 4):
        try:
            if (drawn := _draw(eager, rng, size)) is None:
                facts.add("with a size that was set aside as chaotic")
                continue
        except NameError:
            with pytest.raises((eddy.TraceError, NameError)):
                converted(np.float64(0), np.float64(0), np.ones(size), np.int64(0))
            return {"refused, as Python does, for a variable that is unset"}
        arguments, (wanted_value, wanted_number, wanted_gradients) = drawn
        try:
            (value, number), gradients = converted(*arguments)
        except (eddy.TraceError, NameError) as error:
            if is_careless and (isinstance(error, NameError) or "give it" in str(error)):
                return {"refused for a variable that may be unset"}
            raise
        facts.add("agreed")
        assert number == wanted_number
        np.testing.assert_allclose(value, wanted_value, rtol=1e-9, atol=1e-9)
        for gradient, wanted in zip(gradients, wanted_gradients, strict=True):
            np.testing.assert_allclose(gradient, wanted, rtol=1e-8, atol=1e-9, strict=True)
        names = {op.name for region in converted.program(*arguments).proto.regions for op in region.ops}
        facts |= {f"with a traced {name}" for name in names & {"if", "while", "array_append", "array_pop"}}
    return facts | {f"with a nested {word}" for word in ("break", "continue", "return") if f"{' ' * 8}{word}" in text}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--careless", action="store_true", help="also read variables that only some paths set")
    options, tally = parser.parse_args(), collections.Counter()
    with eddy.connect(threads=1) as client, tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            try:
                tally.update(compare(seed, folder, client, options.careless))
            except Exception:
                tally["failed"] += 1
                print(f"Seed {seed}:\n{source_of(seed, options.careless)}{traceback.format_exc(limit=-3)}", flush=True)
    for fact, count in sorted(tally.items()):
        print(f"{count:6} {fact}")
    sys.exit(tally["failed"] > 0)


if __name__ == "__main__":
    main()
