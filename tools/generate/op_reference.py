"""docs/ops.md."""

import itertools

from sources import NOTICE, Row, Sources

INTRODUCTION = """\
# Ops

Every op of version {version} of the IR. [ir.md](ir.md) explains programs and types, and [python.md](python.md) the
functions that trace to these ops.

An op never promotes dtypes. Its dtype is that of its first data or array operand, and must be in the set under
"Dtypes". Results have that dtype unless the column shows another after an arrow.

| Set | Dtypes |
|---|---|
{sets}

An operand followed by `...` is repeated; where an op has two such, they are equally many.

| Kind of operand | Meaning |
|---|---|
| none shown | A tensor of the op's dtype |
| mask | A `bool` tensor |
| index | An `i64` tensor of positions |
| offset | An `i64[]` position |
| size | An `i64[]` size |
| array | An array |
| element | What the first operand is an array of |
| any | A tensor or an array |

An attribute followed by `?` may be left out. It is then false, or 1, or for a list what the op's description says.

| Trait | Meaning |
|---|---|
| composite | Lowered to other ops at load |
| effect | Never dropped, repeated or reordered |
| no gradient | No gradient passes through it, even between floats |
| plumbing | Written by autodiff and lowering rather than by people |
"""


def generate(sources: Sources) -> dict[str, str]:
    sets = {op["dtype_set"]: " ".join(op["dtypes"]) for op in sources.ops}
    set_rows = "\n".join(f"| {name} | `{dtypes}` |" for name, dtypes in sets.items())
    lines = [f"<!-- {NOTICE} -->", INTRODUCTION.format(version=sources.ir_version, sets=set_rows)]
    groups = list(dict.fromkeys(op["group"] for op in sources.ops))
    ordered = sorted(sources.ops, key=lambda op: groups.index(op["group"]))
    for group, ops in itertools.groupby(ordered, key=lambda op: op["group"]):
        header = ["| Op | Operands | Attributes | Dtypes | Description |", "|---|---|---|---|---|"]
        lines += [f"## {group}", "", *header, *map(_row, ops), ""]
    return {"docs/ops.md": "\n".join(lines)}


def _row(op: Row) -> str:
    operands = [
        f"`{o['name']}{'...' * o['variadic']}`" + ("" if o["kind"] == "data" else f" ({o['kind']})")
        for o in op["operands"]
    ]
    attributes = [f"`{use['name']}{'' if use['required'] else '?'}` ({use['kind']})" for use in op["attributes"]]
    result = {"same": "", "attribute": " → `dtype`"}.get(op["result_dtype"], f" → `{op['result_dtype']}`")
    summary = op["summary"].replace("|", r"\|").replace("*", r"\*").replace("<", r"\<")
    traits = f" *({', '.join(op['traits']).replace('_', ' ')})*" if op["traits"] else ""
    cells = [f"`{op['name']}`", ", ".join(operands), ", ".join(attributes), op["dtype_set"] + result, summary + traits]
    return f"| {' | '.join(cells)} |"
