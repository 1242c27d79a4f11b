"""What cannot be converted is an error at the user's line, which a comment marks with the words that it must have."""

import collections
import contextlib
import inspect
import itertools
import logging
import math
import random
import re
import runpy

import numpy as np
import pytest

import eddy

AT_TRACE, AT_RUN = [], []


def refused(function):
    AT_TRACE.append(function)


def fails(function):
    AT_RUN.append(function)


@refused
def set_in_one_branch(v):
    if v[0] > 0:
        y = v
    return y  # `y` is set on only one side of the branch at line \d+; give it a value before


@refused
def set_in_a_loop_that_may_make_no_trip(v):
    for x in v:
        y = x
    return y  # `y` has no value unless the loop at line \d+ has made a trip; give it one before


@refused
def read_from_the_trip_before(v):
    for i, x in enumerate(v):
        if i > 0:
            x = x + previous  # noqa: F821  # `previous` has no value .* before the loop
        previous = x
    return previous


@refused
def changes_dtype(v):
    x = eddy.zeros(())
    while x < 5:
        x = x + v[0]  # `x` starts the loop at line \d+ as f32\[\], and a trip makes it f64\[\]; .* eddy.astype
    return x


@refused
def changes_rank(v):
    total = 0
    for x in v:
        total = total + v * x  # `total` starts the loop .* as an int, .* f64\[.\]; .*eddy.zeros
    return total


@refused
def starts_as_none(v):
    best = None
    for x in v:
        if best is None or x > best:  # `best` starts the loop at line \d+ as None, and a trip makes it f64
            best = x
    return best


@refused
def a_string_that_depends_on_data(v):
    mode = "up" if v[0] > 0 else "down"  # this expression is 'up' on one side .* 'down' on the other
    return v if mode == "up" else -v


@refused
def returns_on_one_path(v):
    if v[0] > 0:
        return v
    return None  # the function returns None on one path, and f64.* on another


@refused
def a_dict_gains_a_key(v):
    found = {}
    if v[0] > 0:  # `found` is a dict with \['x'\] on one side.*beforehand
        found["x"] = v
    return found


@refused
def a_list_of_strings_grows(v):
    names = []
    for _ in v:  # holds tensors or numbers
        names.append("x")


@refused
def one_of_two_lists_is_changed(v):
    a, b = [0.0], [1.0]
    chosen = a if v[0] > 0 else b  # which list a variable holds, and one of them is later changed in place
    chosen[0] = v[0]
    return a, b


@refused
def a_set_is_changed(v):
    seen = set()
    if v[0] > 0:  # changes `seen`, a set
        seen.add(1)
    return len(seen)


@refused
def a_deque_is_changed(v):
    recent = collections.deque()
    for x in v:  # changes `recent`, a deque
        recent.append(x)


@refused
def an_array_is_changed_in_place(v):
    counts = np.zeros(2)
    for _ in v:  # changes `counts`, a ndarray
        counts[0] += 1
    return counts


@refused
def an_array_is_filled(v):
    out = np.zeros(2)
    out[0] = v[0]  # start with eddy.zeros


@refused
def python_draws_a_number(v):
    for _ in v:  # changes `random`.*eddy.random
        v = v + random.random()
    return v


@refused
def numpy_draws_a_number(v):
    for _ in v:  # changes `np.random`.*eddy.random
        v = v + np.random.normal()
    return v


@refused
def an_iterator_is_advanced(v):
    supply = iter([1.0, 2.0, 3.0])
    for _ in v:  # changes `supply`
        v = v + next(supply)
    return v


@refused
def an_iterator_is_left_at_an_unknown_place(v):
    supply = iter([1.0, 2.0, 3.0])
    for x in supply:  # an iterator that is used again
        if v[0] > x:
            break
    return list(supply)


@refused
def a_traced_index_picks_a_function(v):
    return [abs, eddy.sin][int(v[0])](v)  # eddy.switch


@refused
def a_branchs_exception_is_caught(v):
    try:
        if v[0] > 0:
            v = v + int("one")
    except ValueError:  # a program cannot catch it
        v = -v
    return v


@refused
def a_refusal_is_caught(v):
    try:
        return sorted(v)  # Python cannot branch on it
    except TypeError:
        return v


@refused
def a_return_passes_through_finally(v):
    try:
        if v[0] > 0:
            return v
    finally:
        v = -v  # move it out of the `try`
    return v


@refused
def a_generator_branches(v):
    def signs():
        if v[0] > 0:  # Python cannot branch on it
            yield 1

    return list(signs())


@refused
def a_library_is_given_a_traced_list(v):
    return sorted([x * 2 for x in v if x > 0])  # Python cannot go through it


@refused
def one_of_three_lists_is_changed(v):
    a, b, c = [0.0], [1.0], [2.0]
    if v[0] > 2:  # later changed in place
        chosen = list(a)
    elif v[0] > 0:
        chosen = b
    else:
        chosen = c
    b[0] = 9.0
    return chosen


@refused
def two_variables_may_hold_one_list(v):
    a, b = ([0.0], [1.0]) if v[0] > 0 else (c := [2.0], c)  # later changed in place
    a[0] = 9.0
    return b


@refused
def a_librarys_object_is_changed(v):
    record = logging.makeLogRecord({})
    for _ in v:  # changes `record`, a LogRecord
        record.lineno += 1
    return record.lineno


@refused
def a_key_is_made_of_a_counter(v):
    for i, _ in enumerate(v):
        v = v * {"w0": 2.0}.get(f"w{i}", 1.0)  # text cannot be made of what depends on data
    return v


@refused
def a_traced_iterator_is_used_twice(v):
    pairs = enumerate(v)
    first = [x for _, x in pairs]
    return first, list(pairs)  # used only once


@refused
def an_iterator_is_advanced_by_a_library(v):
    supply = itertools.count()
    for _ in v:  # changes `supply`
        v = v + sum(itertools.islice(supply, 2))
    return v


@refused
def a_loops_variable_is_updated_for_nothing(v):
    for weights in [v]:
        weights -= 1  # would change nothing
    return v


@refused
def the_step_of_an_explicit_loop_changes_a_variable(v):
    trips = []
    return eddy.fori_loop(0, 3, lambda i, x: trips.append(1) or x, v), len(trips)  # changes `trips`


@refused
def a_refusal_is_suppressed(v):
    with contextlib.suppress(Exception):
        v = np.linalg.norm(v)  # NumPy cannot read it
    return v


@refused
def numpy_is_given_a_tensor(v):
    return np.sqrt(v)  # NumPy's sqrt cannot take what is traced; use Eddy's


def test_an_error_that_only_tracing_causes_is_not_caught():
    def f(x):
        try:
            return {1.0: 2.0}.get(x)
        except TypeError:
            return 0.0

    with pytest.raises(TypeError, match="unhashable") as caught:
        eddy.function(f)(1.0)
    assert "static=['x']" in caught.value.__notes__[0]


@refused
def a_number_is_matched(v):
    match float(v[0]):  # write `if`
        case float():
            return v


def test_a_list_of_numbers_that_has_become_a_tensor_is_not_joined_to():
    with pytest.raises(eddy.TraceError, match=r"write list\(x\) \+"):
        eddy.function(lambda prompt: prompt + [7])([1, 2])  # noqa: RUF005
    assert eddy.function(lambda prompt: list(prompt) + [7])([1, 2]) == [1, 2, 7]  # noqa: RUF005


def countdown(x):
    return x if x < 0 else countdown(x - 1)


def test_a_recursion_on_data_is_refused():
    with pytest.raises(eddy.TraceError, match="write a `while`") as caught:
        eddy.function(countdown)(3.0)
    assert (caught.value.file, caught.value.line) == (__file__, countdown.__code__.co_firstlineno + 1)


@fails
def asserts(v):
    assert v[0] < 0, "it must be negative"  # assertion failed: it must be negative


@fails
def asserts_without_words(v):
    for x in v:
        assert x < 2  # assertion failed: x < 2


@fails
def raises(v):
    if v[0] > 0:
        raise ValueError("too large")  # ValueError: too large
    y = v
    return y * 2


@fails
def pops_too_often(v):
    items = [v[0]]
    for _ in v:
        items.pop()  # array_pop
    return items


@fails
def writes_past_the_end(v):
    items = list(v)
    items[len(v)] = 0.0  # out of range
    return items


@fails
def branches_on_a_vector(v):
    return 1.0 if v > 0 else 0.0  # reduce it with eddy.any


@fails
def divides_a_number_by_zero(v):
    return 1 / (len(v) - 2)  # ZeroDivisionError


@fails
def takes_a_negative_numbers_root(v):
    return math.sqrt(-v[0])  # outside its domain


@fails
def unpacks_too_few(v):
    a, b, c = v  # 3 values to unpack
    return a + b + c


@pytest.mark.parametrize("function", AT_TRACE + AT_RUN, ids=lambda function: function.__name__)
def test_the_error_is_at_the_users_line(function):
    lines, first = inspect.getsourcelines(function)
    ((line, words),) = [
        (first + i, text.rpartition("  # ")[2].strip()) for i, text in enumerate(lines) if "  # " in text
    ]
    with pytest.raises(eddy.Error, match=words) as caught:
        eddy.function(function)(np.array([1.0, 2.0]))
    assert (caught.value.file, caught.value.line) == (__file__, line)
    assert isinstance(caught.value, eddy.TraceError) == (function in AT_TRACE)


def test_a_raise_that_is_not_reached_does_nothing():
    @eddy.function
    def root(x):
        if x < 0:
            raise ValueError
        return eddy.sqrt(x)

    assert root(4.0) == 2


def test_a_function_without_source_runs_if_it_needs_no_conversion():
    namespace = {}
    exec("def plain(x): return x * 2\ndef branching(x): return x if x > 0 else -x", namespace)
    assert eddy.function(namespace["plain"])(2.0) == 4
    with pytest.raises(eddy.TraceError) as caught:
        eddy.function(namespace["branching"])(2.0)
    assert re.search("branching was not converted: .* put it in a file", caught.value.__notes__[0])


def test_a_file_that_has_changed_since_it_was_imported_is_not_believed(tmp_path):
    (path := tmp_path / "model.py").write_text("def f(x):\n    return x + 1 if x > 0 else x\n")
    f = runpy.run_path(path)["f"]
    path.write_text("def f(x):\n    return x - 1 if x > 0 else x\n")
    with pytest.raises(eddy.TraceError) as caught:
        eddy.function(f)(2.0)
    assert "has changed since it was imported" in caught.value.__notes__[0]
