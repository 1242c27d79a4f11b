"""Traces blocks of Python into the regions of an `if` or a `while`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from eddy._conversion import aliases
from eddy._conversion.heap import is_opaque
from eddy._conversion.merging import OF_BRANCHES, OF_LOOPS, Merge, Outcome
from eddy._conversion.snapshot import Snapshot
from eddy._conversion.variables import RUNNING, Variables
from eddy._errors import TraceError
from eddy._ops.control_flow import check
from eddy._tracing.graph import Region, current_graph
from eddy._tracing.promotion import to_tensor
from eddy._tracing.source_location import raised_at, type_error
from eddy._tracing.tensor import Tensor

Block: TypeAlias = Callable[[], object]
# Attributes of exceptions: a `raise` statement made it; it has left a traced block.
RAISED, ESCAPED = "_eddy_raised", "_eddy_escaped"
# What data can cause. Any other exception is a mistake, and is best seen at once.
_OF_DATA = (AssertionError, LookupError, ArithmeticError)
# A value that moves along a list shows one more place at each trace.
_PATIENT_TRACES = 4
_MOST_TRACES = 50


def _refuse_change(name: str, thing: object) -> TraceError:
    return type_error(
        f"this branch or loop depends on data, and changes `{name}`, a {type(thing).__name__}, which a program cannot "
        "do. Use tensors, lists and dicts; write a = a + b for an array's +=; and draw with eddy.random"
    )


def _trace(block: Block, region: Region, snapshot: Snapshot, variables: Variables) -> Outcome | Exception:
    """Leaves all as it was. An exception that is returned has become the failure of a run that gets there."""
    before, failure = variables.possible, None
    try:
        with region.graph.inside(region), snapshot.watching():
            try:
                with aliases.checked():
                    block()
            except Exception as error:
                if isinstance(error, TraceError) or not (isinstance(error, _OF_DATA) or hasattr(error, RAISED)):
                    setattr(error, ESCAPED, True)
                    raise
                failure = error
                check(False, f"{type(error).__name__}: {error}".removesuffix(": "))
                region.ops[-1] = region.ops[-1]._replace(location=raised_at(error))
    finally:
        outcome = Outcome(snapshot, snapshot.changes(), variables.possible)
        snapshot.restore(outcome.changes)
        variables.possible = before
    for entry in map(snapshot.entries.__getitem__, outcome.changes):
        if is_opaque(entry.thing):
            raise _refuse_change(entry.name, entry.thing)
    if snapshot.spoiled_by is not None:
        raise _refuse_change(*snapshot.spoiled_by)
    return failure or outcome


def _finish(region: Region, merge: Merge, outcome: Outcome | Exception) -> None:
    with region.graph.inside(region):
        region.graph.set_results(merge.pack(outcome if isinstance(outcome, Outcome) else None))


def branch(predicate: Tensor, blocks: Sequence[Block], variables: Variables) -> None:
    graph, snapshot = current_graph(), Snapshot([("", variables), *(("", block) for block in blocks)])
    regions = [Region(graph) for _ in blocks]
    outcomes = [_trace(block, region, snapshot, variables) for block, region in zip(blocks, regions, strict=True)]
    survivors = [outcome for outcome in outcomes if isinstance(outcome, Outcome)]
    merge = Merge(snapshot, variables, survivors, OF_BRANCHES)
    for region, outcome in zip(regions, outcomes, strict=True):
        _finish(region, merge, outcome)
    results = graph.add_typed("if", [predicate._value], regions, merge.types)
    if isinstance(failure := outcomes[0], Exception) and not survivors:
        raise failure
    merge.install(results)


def loop(more: Callable[[], Any], step: Block, variables: Variables) -> None:
    """`more` changes nothing, and is false after any jump.

    What the step changes is found by tracing it. It is traced again with that as its state, until nothing new shows.
    """
    graph, snapshot = current_graph(), Snapshot([("", variables), ("", more), ("", step)])
    outcomes = [Outcome(snapshot, {}, variables.possible)]
    merge = Merge(snapshot, variables, outcomes, OF_LOOPS)
    for count in range(_MOST_TRACES):
        body = Region(graph, merge.types)

        def trip(merge: Merge = merge, body: Region = body) -> None:
            merge.install(body.arguments)
            variables.narrow(RUNNING)
            step()

        outcome = _trace(trip, body, snapshot, variables)
        outcomes += [outcome] if isinstance(outcome, Outcome) else []
        earlier, merge = merge, Merge(snapshot, variables, outcomes, OF_LOOPS, is_thorough=count >= _PATIENT_TRACES)
        if merge.is_like(earlier):
            break
    else:
        raise type_error(
            "each trip of this loop changes what it carries; carry only tensors, numbers and lists of them"
        )
    _finish(body, merge, outcome)
    condition = Region(graph, merge.types)

    def decide() -> None:
        merge.install(condition.arguments)
        graph.set_results([to_tensor(more())._value])

    _trace(decide, condition, snapshot, variables)
    merge.install(graph.add_typed("while", merge.pack(outcomes[0]), [condition, body], merge.types))
