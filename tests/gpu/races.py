"""A worker that times some workloads. All their contenders compile at once; then one at a time has the machine."""

import argparse
import concurrent.futures
import dataclasses
import os
import time

from contenders import Missing, TooSlow
from race import Race, peers_for

from .table import COLUMNS
from .workers import Journal

MOST_ROUNDS, TURN_SECONDS, PAUSE_SECONDS, TURN_PATIENCE = 5, 0.15, 0.05, 12
# What is kept back from compiling, for the turns of each workload.
TIMING_SECONDS = 6


def _cells(race):
    """By contender, a `Finish` as a dict, or else a `state` and its `detail`."""
    cells = {name: dataclasses.asdict(finish) for name, finish in race.finishes().items()}
    for name, failure in race.failures.items():
        state = {Missing: "missing", TooSlow: "no time"}.get(type(failure), "FAILED")
        cells[name] = {"state": state, "detail": str(failure)}
    return cells


def _time(race, end, deadline):
    """There is always a first round, and then as many as promise to be over by `end`."""
    for _ in range(MOST_ROUNDS):
        start = time.monotonic()
        race.take_turns(TURN_SECONDS, PAUSE_SECONDS, TURN_PATIENCE, deadline)
        if 2 * time.monotonic() - start > end:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--device", required=True)
    parser.add_argument("--peers-device", required=True)
    parser.add_argument("--deadline", type=float, required=True, help="as time.monotonic() counts")
    parser.add_argument("--tiny", action="store_true")
    options, journal = parser.parse_args(), Journal()

    seconds = options.deadline - time.monotonic()
    races = [Race(name, options.tiny, seconds) for name in options.workloads]
    ready_by = options.deadline - min(TIMING_SECONDS * len(races), seconds / 3)
    entrants = [(race, "Eddy", options.device) for race in races]
    for race in races:
        peers = peers_for(race.workload, options.peers_device)
        entrants += [(race, peer, options.peers_device) for peer in peers if peer in COLUMNS]
    with concurrent.futures.ThreadPoolExecutor(len(entrants)) as pool:
        for entry in [pool.submit(race.enter, name, device, ready_by) for race, name, device in entrants]:
            entry.result()
    for done, race in enumerate(races):
        now = time.monotonic()
        _time(race, now + (options.deadline - now) / (len(races) - done), options.deadline)
        journal.write(workload=race.workload, cells=_cells(race))
    # The contenders would take a second each to end, so the script kills them instead.
    os._exit(0)


if __name__ == "__main__":
    main()
