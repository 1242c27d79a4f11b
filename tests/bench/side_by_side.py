"""Times a loss and its gradient in Eddy and in its peers, and checks that their results agree.

    ./dev bench [WORKLOAD ...] [--chart docs/performance.svg]

Each contender has a process of its own. They take turns, so that noise hits them alike, and the time is the median of
all calls. A first call includes tracing, compiling and moving the inputs, but not imports or the start of a server.
JAX is told the number of trips of a while loop in advance; Equinox, like the others, finds it out.
"""

import argparse
import contextlib
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from contenders import CONTENDERS, CannotRun, Process
from workloads import WORKLOADS

# Of the norm of each result. In f32, a relu or a pooling that rounds the other way moves a gradient by this much.
# In f64, PaddlePaddle's static graphs round Python's numbers to f32.
TOLERANCES = {np.float32: 2e-3, np.float64: 1e-6}
# Lets the last contender's threads stop spinning.
PAUSE_SECONDS = 0.25


def distance(results, wanted):
    """The greatest relative difference; NaN if any is."""
    return np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(results, wanted, strict=True)])


def race(workload, names, options):
    """Prints a table. Returns the time of each contender whose results agree with Eddy's, and whether all do."""
    processes, first_calls, results, trips = {}, {}, {}, None
    with contextlib.ExitStack() as stack:
        for name in names:
            process = stack.enter_context(Process(options.patience))
            try:
                process.ask("start", name, workload, options.tiny)
                first_calls[name] = process.ask("first_call", trips)
                results[name] = process.ask("settled_results")
            except CannotRun as failure:
                if name == "Eddy":
                    raise
                print(f"  {name} cannot run it: {failure if options.verbose else str(failure).splitlines()[0]}")
                continue
            processes[name] = process
            if name == "Eddy":
                trips = process.ask("trips")
        times = {name: [] for name in processes}
        for _ in range(options.turns):
            for name, process in processes.items():
                time.sleep(PAUSE_SECONDS)
                times[name] += process.ask("turn", options.seconds)

    medians, agreed = {name: statistics.median(own) for name, own in times.items()}, {}
    print(f"  {'':14} {'ms':>10} {'over Eddy':>10} {'first call, ms':>15} {'differs by':>11}")
    for name, median in medians.items():
        off = distance(results[name], results["Eddy"])
        if off <= TOLERANCES[WORKLOADS[workload].dtype]:
            agreed[name] = median
        row = f"  {name:14} {1e3 * median:10.3f} {median / medians['Eddy']:10.2f} {1e3 * first_calls[name]:15.1f}"
        print(f"{row} {off:11.0e}{'' if name in agreed else '  DISAGREES'}")
    if peers := agreed.keys() - {"Eddy"}:
        fastest = min(peers, key=agreed.get)
        note = f"; the loop has {trips} trips" if trips else ""
        print(f"  fastest peer over Eddy: {agreed[fastest] / medians['Eddy']:.2f} ({fastest}){note}")
    return agreed, len(agreed) == len(medians)


def positive(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError("must be above 0")
        return kind(text)

    return number


def main():
    listing = "\n".join(["workloads:", *(f"  {name:12} {each.description}" for name, each in WORKLOADS.items())])
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    peers = list(CONTENDERS)[1:]
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, all")
    parser.add_argument("--peer", action="append", choices=peers, help="only this peer; may be repeated")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="where to write a chart")
    parser.add_argument("--turns", type=positive(int), default=5, help="for each contender (default: %(default)s)")
    parser.add_argument("--seconds", type=positive(float), default=0.5, help="of each turn (default: %(default)s)")
    parser.add_argument("--patience", type=positive(int), default=60, help="seconds to wait for a contender's answer")
    parser.add_argument("--tiny", action="store_true", help="sizes that only show that everything works")
    parser.add_argument("--verbose", action="store_true", help="show the traceback of a peer that cannot run")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}; there are {', '.join(WORKLOADS)}")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"there is no folder {options.chart.parent} for the chart")

    seconds, verdicts = {}, []
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.workloads or WORKLOADS:
        print(f"{name}: {WORKLOADS[name].description}")
        # Without a while loop, Equinox would run the very code that JAX does.
        names = [
            p for p in peers if p in (options.peer or peers) and (p != "Equinox" or WORKLOADS[name].loop == "while")
        ]
        seconds[name], all_agree = race(name, ["Eddy", *names], options)
        verdicts.append(all_agree)
    if not all(verdicts):
        sys.exit("Some results disagree.")
    if options.chart:
        from chart import save_chart

        save_chart(seconds, options.chart)


if __name__ == "__main__":
    main()
