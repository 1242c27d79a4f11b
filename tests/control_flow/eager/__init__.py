"""The oracle: Eddy's tracing interface, as far as tests use it, run at once on PyTorch in f64.

A test's function takes this package or `eddy` as its first argument, `e`. Nothing here imports Eddy.
"""

# ruff: noqa: F403
from . import random as random
from .control import *
from .differentiation import *
from .elementwise import *
from .functions import *
from .record import Record as Record
from .tensor import *
