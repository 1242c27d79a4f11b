"""Checks that the server's peak memory grows less over its idle level than PyTorch's does, for a loss and gradient.

    ./dev exec python tests/bench/peak_memory.py

The figure is resident memory as the kernel counts it. It includes the inputs, and for Eddy what compiling takes.
"""

import argparse
import sys

from contenders import Process
from timing import verdict


def growth(contender, workload, tiny):
    with Process() as process:
        process.ask("start", contender, workload, tiny)
        return process.ask("memory_growth", 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="sizes that only show that everything works")
    args = parser.parse_args()

    verdicts = []
    for workload in ["gru", "transformer"]:
        ours, theirs = (growth(contender, workload, args.tiny) for contender in ["Eddy", "PyTorch"])
        verdicts.append(ours < theirs)
        print(f"{workload:12} Eddy {ours / 1e6:6.1f} MB, PyTorch {theirs / 1e6:6.1f} MB: {verdict(ours < theirs)}")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
