"""What each of Paddle's ops means. Importing a module enters its rules."""

# ruff: noqa: F401, I001
# fmt: off
from eddy.paddle._rules import (
    activations, arrays, convolution, creation, elementwise, indexing, losses, norms, products, random, recurrent,
    reductions, resampling, shapes,
)
from eddy.paddle._rules.table import RULES

__all__ = ["RULES"]
