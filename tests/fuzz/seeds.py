"""The inputs that the fuzzers start from: the ops' tests, generated programs and the stored samples of the formats."""

import json
import random
from pathlib import Path

from tests.generated.case import random_case
from tests.ops.test_values_and_gradients import ROWS

import eddy

FORMATS = Path(__file__).parents[1] / "formats"
ROWS_AN_OP, GENERATED = 4, 60


def _loaded_programs(client):
    chooser, by_op = random.Random(0), {}
    for row in ROWS:
        by_op.setdefault(row.op, []).append(row)
    for rows in by_op.values():
        for row in chooser.sample(rows, min(len(rows), ROWS_AN_OP)):
            dtype = "f32" if "f32" in row.dtypes and chooser.random() < 0.6 else chooser.choice(sorted(row.dtypes))
            yield row.load(client, dtype, row.inputs(dtype), static=True)[0]
    for seed in range(GENERATED):
        yield client.load(random_case(seed).trace())
    yield client.load((FORMATS / "ir_v1.eddy").read_text())


def text():
    with eddy.connect() as client:
        for loaded in _loaded_programs(client):
            yield loaded.text().encode()


def program():
    with eddy.connect() as client:
        for index, loaded in enumerate(_loaded_programs(client)):
            message = loaded.export().proto
            for op in (op for region in message.regions for op in region.ops):
                if index % 4:
                    op.ClearField("location")
                # Stated types would contradict most mutations.
                for result in op.results:
                    result.ClearField("type")
            yield index.to_bytes(4, "little") + message.SerializeToString(deterministic=True)


def checkpoint():
    for path in sorted(FORMATS.glob("state_*/tensors/*")):
        yield path.read_bytes()
    for dtype, width in {"BOOL": 1, "I8": 1, "U8": 1, "I32": 4, "I64": 8, "F16": 2, "BF16": 2, "F64": 8}.items():
        header = json.dumps({"x": {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * width]}}).encode()
        yield len(header).to_bytes(8, "little") + header + bytes(range(6 * width))
