"""Draws. They follow the program's key, and not Paddle's seeds."""

from __future__ import annotations

import eddy
from eddy import random
from eddy._dtypes import float32
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor
from eddy.paddle._dtypes import dtype_named
from eddy.paddle._rules.settings import Integers, Scalar, chosen, one_int, scalar, sizes
from eddy.paddle._rules.table import rule


@rule("dropout", ignoring=("is_test", "seed", "fix_seed"))
def _dropout(x: Tensor, seed_tensor: Tensor | None, p: Scalar, *, mode: str, key: Tensor | None = None) -> Tensor:
    rate = scalar(p, x.dtype)
    y = x if key is None else random.dropout(key, x, rate)
    return y if chosen({"upscale_in_train": True, "downgrade_in_infer": False}, mode, "mode") else y * (1 - rate)


@rule("rrelu", ignoring=("is_test",))
def _rrelu(x: Tensor, *, lower: float, upper: float, key: Tensor | None = None) -> Tensor:
    slope = (lower + upper) / 2 if key is None else random.uniform(key, x.shape, x.dtype, lower, upper)
    return eddy.where(x >= 0, x, slope * x)


@rule("uniform", ignoring=("seed",))
def _uniform(shape: Integers, min: Scalar, max: Scalar, *, dtype: str, key: Tensor) -> Tensor:
    element = dtype_named(dtype)
    return random.uniform(key, sizes(shape), element, scalar(min, element), scalar(max, element))


@rule("gaussian", ignoring=("seed",))
def _gaussian(shape: Integers, *, mean: float, std: float, dtype: str, key: Tensor) -> Tensor:
    draws = random.normal(key, sizes(shape), dtype_named(dtype))
    return draws if (mean, std) == (0, 1) else draws * std + mean


@rule("randint")
def _randint(shape: Integers, *, low: int, high: int, dtype: str, key: Tensor) -> Tensor:
    return random.integers(key, sizes(shape), low, high, dtype_named(dtype))


@rule("randperm")
def _randperm(*, n: int, dtype: str, key: Tensor) -> Tensor:
    return eddy.astype(random.permutation(key, n), dtype_named(dtype))


@rule("bernoulli")
def _bernoulli(x: Tensor, *, key: Tensor) -> Tensor:
    return eddy.astype(random.bernoulli(key, eddy.astype(x, float32)), x.dtype)


@rule("multinomial")
def _multinomial(x: Tensor, num_samples: Integers, *, replacement: bool, key: Tensor) -> Tensor:
    count = one_int(num_samples, "num_samples")
    if count > 1 and not replacement:
        raise Unsupported("several samples without replacement")
    return random.categorical(key, eddy.broadcast_to(eddy.log(x)[..., None, :], (*x.shape[:-1], count, x.shape[-1])))
