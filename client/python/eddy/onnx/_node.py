"""What a rule receives, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from eddy._dtypes import Array
from eddy._importing import known
from eddy._tracing.tensor import Size, Tensor
from eddy.onnx._values import Declared


@dataclass(frozen=True)
class Subgraph:
    """A graph that is an attribute, with the types that it declares and the names of its nodes' ops.

    `run(inputs, trip)` traces it. In a loop, `trip` keeps the draws of one trip apart from another's.
    """

    inputs: Sequence[Declared]
    outputs: Sequence[Declared]
    ops: Sequence[str]
    run: Callable[[Sequence[Any], Tensor | None], list[Any]]


@dataclass(frozen=True)
class Node:
    """One use of an op. It has been checked against the op's schema: required inputs and attributes are there.

    Attributes:
        op: The op's name.
        version: The opset that the model, or the function around the node, imports.
        inputs: Their values, with None for one that is left out. Those left out at the end may be missing.
        attributes: By name, with the schema's defaults. Each is an int, a float, a str, a NumPy array, a `Subgraph`,
            a `TypeProto`, or a list of those. `node["axis"]` reads one, and `node.get("pads")` one without a default.
        output_count: How many outputs there are, up to the last that has a name.
        new_key: Gives a random key that no other draw has.
        producer: The tool that wrote the model.
    """

    op: str
    version: int
    inputs: Sequence[Any]
    attributes: Mapping[str, Any]
    output_count: int
    new_key: Callable[[], Tensor]
    producer: str

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def has(self, index: int) -> bool:
        """Whether this input is given."""
        return index < len(self.inputs) and self.inputs[index] is not None

    def tensor(self, index: int) -> Tensor:
        value = self.inputs[index] if self.has(index) else None
        if not isinstance(value, Tensor):
            raise ValueError(f"input {index} must be a tensor")
        return value

    def optional(self, index: int) -> Tensor | None:
        return self.tensor(index) if self.has(index) else None

    def tensors(self) -> list[Tensor]:
        """All the inputs, of which none may be left out."""
        return [self.tensor(index) for index in range(len(self.inputs))]

    def constant(self, index: int, what: str) -> Array:
        """An input that must be known at import. If it is not, the op is refused."""
        return known.required_constant(self.tensor(index), what)

    def ints(self, index: int, what: str) -> list[int]:
        """The elements of such an input."""
        return [int(each) for each in self.constant(index, what).flat]

    def sizes(self, index: int) -> list[Size]:
        """The elements of a small integer input: ints where they are known, and else i64[] tensors."""
        return list(known.sizes(self.tensor(index)))


# A rule returns its one output, or a tuple or list of at least `output_count`. It raises `Unsupported` for what it does
# not implement, and ValueError for a node that is malformed.
Rule: TypeAlias = Callable[[Node], Any]
