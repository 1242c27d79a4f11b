"""Drops the ops that nothing needs. Most of those compute shapes, which rules have seen through."""

from __future__ import annotations

from eddy._tracing.graph import Region, Value

_EFFECTS = ("check", "emit")


def prune(region: Region, needed: set[Value]) -> None:
    """`needed` starts as the region's results, and gains all that they depend on."""
    kept = []
    for op in reversed(region.ops):
        if op.name in _EFFECTS or needed.intersection(op.results) or any(map(_has_effect, op.regions)):
            kept.append(op)
            needed.update(op.operands)
            for inner in op.regions:
                needed.update(inner.results)
                prune(inner, needed)
    region.ops[:] = reversed(kept)


def _has_effect(region: Region) -> bool:
    return any(op.name in _EFFECTS or any(map(_has_effect, op.regions)) for op in region.ops)
