"""What the table counts as met, missed and failed."""

import pytest

from .table import Table
from .workers import Tally


def timed(seconds, agrees=True):
    return {"seconds": seconds, "distance": 0.0 if agrees else 0.5, "agrees": agrees}


def absent(state):
    return {"state": state, "detail": "the reason"}


def verdict(table, title):
    return next(line for line in str(table).splitlines() if line.startswith(f"{title} ")).rpartition("  ")[2]


@pytest.mark.parametrize(
    ("has_loop", "cells", "wanted", "fails"),
    [
        (True, {"PyTorch": timed(3), "JAX": timed(1.1)}, "met", False),
        (True, {"PyTorch": timed(3), "JAX": timed(1)}, "MISSED", False),
        (False, {"PyTorch": timed(0.9)}, "met", False),
        (False, {"PyTorch": timed(0.89)}, "MISSED", False),
        (True, {"PyTorch": timed(3), "JAX": absent("missing")}, "met*", False),
        (True, {"PyTorch": timed(3), "JAX": absent("FAILED")}, "met*", True),
        (True, {"PyTorch": absent("no time")}, "no peer", False),
        (True, {"PyTorch": timed(3), "JAX": timed(2, agrees=False)}, "FAILED", True),
        (True, {"Eddy": absent("no time"), "PyTorch": timed(3, agrees=False)}, "FAILED", True),
    ],
)
def test_a_target_is_judged_against_the_fastest_peer(has_loop, cells, wanted, fails):
    table = Table("", is_rehearsal=False)
    table.add_race("gru", has_loop, {"Eddy": timed(1)} | cells)
    assert (verdict(table, "gru"), bool(table.failures)) == (wanted, fails)


@pytest.mark.parametrize(
    ("outcomes", "wanted"),
    [
        (["passed", "set aside"], "ok"),
        (["passed"], "ok so far"),
        (["passed", "failed"], "FAILED"),
        (["set aside"], "FAILED"),
    ],
)
def test_checks_are_ok_only_if_some_passed_and_none_failed(outcomes, wanted):
    table = Table("", is_rehearsal=False)
    table.add_checks("programs", Tally(["a", "b"], {"ab"[i]: (each, "") for i, each in enumerate(outcomes)}))
    assert (verdict(table, "programs"), bool(table.failures)) == (wanted, wanted == "FAILED")
