"""Writes the committed files that derive from the op table and the protos. Run it with ./dev generate."""

import argparse
import json
import sys
from pathlib import Path

import go_client
import op_reference
import python_client
from sources import Sources

# Each maps paths, relative to the repository, to their contents.
GENERATORS = (python_client.generate, go_client.generate, op_reference.generate)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toolchain", type=Path, required=True, help="the prefix that holds protoc and ruff")
    parser.add_argument("--op-table", type=Path, required=True, help="the output of dump_op_table")
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if a file is out of date")
    args = parser.parse_args()
    table = json.loads(args.op_table.read_text(encoding="utf-8"))
    sources = Sources(Path(__file__).resolve().parents[2], args.toolchain, table["ir_version"], table["ops"])

    stale = []
    for generate in GENERATORS:
        for name, text in generate(sources).items():
            path = sources.root / name
            if path.is_file() and path.read_text(encoding="utf-8") == text:
                continue
            stale.append(name)
            if not args.check:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
                print(f"wrote {name}", file=sys.stderr)
    if args.check and stale:
        print("These generated files are out of date. Run ./dev generate:", *stale, sep="\n  ", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
