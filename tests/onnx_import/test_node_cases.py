"""ONNX's own node tests, and what docs/onnx.md says about them."""

import re

import onnx
import pytest
from tests.harness.checkout import ROOT

import eddy

from . import node_cases

PAGE = ROOT / "docs/onnx.md"
EDDY_DTYPES = {"BOOL", "INT8", "UINT8", "INT32", "INT64", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"}


def has_eddy_dtypes(model):
    text = "".join(str(each.type) for each in (*model.graph.input, *model.graph.output))
    return {onnx.TensorProto.DataType.Name(int(n)) for n in re.findall(r"elem_type: (\d+)", text)} <= EDDY_DTYPES


@pytest.fixture(scope="module")
def refusals(client):
    """For each case, what it is refused for. That is nothing if it passes, and None if it goes wrong."""
    found = {}
    for name in node_cases.names():
        try:
            node_cases.check(name, client)
            found[name] = []
        except eddy.UnsupportedOpsError as error:
            found[name] = list(error.counts)
        except Exception as error:
            print(name, error)
            found[name] = None
    return found


def test_every_case_passes_or_is_refused_by_name(refusals):
    assert [name for name, refused in refusals.items() if refused is None] == []


def test_the_page_counts_the_cases(refusals):
    counted = [name for name in refusals if has_eddy_dtypes(node_cases.model_of(name))]
    passed = sum(refusals[name] == [] for name in counted)
    assert passed >= 0.9 * len(counted)
    version = ".".join(onnx.__version__.split(".")[:2])
    claim = f"Of the {len(refusals):,} node tests of onnx {version}, {len(counted):,} have only Eddy's dtypes, and "
    assert f"{claim}{passed:,} of those pass." in " ".join(PAGE.read_text().split())


def test_the_page_lists_the_ops_that_are_missing_or_that_a_case_is_refused_for(refusals):
    version = onnx.defs.onnx_opset_version()
    missing = set()
    for op in {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}:
        graph = onnx.helper.make_graph([onnx.helper.make_node(op, [], [])], op, [], [])
        if not eddy.onnx.backend.is_compatible(
            onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", version)])
        ):
            missing.add(op)
    section = PAGE.read_text().partition("## What is refused")[2]
    (row,) = (line for line in section.splitlines() if line.startswith("| Ops |"))
    assert row.split("`")[1].split() == sorted(missing)
    refused = {each.split()[0] for listed in refusals.values() for each in listed or () if "(dtype " not in each}
    unlisted = {op for op in refused - missing if f"`{op.rpartition('.')[0] or op}`" not in section}
    assert unlisted == set()
