"""Solves each list of wanted packages (NAME.in) into exact pins (NAME.pins)."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def read_specs(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


def solve(solver: str, specs: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [solver, "create", "--yes", "--quiet", "--dry-run", "--json", "--prefix", f"{scratch}/env"]
        command += ["--override-channels", "--channel", "conda-forge", *specs]
        plan = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return sorted(f"{p['name']}={p['version']}={p.get('build_string') or p['build']}" for p in plan["actions"]["LINK"])


def main(solver: str, *names: str) -> None:
    lists = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.in"))}
    if unknown := [name for name in names if name not in lists]:
        sys.exit(f"There is no environment {unknown[0]!r}. There are: {', '.join(lists)}")
    for wanted in map(lists.__getitem__, names or lists):
        header = f"# Written by ./dev pin from {wanted.name}."
        wanted.with_suffix(".pins").write_text("\n".join([header, *solve(solver, read_specs(wanted)), ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
