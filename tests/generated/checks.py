"""What is checked of each case. A failure is an AssertionError, or an error of Eddy's."""

import re
from dataclasses import dataclass, field

import numpy as np

import eddy

from ..control_flow.routes import TIMEOUT, Halves
from .case import LONG_EVERY
from .comparison import assert_close, assert_identical, assert_identical_but_for_zeros

# The costly checks are each made of one seed in so many. These share no factor with each other, nor with the three ways
# to declare sizes, so every combination comes up.
SPARSE_EVERY, OTHER_CALLS_EVERY, INNER_LOOP_BUDGETS_EVERY, HALVES_EVERY = 4, 7, 11, 13
AMPLE = 2**30


@dataclass
class Findings:
    """What the checks of one case came across.

    Attributes:
        ops: Those of the submitted program.
        exported_ops: Those of the halves, if they were exported.
        recomputed: For each order whose budgets were tried, whether one worked that cannot hold all that is saved.
    """

    ops: set = field(default_factory=set)
    exported_ops: set = field(default_factory=set)
    recomputed: dict = field(default_factory=dict)


@dataclass
class Passes:
    """What a forward and its backward gave."""

    outputs: tuple
    emits: list
    nbytes: int
    cotangents: list
    gradients: list


def ops_of(program):
    return {op.name for region in program.proto.regions for op in region.ops}


def ops_under_gradients(program):
    """The ops that lie inside a `vjp`, at any depth."""
    regions = program.proto.regions

    def within(op):
        return {name for i in op.regions for inner in regions[i].ops for name in (inner.name, *within(inner))}

    return {name for region in regions for op in region.ops if op.name == "vjp" for name in within(op)}


def check_case(client, case, reference, findings):
    program = case.trace()
    findings.ops = ops_of(program)
    # A budget on the gradient of a loop's gradient makes a program some hundred times as large.
    has_inner_loop = "while" in ops_under_gradients(program)

    def check_order(order, loaded, program, wanted, sparse, with_budgets):
        what = ["first order", "second order"][order - 1]
        splits = [loaded.split(case.wrt, sparse=sparse)]
        plain = run_passes(splits[0], case, wanted.cotangents)
        assert_close(plain.outputs, wanted.outputs, f"{what}: outputs")
        assert_close(plain.emits, reference.emits, f"{what}: emits")
        assert_close(_dense(case, plain.gradients, sparse), wanted.gradients, f"{what}: gradients")
        if with_budgets:
            least, findings.recomputed[order] = check_budgets(loaded, program, case, plain, sparse, what)
            splits.append(least)
        for split in splits if case.seed % HALVES_EVERY == 0 else []:
            _check_halves(client, split, case, wanted, sparse, what)
            findings.exported_ops |= ops_of(split.forward_program) | ops_of(split.backward_program)

    # The copy is what is differentiated, so that the rules of gradients have to survive both forms too.
    copy = check_round_trips(client, program, case.inputs)
    sparse = ["m", "table"] if case.seed % SPARSE_EVERY == 0 else []
    with_budgets = not has_inner_loop or case.seed % INNER_LOOP_BUDGETS_EVERY == 0
    check_order(1, copy, program, reference.first, sparse, with_budgets)

    gradient = case.trace(order=2)
    with_budgets = not has_inner_loop and case.seed % LONG_EVERY == 0
    check_order(2, client.load(gradient), gradient, reference.second, [], with_budgets)


def check_round_trips(client, program, inputs):
    """Takes a program through the text form and then the wire form, and returns the copy."""
    original = client.load(program)
    text = original.text()
    exported = client.load(text).export()
    assert exported.text == text, f"the text form changed from\n{text}\nto\n{exported.text}"
    copy = client.load(eddy.Program.from_bytes(exported.to_bytes()))
    assert (again := copy.text()) == text, f"the wire form changed the text from\n{text}\nto\n{again}"
    assert_identical(copy.run(inputs, timeout=TIMEOUT), original.run(inputs, timeout=TIMEOUT), "outputs of the copy")
    return copy


def run_passes(split, case, cotangents):
    forward = split.stream_forward(case.inputs, timeout=TIMEOUT)
    emits, nbytes, twice = list(forward), forward.saved.nbytes, case.seed % OTHER_CALLS_EVERY == 0
    backward = forward.saved.stream_backward(cotangents, retain=twice, timeout=TIMEOUT)
    repeated, gradients = list(backward), list(backward.gradients.values())
    assert not repeated, f"backward emits {repeated}"
    if twice:
        again = forward.saved.backward(cotangents, timeout=TIMEOUT)
        assert_identical(list(again.values()), gradients, "gradients of a second backward")
        outputs, by_name = split.value_and_grad(case.inputs, cotangents, timeout=TIMEOUT)
        assert_identical(outputs, forward.outputs, "outputs of value_and_grad")
        assert_identical_but_for_zeros(list(by_name.values()), gradients, "gradients of value_and_grad")
    return Passes(forward.outputs, emits, nbytes, cotangents, gradients)


def check_budgets(loaded, program, case, plain, sparse, what):
    """Holds budgets to `plain`, the passes without one. Returns the least one's split, and if that must recompute."""
    # To differentiate an inner gradient's schedule for a loop changes the order of sums. Nothing else changes a bit.
    inner = ops_under_gradients(program)
    compare_gradients = assert_close if "while" in inner else assert_identical_but_for_zeros
    compare_values = assert_close if {"while", "pullback"} <= inner else assert_identical

    def check(budget):
        split = loaded.split(case.wrt, budget, sparse=sparse)
        passes, within = run_passes(split, case, plain.cotangents), f"{what}, within {budget} bytes"
        assert passes.nbytes <= budget, f"{within}: {passes.nbytes} bytes are saved"
        compare_values(passes.outputs, plain.outputs, f"{within}: outputs")
        compare_values(passes.emits, plain.emits, f"{within}: emits")
        compare_gradients(passes.gradients, plain.gradients, f"{within}: gradients")
        return split

    try:
        least, split = 0, check(0)
    except eddy.ResourceExhaustedError as error:
        if error.reason != "MEMORY_BUDGET":
            raise
        least = int(re.search(r"needs (\d+) bytes", str(error))[1])
        split = check(least)
    must_recompute = least < plain.nbytes
    rng = np.random.default_rng([case.seed, 2])
    if must_recompute:
        check(int(rng.integers(least, plain.nbytes)) + 1)
    if rng.random() < 0.1:
        check(AMPLE)
    return split, must_recompute


def _dense(case, gradients, sparse):
    by_name = dict(zip(case.wrt, gradients, strict=True))
    for name in sparse:
        indices = by_name[name].indices
        assert (np.diff(indices, prepend=-1) > 0).all(), f"the rows of {name} do not rise from 0: {indices}"
        assert name != "table" or not (indices % 2).any(), f"rows of the table that nothing gathers: {indices}"
        by_name[name] = by_name[name].to_dense(len(case.inputs[name]))
    return list(by_name.values())


def _check_halves(client, split, case, wanted, sparse, what):
    halves = Halves(client, split)
    outputs, fed = halves.run_forward(case.inputs, wanted.cotangents)
    assert_close(outputs, wanted.outputs, f"{what}: exported forward")
    results = halves.backward.run(fed, timeout=TIMEOUT)
    gradients = dict(zip(case.wrt, results, strict=False))
    for name, indices in zip(sparse, results[len(case.wrt) :], strict=True):
        gradients[name] = eddy.SparseRows(indices, gradients[name])
    assert_close(_dense(case, gradients.values(), sparse), wanted.gradients, f"{what}: exported backward")
