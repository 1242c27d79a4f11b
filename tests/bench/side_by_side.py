"""Times a loss and its gradient in Eddy and in its peers, and checks that their results agree.

    ./dev bench [WORKLOAD ...] [--chart docs/performance.svg]

Each contender has a process of its own. They take turns, so that noise hits them alike, and the time is the median of
all calls. A first call includes tracing, compiling and moving the inputs, but not imports or the start of a server.
JAX is told the number of trips of a while loop in advance; Equinox, like the others, finds it out.
"""

import argparse
import os
import sys
from pathlib import Path

from contenders import CONTENDERS
from race import Race, peers_for
from workloads import FOR_GPUS, WORKLOADS


def run_race(workload, peers, options):
    """Prints a table. Returns the time of each contender whose results agree with Eddy's, and whether all do."""
    with Race(workload, options.tiny, options.patience) as race:
        for name in ["Eddy", *peers]:
            race.enter(name, options.device)
            if "Eddy" in race.failures:
                raise race.failures["Eddy"]
        for _ in range(options.turns):
            race.take_turns(options.seconds)
    if "Eddy" in race.failures:
        raise race.failures["Eddy"]
    for name, failure in race.failures.items():
        print(f"  {name} cannot run it: {failure if options.verbose else str(failure).splitlines()[0]}")

    finishes = race.finishes()
    ours, agreed = finishes["Eddy"].seconds, {name: each.seconds for name, each in finishes.items() if each.agrees}
    print(f"  {'':14} {'ms':>10} {'over Eddy':>10} {'first call, ms':>15} {'differs by':>11}")
    for name, each in finishes.items():
        row = f"  {name:14} {1e3 * each.seconds:10.3f} {each.seconds / ours:10.2f} {1e3 * each.first_call:15.1f}"
        print(f"{row} {each.distance:11.0e}{'' if each.agrees else '  DISAGREES'}")
    if peers := agreed.keys() - {"Eddy"}:
        fastest = min(peers, key=agreed.get)
        note = f"; the loop has {race.trips} trips" if race.trips else ""
        print(f"  fastest peer over Eddy: {agreed[fastest] / ours:.2f} ({fastest}){note}")
    return agreed, len(agreed) == len(finishes)


def positive(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError("must be above 0")
        return kind(text)

    return number


def main():
    listing = "\n".join(["workloads:", *(f"  {name:17} {each.description}" for name, each in WORKLOADS.items())])
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    peers = list(CONTENDERS)[1:]
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, all but those in bf16")
    parser.add_argument("--peer", action="append", choices=peers, help="only this peer; may be repeated")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="where to write a chart")
    parser.add_argument("--turns", type=positive(int), default=5, help="for each contender (default: %(default)s)")
    parser.add_argument("--seconds", type=positive(float), default=0.5, help="of each turn (default: %(default)s)")
    parser.add_argument("--patience", type=positive(int), default=60, help="seconds to wait for a contender's answer")
    parser.add_argument("--tiny", action="store_true", help="sizes that only show that everything works")
    parser.add_argument("--verbose", action="store_true", help="show the traceback of a peer that cannot run")
    parser.set_defaults(device=os.environ.get("EDDY_DEVICE") or "cpu")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}; there are {', '.join(WORKLOADS)}")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"there is no folder {options.chart.parent} for the chart")

    seconds, verdicts = {}, []
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.workloads or [name for name in WORKLOADS if name not in FOR_GPUS]:
        print(f"{name}: {WORKLOADS[name].description}")
        names = [peer for peer in peers_for(name, options.device) if peer in (options.peer or peers)]
        seconds[name], all_agree = run_race(name, names, options)
        verdicts.append(all_agree)
    if not all(verdicts):
        sys.exit("Some results disagree.")
    if options.chart:
        from chart import save_chart

        save_chart(seconds, options.chart)


if __name__ == "__main__":
    main()
