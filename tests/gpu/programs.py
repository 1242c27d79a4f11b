"""A worker that holds $EDDY_DEVICE to the CPU on its share of as many generated programs as its argument says."""

import functools
import sys

import eddy

from ..generated.devices import each_verdict
from .workers import Journal


def main(count):
    journal = Journal()
    seeds = journal.share_of([f"seed {seed}" for seed in range(count)])
    for verdict in each_verdict(seeds, functools.partial(eddy.connect, threads=1)):
        outcome = "failed" if verdict.failure else "set aside" if verdict.set_aside else "passed"
        journal.record(f"seed {verdict.seed}", outcome, verdict.failure or verdict.set_aside or "")


if __name__ == "__main__":
    main(int(sys.argv[1]))
