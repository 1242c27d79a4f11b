"""A converted function does what Python does with the same text. The oracle is that text, run on NumPy."""

import argparse
import collections
import contextlib
import copy
import dataclasses
import functools
import math
import types

import numpy as np
import pytest

import eddy

CASES = []
VECTORS = [[0.5], [-1.0, 2.0], [3.0, -0.25, 7.0, 1.5], [-2.0, -3.0, -0.5], [12.0, 1.0, 1.0, 0.0, 4.0]]
SCALE = 3.0


def case(function):
    CASES.append(function)
    return function


def xp(x):
    return x.__array_namespace__()


@case
def a_variable_that_is_set_just_before_a_break(v):
    x = abs(v[0])
    while True:
        x = x * 2
        if x > 20:
            found = x - 20
            break
    return found


@case
def a_variable_that_only_the_side_which_goes_on_sets(v):
    if v[0] < 0:
        return v[0], -1
    y = v * 2
    return y[-1], 1


@case
def a_search_with_an_else(v):
    for i, x in enumerate(v):
        if x > 2.5:
            where = i
            break
    else:
        where = -1
    return where


@case
def a_break_in_an_else_leaves_the_outer_loop(v):
    total = 0.0
    for x in v:
        for y in v:
            if y > x:
                break
        else:
            break
        total += x
    return total


@case
def a_return_from_two_loops(v):
    for i in range(len(v)):
        for j in range(i):
            if v[i] + v[j] > 5:
                return i, j
    return -1, -1


@case
def and_and_or_give_an_operand_and_skip_the_other(v):
    n = len(v)
    return (n > 2 and v[2] > 0), (v[-1] * 0 or v[0]), (n - 1 and 7), not v[0] > 0, (n < 2 or 0 < v[1] < 3)


@case
def numbers_have_pythons_precision_and_kinds(v):
    total, count = 0, 0
    for i in range(1, len(v) + 1):
        total += 0.1 / i + math.sqrt(i) * math.log(i, 2) + i // 2 - (-i) % 3
        count += (i > 1) + (i > 2)
    return total, count, 1 / v.shape[0], int(-v[0] * 1.7), round(float(v[0])), math.floor(v[0]), isinstance(count, int)


@case
def a_number_takes_a_tensors_dtype(v):
    narrow = xp(v).astype(v, xp(v).float32)
    for i in range(len(v)):
        narrow = narrow + i * 0.25
    return narrow


@case
def a_walrus_in_a_condition(v):
    x = abs(v[0]) + 1
    while (y := x * 1.5) < 30 and (x := y) > 0:
        pass
    return x, y


@case
def a_list_is_shared_by_all_its_names(v):
    def note(log, x):
        if x > 0:
            log.append(x)

    first = second = []
    holder = {"log": first}
    for x in v:
        note(first, x)
        holder["log"] += [x * 2]
    return second, len(holder["log"]), isinstance(second, list)


@case
def a_stack(v):
    stack, total = [(0, len(v))], 0.0
    while stack:
        low, high = stack.pop()
        if high - low == 1:
            total = total * 0.5 + v[low]
        else:
            stack.extend([(low, (low + high) // 2), ((low + high) // 2, high)])
    return total


@case
def a_list_that_grows_while_a_loop_runs_over_it(v):
    queue = list(v)
    for x in queue:
        if x > 2:
            queue.append(x / 2)
    return queue


@case
def a_list_that_is_empty_on_the_first_trip(v):
    sums = []
    for i, x in enumerate(v):
        sums.append(sums[-1] + x if i > 0 else x)
    return sums, sums[1:], sums[:-1], sums[::-1], [0.0] + sums + sums, max(sums), min(sums), sum(sums)  # noqa: RUF005


@case
def a_list_of_numbers_comes_to_hold_tensors_of_several_sizes(v):
    history, prefixes = [0], []
    for i in range(len(v)):
        history.append(v[i])
        prefixes.append(v[: i + 1])
    return history, xp(v).concat(prefixes), xp(v).stack([v * x for x in v], axis=1)


@case
def comprehensions_and_quantifiers(v):
    doubled = [x * k for x in v for k in (1, 2)]
    pairs = [a - b for a, b in zip(v, reversed(v), strict=True)]
    return doubled, pairs, any(x > 5 for x in v), all(x < 0 for x in v), any([v[0] > 1, False]), max(v), min(v[0], 1)


@case
def a_comprehension_with_a_filter(v):
    return (
        [x * 2 for x in v if x > 0 if x < 10],
        sum(1 for x in v if x < 0),
        [k + y for k in (1, 2, 3) if v[0] > k for y in v],
    )


@case
def a_traced_index_into_pythons_sequences(v):
    table, counts = np.array([10.0, 20.0, 30.0]), [0, 0]
    total = 0.0
    for i, x in enumerate(v):
        counts[int(x > 0)] += 1
        total += table[i % 3] + (1.0, 2.0)[i % 2]
    return total, counts


@case
def attributes_and_items_are_changed_in_place(v):
    box, stats = types.SimpleNamespace(total=0.0), {"seen": 0, "range": [0.0, 0.0]}
    alias = box
    for x in v:
        box.total += x
        stats["seen"] += 1
        if x > stats["range"][1]:
            stats["range"][1] = x
    return alias.total, stats


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    label: str = "point"


@case
def containers_are_carried_and_chosen(v):
    point, weights = Point(0.0, 1.0), {"a": v, "b": (v[0], None)}
    for x in v:
        point = Point(point.y, point.x + x) if x > 0 else point
        weights = {"a": weights["a"] + x, "b": (weights["b"][0] * 2, None)}
    return point, weights["a"], weights["b"]


@case
def a_closure_sets_a_variable_of_its_maker(v):
    total = 0.0

    def add(x):
        nonlocal total
        if x > 0:
            total += x * SCALE

    for x in v:
        add(x)
    return total


class Base:
    def step(self, x):
        return x + 1 if x > 0 else x


class Counter(Base):
    def __init__(self):
        self.__calls = 0

    def step(self, x):
        if x < 5:
            self.__calls += 1
            return super().step(x)
        return x

    def __call__(self, x, factor):
        return self.step(x) * factor if self.__calls < 3 else x


@case
def methods_callable_objects_and_partials(v):
    doubled = functools.partial(Counter(), factor=2)
    return [doubled(x) for x in v]


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


@case
def recursion_on_pythons_values(v):
    clip, grow = (lambda x: x if x < 2 else 2.0), (lambda x: x if x > 0 else -x)
    return power(clip(v[0]), 3), grow(v[0])


@case
def pythons_loop_over_objects_with_a_traced_break(v):
    x = v[0]
    for function in [abs, lambda x: x * 3, lambda x: x - 1]:
        if x > 5:
            break
        x = function(x)
    return x


@case
def a_long_range_with_a_traced_break(v):
    x = abs(v[0])
    for i in range(10**9):  # noqa: B007
        if x > 1000:
            break
        x = x * 1.1
    return x, i


@case
def try_with_match_and_del(v):
    def evens(n):
        yield from range(0, n, 2)

    log = []
    for kind in ["one", "two", "three"]:
        try:
            if kind == "two":
                continue
            with contextlib.suppress(KeyError):
                log.append({"one": 1}[kind])
            if kind == "three":
                raise ValueError(kind)
        except ValueError as error:
            log.append(len(str(error)))
        else:
            log.append(-1)
        finally:
            log.append(0)
    match {"size": len(log)}:
        case {"size": size} if size > 1:
            y: float = v[0] if v[0] > 0 else size
        case _:
            y = 0.0
    del size
    return y, log, list(evens(5))


@case
def a_numpy_array_is_added_to(v):
    total = np.zeros(2)
    for x in v:
        total += x
    low, high = total * np.array([1, 2])
    return total, low, high


@case
def libraries_containers_are_changed_in_place(v):
    options, table = argparse.Namespace(rate=1.0, steps=0), collections.OrderedDict(z=0.0, a=v[0], b=v[-1], c=v[0])
    del table["z"]
    for x in v:
        options.steps += 1
        if x > 2:
            options.rate = 0.1
    for key in table:
        if table[key] > 0:
            table[key] = table[key] * 2
    return options.rate, options.steps, table


@case
def a_list_is_repeated(v):
    return [7] * (4 - len(v)), len(v) * [0.5, 1.0]


class Buffer:
    def __init__(self):
        self.items = []

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.items[i] if self else -1.0

    @property
    def count(self):
        return len(self.items)


@case
def an_objects_length_truth_items_and_properties(v):
    buffer = Buffer()
    for x in v:
        if x > 0:
            buffer.items.append(x)
    return len(buffer), bool(buffer), buffer.count, buffer[-1], list(map(len, [buffer.items]))


@case
def a_container_that_nothing_else_holds_may_be_changed_after_a_loop(v):
    sums, items = {"total": 0.0}, []
    for x in v:
        sums, items = {"total": sums["total"] + x}, items + [x]  # noqa: RUF005
    sums["total"] *= 2
    items.append(v[0])
    return sums, items


@case
def a_ring_buffer(v):
    ring = [0.0] * 64
    for x in v:
        ring = ring[1:] + [x]  # noqa: RUF005
    return ring[-3:]


@case
def asking_for_identity_type_and_membership(v):
    n, is_long = len(v), len(v) > 2
    kinds = is_long is True, type(n) is int, np.isscalar(n), isinstance(v, np.ndarray)
    return kinds, n in (1, 3), n not in {2}, v.shape == (v * 2).shape, v.shape != (2,), divmod(n, 2), n**-1


@case
def items_of_numpy_are_added_to_and_copied(v):
    sums = {"w": np.zeros(2)}
    for x in v:
        print(f"{x:.3f} of {len(v)}")
        sums["w"] += x
    return copy.deepcopy(sums)


@case
def a_nan_wins_only_if_it_is_first_and_an_empty_sum_is_0(v):
    return max([math.nan if x < 0 else x for x in v]), v + sum(v * x for x in v if x > 0)


def assert_same(found, wanted):
    if isinstance(wanted, list | tuple | dict | Point):
        assert type(found) is type(wanted)
        parts = [dataclasses.astuple(x) if isinstance(x, Point) else x for x in (found, wanted)]
        parts = [list(x.items()) if isinstance(x, dict) else x for x in parts]
        for a, b in zip(*parts, strict=True):
            assert_same(a, b)
    elif wanted is None or isinstance(wanted, str):
        assert found == wanted
    else:
        np.testing.assert_allclose(found, wanted, rtol=1e-14)
        assert not isinstance(wanted, np.ndarray | np.floating) or np.asarray(found).dtype == wanted.dtype


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_it_gives_what_python_gives(function):
    converted = eddy.function(function)
    for vector in map(np.array, VECTORS):
        assert_same(converted(vector), function(copy.copy(vector)))
    assert converted.program(vector).inputs["v"].shape == (None,)


def test_control_flow_on_pythons_values_leaves_no_trace():
    @eddy.function
    def f(x, names):
        for name in names:
            if name == "skip":
                continue
            while len(name) > 1:
                x, name = eddy.sin(x), name[1:]
        return x

    (body,) = f.program(1.0, ["abc", "skip", "de"]).proto.regions
    assert [op.name for op in body.ops] == ["sin"] * 3


def test_functions_that_are_passed_to_eddys_are_converted():
    @eddy.function
    def f(xs):
        return eddy.scan(lambda carry, x: leaky(carry + x), 0.0, xs)[1], eddy.grad(lambda x: leaky(x)[0])(xs[0])

    ys, slope = f(np.array([-1.0, 3.0]))
    assert (ys.tolist(), slope) == ([-0.1, 2.9], 0.1)


def leaky(x):
    if x < 0:
        x = x * 0.1
    return x, x


def test_a_rejected_branch_does_not_poison_the_gradient():
    @eddy.function
    def f(x):
        if x <= 0:
            return -x
        return eddy.sqrt(x)

    assert (eddy.grad(f)(-4.0), eddy.grad(f)(4.0), eddy.grad(eddy.grad(f))(4.0)) == (-1, 0.25, -1 / 32)


def test_a_function_that_was_wrapped_beforehand_is_converted():
    slope, saving = eddy.grad(lambda x: leaky(x)[0]), eddy.checkpoint(leaky)
    f = eddy.function(lambda x: (slope(x), saving(x)[0], eddy.switch(0, [functools.partial(leaky, x)])[0]))
    assert f(-2.0) == (0.1, -0.2, pytest.approx(-0.2))


def test_a_list_passes_through_a_gradient_and_a_checkpoint():
    def pairs(v):
        return [(i, x * 2) for i, x in enumerate(v) if x > 0]

    f = eddy.function(lambda v: (sum(x for _, x in eddy.checkpoint(pairs)(v)), pairs(v)))
    gradient, found = eddy.grad(f, has_aux=True)(np.array([1.0, -2.0, 3.0]))
    assert (gradient.tolist(), found, type(found[0][0])) == ([2, 0, 2], [(0, 2), (2, 6)], int)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, k: x * eddy.cond(x[0] > 0, lambda: k, lambda: -k),
        lambda x, k: x * eddy.stop_gradient(k) + eddy.asarray(k) + eddy.full(x.shape, k),
        lambda x, k: x * eddy.checkpoint(lambda: k * 3)(),
        lambda x, k: eddy.fori_loop(0, 2, lambda i, total: total + x[i], k),
        lambda x, k: eddy.random.bernoulli(0, k, (50,)),
        lambda x, k: eddy.astype(k, "f64") + eddy.stack([k, k]),
    ],
)
def test_a_traced_number_acts_as_pythons_own_in_eddys_functions(use):
    x = np.array([0.1, 2.0], np.float32)
    wanted = eddy.function(use, static="k")(x, 0.3)
    np.testing.assert_array_equal(eddy.function(use)(x, 0.3), wanted, strict=True)


def test_a_number_that_does_not_fit_a_tensors_dtype_compares_rightly():
    assert eddy.function(lambda x, n: x < n)(np.array([10, 200], np.uint8), np.int64(300)).tolist() == [True, True]
