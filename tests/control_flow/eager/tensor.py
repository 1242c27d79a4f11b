"""Tensors, arrays, and the functions that make them."""

import torch

from .record import TWO_GREATEST, elements, note_edge, note_steps, note_ties

__all__ = ["Tensor", "TensorArray", "arange", "asarray", "astype", "full", "zeros", "zeros_like"]

_DTYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f32": torch.float32,
    "f64": torch.float64,
}


def _comparison(name):
    def compare(self, other):
        note_edge("comparison", self, other)
        return getattr(torch, name)(self, other)

    return compare


class Tensor(torch.Tensor):
    """Adds `x.at[key]`, and notes the edges of operators."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        """Passes the class on to results. PyTorch's default would add a node to the graph for each."""
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **(kwargs or {}))
        for each in result if isinstance(result, tuple | list) else [result]:
            if type(each) is torch.Tensor:
                each.__class__ = cls
        return result

    @property
    def at(self):
        return _Update(self)

    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, ["lt", "le", "gt", "ge", "eq", "ne"])
    __hash__ = torch.Tensor.__hash__

    def __floordiv__(self, other):
        if self.is_floating_point():
            note_steps("division", elements(self) / elements(other))
        return torch.div(self, other, rounding_mode="floor").detach()

    def __mod__(self, other):
        return self - (self // other) * other if self.is_floating_point() else torch.remainder(self, other)


class _Update:
    def __init__(self, target, key=None):
        self._target, self._key = target, key

    def __getitem__(self, key):
        return _Update(self._target, key)

    def _repeats(self):
        """Whether the key is a vector of positions, for which PyTorch leaves the meaning of a repeat open."""
        return isinstance(self._key, torch.Tensor) and self._key.ndim == 1 and self._key.dtype == torch.int64

    def _each(self, values):
        values = asarray(values, self._target.dtype).expand(self._target[self._key].shape)
        return zip(self._key.tolist(), values, strict=True)

    def set(self, values):
        updated = self._target.clone()
        for key, value in self._each(values) if self._repeats() else [(self._key, values)]:
            updated[key] = value
        return updated

    def add(self, values):
        updated = self._target.clone()
        for key, value in self._each(values) if self._repeats() else [(self._key, values)]:
            updated[key] = updated[key] + value
        return updated

    def max(self, values):
        """For a vector of positions."""
        rivals = [[row] for row in self._target]
        for position, value in self._each(values):
            rivals[position].append(value)
        stacks = [torch.stack(each) for each in rivals]
        for each in stacks:
            note_ties("scatter_max", each, 0, TWO_GREATEST)
        return torch.stack([each.amax(0) for each in stacks])


class TensorArray:
    def __init__(self, dtype, element_shape=(), *, depth=1, elements=()):
        self._element_shape = element_shape
        self.elements = tuple(elements)

    @staticmethod
    def unstack(x):
        return TensorArray("f64", x.shape[1:], elements=x)

    def _with(self, elements):
        return TensorArray("f64", self._element_shape, elements=elements)

    def size(self):
        return asarray(len(self.elements), "i64")

    def read(self, index):
        return self.elements[index]

    def write(self, index, x):
        if index == len(self.elements):
            return self.append(x)
        elements = list(self.elements)
        elements[index] = x
        return self._with(elements)

    def append(self, x):
        return self._with([*self.elements, x])

    def pop(self):
        return self._with(self.elements[:-1]), self.elements[-1]

    def stack(self):
        if self.elements:
            return torch.stack(self.elements)
        return zeros([0, *(size or 0 for size in self._element_shape)], "f64")


def map_leaves(function, tree):
    """Applies a function to each tensor or number in tuples, lists, dicts and arrays."""
    if isinstance(tree, TensorArray):
        return tree._with(map_leaves(function, tree.elements))
    if isinstance(tree, dict):
        return {key: map_leaves(function, item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return type(tree)(map_leaves(function, item) for item in tree)
    return None if tree is None else function(tree)


def leaves(tree):
    found = []
    map_leaves(found.append, tree)
    return found


def asarray(x, dtype):
    return torch.as_tensor(x, dtype=_DTYPES.get(dtype, dtype)).as_subclass(Tensor)


def astype(x, dtype):
    result = asarray(x, dtype)
    if not result.is_floating_point() and isinstance(x, torch.Tensor) and x.is_floating_point():
        note_steps("astype", x)
    return result


def arange(count, dtype="i64"):
    return asarray(torch.arange(int(count)), dtype)


def zeros(shape, dtype):
    return full(shape, 0, dtype)


def zeros_like(x):
    return torch.zeros_like(x)


def full(shape, value, dtype):
    return asarray(value, dtype).expand(tuple(shape)).clone()
