"""Eddy's Python client: traces tensor programs, and runs and differentiates them on a server.

    program = eddy.trace(lambda x: eddy.sum(x * x), {"x": eddy.Spec("f64", ["n"])})
    with eddy.connect() as client:
        (total,), gradients = client.load(program).split(wrt=["x"]).value_and_grad({"x": [1.0, 2.0]})

Inside a traced function, names and arguments follow the Python array API standard.
"""

# ruff: noqa: I001
# fmt: off
import importlib as _importlib
import typing as _typing
from math import e, inf, nan, pi

from eddy import nn, optim, random
from eddy._client.client import Client, connect
from eddy._client.credentials import TLS
from eddy._client.jobs.contributions import Contribution
from eddy._client.jobs.dataset import Dataset, Ragged
from eddy._client.jobs.events import (
    CheckpointEvent, EvaluationEvent, GapEvent, JobEvent, RejectionEvent, RestoreEvent, SharingEvent, StateEvent,
    StepEvent,
)
from eddy._client.jobs.job import Job
from eddy._client.jobs.pipeline import Pipeline
from eddy._client.jobs.spec import Evaluation
from eddy._client.jobs.status import EvaluationReport, JobStatus, StepReport
from eddy._client.jobs.watch import Watch
from eddy._client.jobs.weights import Answer, ForwardAnswer, GradientAnswer, Snapshot
from eddy._client.loaded_program import LoadedProgram, SavedProgram
from eddy._client.profile import Profile, ProfileRow
from eddy._client.remote import RemoteArray, RemoteTensor
from eddy._client.server_info import GroupInfo, Quotas, ServerInfo
from eddy._client.sparse_rows import SparseRows
from eddy._client.split import Saved, SavedValue, Split
from eddy._client.stream import Stream
from eddy._dtypes import DType, bfloat16, bool_ as bool, float16, float32, float64, int32, int64, int8, uint8
from eddy._errors import (
    AbortedError, AlreadyExistsError, CancelledError, DataLossError, DeadlineExceededError, Error,
    FailedPreconditionError, InternalError, InvalidArgumentError, NotFoundError, OutOfRangeError, PermissionDeniedError,
    ResourceExhaustedError, TraceError, UnauthenticatedError, UnavailableError, UnimplementedError, UnsupportedOpsError,
)
from eddy._functions.default_client import default_client
from eddy._functions.function import Function, function
from eddy._functions.gradient_check import GradientMismatchError, check_grad
from eddy._functions.transforms import grad, jacobian, value_and_grad
from eddy._ops.attention import attention
from eddy._ops.control_flow import check, cond, emit, stop_gradient, switch
from eddy._ops.creation import (
    arange, asarray, empty, empty_like, eye, full, full_like, linspace, meshgrid, ones, ones_like, tril, triu, zeros,
    zeros_like,
)
from eddy._ops.custom_gradients import checkpoint, custom_vjp
from eddy._ops.differentiation import hvp, jvp, vjp
from eddy._ops.dtype_functions import astype, can_cast, finfo, iinfo, isdtype, result_type
from eddy._ops.elementwise import (
    clip, copysign, hypot, isinf, log10, log2, logaddexp, logical_and, logical_not, logical_or, logical_xor, positive,
    reciprocal, square, where,
)
from eddy._ops.indexing import take, take_along_axis
from eddy._ops.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from eddy._ops.loops import fori_loop, scan, while_loop
from eddy._ops.manipulation import (
    broadcast_arrays, broadcast_to, concat, expand_dims, flip, moveaxis, pad, permute_dims, reshape, roll, squeeze,
    stack, tile, unstack,
)
from eddy._ops.neural import (
    avg_pool1d, avg_pool2d, conv1d, conv2d, conv_transpose1d, conv_transpose2d, log_softmax, max_pool1d, max_pool2d,
    softmax,
)
from eddy._ops.primitives import (
    abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or,
    bitwise_right_shift, bitwise_xor, ceil, cos, cosh, divide, equal, erf, exp, expm1, floor, floor_divide, greater,
    greater_equal, isfinite, isnan, less, less_equal, log, log1p, maximum, minimum, multiply, negative, not_equal, pow,
    relu, remainder, round, sigmoid, sign, signbit, sin, sinh, sqrt, subtract, tan, tanh, trunc,
)
from eddy._ops.random import dropout
from eddy._ops.reductions import (
    all, any, count_nonzero, cumulative_prod, cumulative_sum, diff, logsumexp, max, mean, min, prod, std, sum, var,
)
from eddy._ops.searching import (
    argmax, argmin, argsort, nonzero, repeat, searchsorted, sort, top_k, unique_all, unique_counts, unique_inverse,
    unique_values,
)
from eddy._ops.segments import ragged, segment_ids, segment_max, segment_mean, segment_sum
from eddy._ops.slicing import dynamic_slice, dynamic_update_slice
from eddy._program import Program
from eddy._specs import ArraySpec, Spec
from eddy._tracing.tensor import Tensor, TensorLike
from eddy._tracing.tensor_array import TensorArray
from eddy._trace import trace
from eddy._version import __version__

newaxis = None

__all__ = [
    "TLS", "AbortedError", "AlreadyExistsError", "Answer", "ArraySpec", "CancelledError", "CheckpointEvent", "Client",
    "Contribution", "DType", "DataLossError", "Dataset", "DeadlineExceededError", "Error", "Evaluation",
    "EvaluationEvent", "EvaluationReport", "FailedPreconditionError", "ForwardAnswer", "Function", "GapEvent",
    "GradientAnswer", "GradientMismatchError", "GroupInfo", "InternalError", "InvalidArgumentError", "Job", "JobEvent",
    "JobStatus", "LoadedProgram", "NotFoundError", "OutOfRangeError", "PermissionDeniedError", "Pipeline", "Profile",
    "ProfileRow", "Program", "Quotas", "Ragged", "RejectionEvent", "RemoteArray", "RemoteTensor",
    "ResourceExhaustedError", "RestoreEvent", "Saved", "SavedProgram", "SavedValue", "ServerInfo", "SharingEvent",
    "Snapshot", "SparseRows", "Spec", "Split", "StateEvent", "StepEvent", "StepReport", "Stream", "Tensor",
    "TensorArray", "TensorLike", "TraceError", "UnauthenticatedError", "UnavailableError", "UnimplementedError",
    "UnsupportedOpsError", "Watch", "__version__", "abs", "acos", "acosh", "add", "all", "any", "arange", "argmax",
    "argmin", "argsort", "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "attention", "avg_pool1d",
    "avg_pool2d", "bfloat16", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "bool", "broadcast_arrays", "broadcast_to", "can_cast", "ceil", "check",
    "check_grad", "checkpoint", "clip", "concat", "cond", "connect", "conv1d", "conv2d", "conv_transpose1d",
    "conv_transpose2d", "copysign", "cos", "cosh", "count_nonzero", "cumulative_prod", "cumulative_sum", "custom_vjp",
    "default_client", "diff", "divide", "dropout", "dynamic_slice", "dynamic_update_slice", "e", "emit", "empty",
    "empty_like", "equal", "erf", "exp", "expand_dims", "expm1", "eye", "finfo", "flip", "float16", "float32",
    "float64", "floor", "floor_divide", "fori_loop", "full", "full_like", "function", "grad", "greater",
    "greater_equal", "hvp", "hypot", "iinfo", "inf", "int8", "int32", "int64", "isdtype", "isfinite", "isinf", "isnan",
    "jacobian", "jvp", "less", "less_equal", "linspace", "log", "log1p", "log2", "log10", "log_softmax", "logaddexp",
    "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp", "matmul", "matrix_transpose", "max",
    "max_pool1d", "max_pool2d", "maximum", "mean", "meshgrid", "min", "minimum", "moveaxis", "multiply", "nan",
    "negative", "newaxis", "nn", "nonzero", "not_equal", "ones", "ones_like", "optim", "pad", "permute_dims", "pi",
    "positive", "pow", "prod", "ragged", "random", "reciprocal", "relu", "remainder", "repeat", "reshape",
    "result_type", "roll", "round", "scan", "searchsorted", "segment_ids", "segment_max", "segment_mean", "segment_sum",
    "sigmoid", "sign", "signbit", "sin", "sinh", "softmax", "sort", "sqrt", "square", "squeeze", "stack", "std",
    "stop_gradient", "subtract", "sum", "switch", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile",
    "top_k", "trace", "tril", "triu", "trunc", "uint8", "unique_all", "unique_counts", "unique_inverse",
    "unique_values", "unstack", "value_and_grad", "var", "vecdot", "vjp", "where", "while_loop", "zeros", "zeros_like",
]


if _typing.TYPE_CHECKING:
    from eddy import aio as aio, onnx as onnx, paddle as paddle, torch as torch
else:
    def __getattr__(name: str) -> object:
        """These are imported on first use, since they are slow to import or need more packages."""
        if name in ("aio", "onnx", "paddle", "torch"):
            return _importlib.import_module(f"eddy.{name}")
        raise AttributeError(f"module 'eddy' has no attribute {name!r}")
