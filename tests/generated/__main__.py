"""Checks many random programs, and reports what they covered. docs/testing.md explains the report.

./dev exec python -m tests.generated --count 10000
./dev exec python -m tests.generated --count 10000 --tiers
./dev exec python -m tests.generated --count 1000 --devices
"""

import argparse
import concurrent.futures
import importlib
import math
import multiprocessing
import os
import sys
import time

import eddy

BATCH = 50


def at_least(least):
    def integer(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def main():
    parser = argparse.ArgumentParser("python -m tests.generated", description="Checks random programs.")
    parser.add_argument("--count", type=at_least(1), default=1000, help="how many programs (default: 1000)")
    parser.add_argument("--first", type=at_least(0), default=0, metavar="SEED", help="the first seed (default: 0)")
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--jobs", type=at_least(1), default=cores, help="how many at once (default: one a core)")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--tiers", action="store_true", help="compare compiled with interpreted results instead")
    modes.add_argument("--devices", action="store_true", help="compare a GPU's results with the CPU's instead")
    options = parser.parse_args()
    # Only the oracle needs PyTorch.
    name = ".tiers" if options.tiers else ".devices" if options.devices else ".survey"
    mode = importlib.import_module(name, __package__)
    if options.devices:
        try:
            mode.connect_to_gpu().close()
        except eddy.UnavailableError as error:
            sys.exit(f"--devices needs a GPU, or ./dev emulate, but {error}")

    seeds, verdicts, start = range(options.first, options.first + options.count), [], time.monotonic()
    size = min(BATCH, math.ceil(len(seeds) / options.jobs))
    # gRPC does not survive a fork.
    with concurrent.futures.ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for batch in pool.map(mode.judge_seeds, [seeds[i : i + size] for i in range(0, len(seeds), size)]):
            verdicts += batch
            for verdict in batch:
                if verdict.failure:
                    print(verdict.failure, end="\n\n", flush=True)
            if len(verdicts) % 1000 == 0:
                print(f"{len(verdicts)} of {len(seeds)}", file=sys.stderr)

    survey = mode.Survey(verdicts)
    print(f"{survey}\nTime: {time.monotonic() - start:.0f} s with {options.jobs} jobs")
    # The shares of a few programs say little.
    return 1 if survey.failed or (len(seeds) >= 100 and not survey.is_sound) else 0


if __name__ == "__main__":
    sys.exit(main())
