"""Reads the graph in a model's JSON file, which is a program of Paddle's IR."""

from __future__ import annotations

import itertools
import json
import keyword
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from eddy._importing.errors import bad_model
from eddy._importing.files import read_bytes

NEWEST_VERSION = 4
# The id of an operand or a result that is left out.
ABSENT = 0

_DIALECTS = {"0": "builtin.", "1": "", "2": "cf.", "3": "custom_op.", "4": "pd_dist."}
_NOT_FINITE = {"NAN": float("nan"), "INF": float("inf"), "-INF": float("-inf")}
# These say where an op came from, or where and by which library it runs.
_IRRELEVANT = {
    *("struct_name", "op_callstack", "op_namescope", "op_role", "origin_id", "chunk_id", "sym_shape_str"),
    *("place", "op_device", "use_cudnn", "use_mkldnn", "use_onednn", "stop_gradient", "persistable"),
}


class Type(NamedTuple):
    """As the file declares it. Past a loop or a list, that is often not what the value will have.

    Attributes:
        kind: "dtensor", "dense_tensor_array", "vec", or what else the file says.
        dtype: The name in the file, such as "ui8".
        parts: For a "vec", the types in it.
    """

    kind: str
    dtype: str = ""
    shape: tuple[int | None, ...] = ()
    parts: tuple[Type, ...] = ()


class Variable(NamedTuple):
    id: int
    type: Type
    is_stopped: bool = False
    is_persistable: bool = False


@dataclass(frozen=True, eq=False)
class Op:
    """
    Attributes:
        name: With its dialect, unless that is pd_op. A parameter is a "parameter", with a name and `trainable`.
        number: Its place among the file's ops, from 1. It stands in for a line number.
    """

    name: str
    number: int
    operands: list[int]
    results: list[Variable]
    attributes: dict[str, Any]
    blocks: list[Block]


class Block(NamedTuple):
    arguments: list[Variable]
    ops: list[Op]
    yielded: list[int]

    def walk(self) -> Iterator[Op]:
        """Every op at any depth, each after those inside it."""
        for op in self.ops:
            for block in op.blocks:
                yield from block.walk()
            yield op


def is_name(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and name != "" and name.isprintable()


def read_graph(path: Path) -> Block:
    data = read_bytes(path)
    try:
        document = json.loads(data)
    except ValueError as error:
        raise bad_model(path, f"it is cut short, or is not JSON ({error})") from None
    except RecursionError:
        raise bad_model(path, "it is nested too deeply") from None
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise bad_model(path, "it is JSON, but not a program that Paddle saved")
    if header.get("version") not in range(NEWEST_VERSION + 1):
        raise bad_model(path, f"its format has version {header.get('version')!r}; Eddy reads up to {NEWEST_VERSION}")
    try:
        body = _block(document["program"]["regions"][0], itertools.count(1))
        _check_scopes(body, set(), set())
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise bad_model(path, f"its graph is malformed ({type(error).__name__}: {error})") from None
    except RecursionError:
        raise bad_model(path, "it is nested too deeply") from None
    return body


def _block(region: Any, numbers: Iterator[int]) -> Block:
    # An `if` without results may have no block for its second branch.
    if not region["blocks"]:
        return Block([], [], [])
    (block,) = region["blocks"]
    ops = [_op(op, numbers) for op in block["ops"]]
    yielded = ops.pop().operands if ops and ops[-1].name == "cf.yield" else []
    return Block([Variable(_exactly(int, each["#"]), _type(each["TT"])) for each in block["args"]], ops, yielded)


def _op(op: Any, numbers: Iterator[int]) -> Op:
    number = next(numbers)
    if op["#"] == "p":
        is_persistable, is_stopped, is_trainable = map(bool, op.get("OA", [1, 0, 1]))
        result = Variable(_exactly(int, op["O"]["%"]), _type(op["O"]["TT"]), is_stopped, is_persistable)
        return Op("parameter", number, [], [result], {"name": op["A"][3], "trainable": is_trainable}, [])
    dialect, name = op["#"].split(".", 1)
    flags = _attributes(op.get("OA", []))
    stopped, persistable = ([*flags.get(key, []), *[False] * len(op["O"])] for key in ("stop_gradient", "persistable"))
    results = [
        Variable(_exactly(int, each["%"]), _type(each["TT"]), bool(stopped[i]), bool(persistable[i]))
        for i, each in enumerate(op["O"])
    ]
    return Op(
        _DIALECTS.get(dialect, f"{dialect}.") + name,
        number,
        [_exactly(int, each["%"]) for each in op["I"]],
        results,
        {key: value for key, value in _attributes(op["A"]).items() if key not in _IRRELEVANT},
        [_block(region, numbers) for region in op.get("regions", [])],
    )


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, but found {type(value).__name__}")
    return value


def _type(type: Any) -> Type:
    kind = type["#"].partition(".t_")[2]
    if kind == "vec":
        return Type(kind, parts=tuple(map(_type, type["D"])))
    if kind not in ("dtensor", "dense_tensor_array"):
        return Type(kind)
    element, dims, *_ = type["D"]
    if not all(_exactly(int, dim) < 2**63 for dim in dims):
        raise ValueError("a size is too large")
    return Type(kind, element["#"].partition(".t_")[2], tuple(None if dim < 0 else dim for dim in dims))


def _attributes(attributes: Any) -> dict[str, Any]:
    """By names that a rule's parameters can have."""
    named = {_exactly(str, each["N"]): _attribute(each["AT"]) for each in attributes}
    return {f"{name}_" if keyword.iskeyword(name) else name: value for name, value in named.items()}


def _attribute(attribute: Any) -> Any:
    if "VD" in attribute:
        return _NOT_FINITE[attribute["VD"]]
    if attribute["#"] == "0.a_array":
        return list(map(_attribute, attribute["D"]))
    return attribute["D"][1] if attribute["#"] == "1.a_scalar" else attribute.get("D")


def _check_scopes(block: Block, visible: set[int], defined: set[int]) -> None:
    """Each value is defined once, before its uses and in a block around them."""
    own: set[int] = set()

    def define(variables: list[Variable]) -> None:
        for id in (variable.id for variable in variables if variable.id != ABSENT):
            if id in defined:
                raise ValueError(f"value {id} is defined twice")
            for ids in (own, visible, defined):
                ids.add(id)

    def use(ids: list[int]) -> None:
        for id in ids:
            if id != ABSENT and id not in visible:
                raise ValueError(f"value {id} is used where it is not defined")

    define(block.arguments)
    for op in block.ops:
        use(op.operands)
        for inner in op.blocks:
            _check_scopes(inner, visible, defined)
        define(op.results)
    use(block.yielded)
    visible -= own
