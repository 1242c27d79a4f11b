"""The table of a run, and the notes under it."""

# The fastest peer's time over Eddy's must be above the first with a loop, and at least the second without.
LOOP_TARGET, OTHER_TARGET = 1, 0.9
COLUMNS = {"Eddy": 10, "PyTorch": 10, "torch.compile": 15, "CUDA graph": 12, "JAX": 10, "Equinox": 10}
MOST_FAILURES_SHOWN = 8


def _headline(detail):
    return detail.strip().partition("\n")[0][:200]


class Table:
    """
    Attributes:
        failures: By name, all that is known of each thing that failed or disagrees.
        not_run: The names of all that found no time.
    """

    def __init__(self, heading, is_rehearsal):
        self._heading, self._is_rehearsal = heading, is_rehearsal
        self._checks, self._races, self._notes, self._targets = [], [], [], []
        self.failures, self.not_run = {}, []

    def add_checks(self, title, tally):
        passed, failed, set_aside = map(tally.with_outcome, ["passed", "failed", "set aside"])
        counts = f"{len(passed)} passed, {len(failed)} failed, {len(set_aside)} set aside, "
        counts += f"{len(tally.not_run)} skipped for lack of time, of {len(tally.planned)}, in {tally.seconds:.0f} s"
        if not passed and not failed:
            failed = {title: "Nothing was checked in the time."}
        self._checks.append((title, counts, "FAILED" if failed else "ok so far" if tally.not_run else "ok"))
        self.failures |= failed
        self.not_run += [f"{name} (it was running)" if name in tally.cut_short else name for name in tally.not_run]
        self._notes += [f"{name}: {_headline(detail)}" for name, detail in list(failed.items())[:MOST_FAILURES_SHOWN]]
        if len(failed) > MOST_FAILURES_SHOWN:
            self._notes.append(f"{title}: {len(failed) - MOST_FAILURES_SHOWN} more failures are in failures.txt")

    def add_race(self, workload, has_loop, cells):
        """`cells` is as races.py writes it."""
        ours = cells["Eddy"].get("seconds")
        texts = {name: self._cell(workload, name, cell, ours is not None) for name, cell in cells.items()}
        peers = [cell["seconds"] for name, cell in cells.items() if name != "Eddy" and cell.get("agrees")]
        figures = "".join(f"{texts.get(name, '-'):>{width}}" for name, width in COLUMNS.items())
        ratio, verdict = "-", "no peer" if ours else "FAILED"
        if ours and peers:
            lead = min(peers) / ours
            is_met = lead > LOOP_TARGET if has_loop else lead >= OTHER_TARGET
            # A peer that is absent might have been the fastest.
            ratio, verdict = f"{lead:.2f}", "MISSED" if not is_met else "met" + "*" * (len(peers) < len(cells) - 1)
        if "DISAGREES" in texts.values():
            verdict = "FAILED"
        self._targets.append(verdict)
        target = f"> {LOOP_TARGET}" if has_loop else f">= {OTHER_TARGET}"
        self._races.append((workload, f"{figures}{ratio:>11}{target:>8}", verdict))

    def _cell(self, workload, name, cell, has_ours):
        if "seconds" in cell and (cell["agrees"] or (name != "Eddy" and not has_ours)):
            return f"{1e3 * cell['seconds']:.3f}"
        state = cell.get("state", "DISAGREES")
        detail = cell.get("detail") or f"its results are off Eddy's by {cell['distance']:.1e} of their norm"
        if name == "Eddy" and state != "DISAGREES":
            state = "FAILED"
        note = f"{name}: {_headline(detail)}" if state == "missing" else f"{workload}, {name}: {_headline(detail)}"
        if note not in self._notes:
            self._notes.append(note)
        if state == "no time":
            self.not_run.append(f"{workload}, {name}")
        elif state != "missing":
            self.failures[f"{workload}, {name}"] = detail
        return state

    def __str__(self):
        rows = list(self._checks)
        if self._races:
            names = "".join(f"{name:>{width}}" for name, width in COLUMNS.items())
            rows += [("ms a call", f"{names}{'peer/Eddy':>11}{'target':>8}", ""), *self._races]
        width = max((len(row[1]) for row in rows), default=0)
        lines = [f"{title:18}{middle:{width}}  {verdict}".rstrip() for title, middle, verdict in rows]
        rule = "-" * max(map(len, lines), default=0)
        notes = self._notes + ["* Not every peer was timed."] * ("met*" in self._targets)
        summary = f"{len(self.failures)} failed; {len(self.not_run)} skipped for lack of time"
        if self._targets:
            summary += f"; {sum(each.startswith('met') for each in self._targets)} of {len(self._targets)} targets met"
        summary += " in a REHEARSAL, which says nothing of a GPU." if self._is_rehearsal else "."
        return "\n".join([self._heading, rule, *lines, rule, *notes, summary])
