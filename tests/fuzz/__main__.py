"""Runs the fuzzers under AddressSanitizer and UndefinedBehaviorSanitizer. docs/testing.md describes them."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from . import seeds


class Fuzzer(NamedTuple):
    seeds: object
    longest_input: int
    quick_runs: int


FUZZERS = {
    "program": Fuzzer(seeds.program, 16384, 5_000),
    "text": Fuzzer(seeds.text, 4096, 50_000),
    "checkpoint": Fuzzer(seeds.checkpoint, 4096, 50_000),
}
LIMITS = ["-timeout=60", "-rss_limit_mb=4096"]


def fuzz(name, args, corpora):
    """Returns whether it found nothing."""
    fuzzer, corpus, log = FUZZERS[name], corpora / name, args.folder / f"{name}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in fuzzer.seeds():
        if len(seed) <= fuzzer.longest_input:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    length = [f"-runs={fuzzer.quick_runs}", "-seed=1"] if args.quick else [f"-max_total_time={60 * args.minutes:.0f}"]
    options = [*LIMITS, *length, f"-max_len={fuzzer.longest_input}", f"-artifact_prefix={args.folder / name}-"]
    with log.open("wb") as output:
        status = subprocess.run([args.binaries / name, *options, corpus], stdout=output, stderr=output).returncode
    report = log.read_text(errors="replace")
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", report, re.MULTILINE)
    if status == 0 and done:
        print(f"{name}: {int(done[1]):,} inputs reached {int(done[2]):,} edges, and found nothing", flush=True)
        return True
    print(re.sub(r"^(#\d+\t|\tNEW_FUNC|Base64).*\n", "", report, flags=re.MULTILINE), f"{name} failed; see {log}")
    return False


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FUZZER", help=f"of {', '.join(FUZZERS)} (default: all)")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--minutes", type=float, default=20, help="for each (default: %(default)s)")
    how.add_argument("--quick", action="store_true", help="a short run with a fixed seed, from the seeds alone")
    how.add_argument("--replay", type=Path, metavar="FILE", help="give one fuzzer an input that it has saved")
    parser.add_argument("--folder", type=Path, help="for corpora, logs and findings (default: ~/.cache/eddy/fuzz)")
    parser.add_argument("--binaries", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.names) - set(FUZZERS):
        parser.error(f"there is no fuzzer {min(unknown)!r}")
    if args.minutes * 60 < 1:
        parser.error("--minutes must come to at least a second")
    if args.replay:
        if len(args.names) != 1:
            parser.error("--replay needs the name of one fuzzer")
        binary = args.binaries / args.names[0]
        os.execve(binary, [binary, *LIMITS, args.replay], os.environ | {"EDDY_FUZZ_SHOW": "1"})

    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as fresh, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        corpora = Path(fresh) if args.quick else args.folder
        clean = list(pool.map(lambda name: fuzz(name, args, corpora), args.names or FUZZERS))
    sys.exit(not all(clean))


if __name__ == "__main__":
    main()
