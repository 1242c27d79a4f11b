"""Runs the node tests that ship in the onnx package.

python tests/onnx_import/node_cases.py 'conv|pool'      # those whose names match; -v adds tracebacks
"""

import collections
import re
import sys
import traceback
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import eddy
from eddy.onnx import backend

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
_READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def names(pattern=""):
    return sorted(path.name for path in FOLDER.iterdir() if re.search(pattern, path.name))


def model_of(name):
    return onnx.load(FOLDER / name / "model.onnx")


def _values(folder, prefix, declarations):
    for i, declaration in enumerate(declarations):
        message, convert = _READERS[declaration.type.WhichOneof("value")]
        yield convert(message.FromString((folder / f"{prefix}_{i}.pb").read_bytes()))


def assert_same(got, expected):
    """With the tolerances of ONNX's own runner."""
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert isinstance(got, list) and len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (got.dtype, got.shape, expected.shape)
        if got.dtype.kind in "biu":
            np.testing.assert_array_equal(got, expected)
        else:
            rtol = 2**-6 if got.dtype == eddy.bfloat16.dtype else 1e-3
            np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=1e-7)


def check(name, client):
    """Raises UnsupportedOpsError if the case is refused, and something else if it goes wrong."""
    model = model_of(name)
    prepared = backend.prepare(model, client=client)
    for folder in sorted((FOLDER / name).glob("test_data_set_*")):
        outputs = prepared.run(list(_values(folder, "input", model.graph.input)))
        assert_same(list(outputs), list(_values(folder, "output", model.graph.output)))


def main(arguments):
    tally = collections.Counter()
    with eddy.connect(threads=1) as client:
        for name in names("|".join(each for each in arguments if each != "-v")):
            try:
                check(name, client)
                tally["passed"] += 1
            except eddy.UnsupportedOpsError as error:
                tally["refused"] += 1
                print(f"refused {name}: {', '.join(error.counts)}")
            except Exception as error:
                tally["FAILED"] += 1
                print(f"FAILED {name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
                if "-v" in arguments:
                    traceback.print_exc(file=sys.stdout)
    print(dict(tally))


if __name__ == "__main__":
    main(sys.argv[1:])
