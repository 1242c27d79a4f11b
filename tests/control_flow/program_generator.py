"""Writes small random programs, as Python source that runs on Eddy and on the eager oracle alike.

Every value has a kind, and an expression is a template whose fields name the kinds of its operands. The templates keep
these invariants, so that no program fails and none is ill-conditioned:

- Vectors and arrays are never empty, and indices are taken modulo a size.
- Products pass through a bounded function, and vectors are cut short when they grow.
- Floats are compared only with constants that no computation gives, so that rounding decides no branch.
"""

import contextlib
import itertools
import random
import re

import numpy as np

# A row has the length of the input `r`, a matrix is square with such rows, and a vector has any length.
EXPRESSIONS = {
    "scalar": [
        "{scalar} + {scalar}",
        "{scalar} - {constant} * {scalar}",
        "e.sin({scalar} * {scalar})",
        "e.tanh({scalar}) * {scalar}",
        "{scalar} / (2 + e.cos({scalar}))",
        "e.asarray({constant}, 'f64')",
        "e.stop_gradient({scalar})",
        "e.sin({scalar} + e.astype({int}, 'f64'))",
        "e.where({scalar} < {constant}, {scalar}, {scalar})",
        "(lambda root: e.cond(root > 0.4321, lambda: root, lambda: {scalar}))(e.sqrt({scalar}))",
        "e.mean({vector})",
        "e.tanh({row} @ {row})",
        "{vector:v}[{int} % {v}.shape[0]]",
        "{matrix:m}[{int} % {m}.shape[0], -1]",
        "{scalars:a}.read({int} % {a}.size())",
        "{scalars}.pop()[1]",
    ],
    "row": [
        "{row} + {row}",
        "e.tanh({row}) * {row}",
        "e.sin({row} * {scalar})",
        "e.tanh({matrix} @ {row})",
        "e.cos({row} + {vector}[:1])",
        "e.flip({row})",
        "{matrix:m}[{int} % {m}.shape[0]]",
        "{row:v}.at[{int} % {v}.shape[0]].set({scalar})",
        "{row}.at[-1].add({scalar})",
        "{rows:a}.read(-1 - {int} % {a}.size())",
        "e.sin(e.sum({rows}.stack(), axis=0))",
    ],
    "vector": [
        "{row}",
        "e.sin({vector} * {scalar})",
        "e.tanh({vector:v}) * e.flip({v})",
        "e.concat([{vector}, {vector}])[-7:]",
        "{vector:v}[{int} % {v}.shape[0] :]",
        "{vector}[::2]",
        "e.sin(e.cumulative_sum({vector}))",
        "e.stack([{scalar}, {scalar}])",
        "{vector}.at[0].set({scalar})",
        "{scalars}.stack()",
        "{vectors:a}.read({int} % {a}.size())",
    ],
    "matrix": [
        "e.sin({matrix} @ {matrix})",
        "{matrix}.T",
        "e.tanh({row}[:, None] * {row}) + {matrix}",
        "{matrix:m}.at[{int} % {m}.shape[0]].set({row})",
        "{matrix}.at[:, 0].add({row})",
    ],
    "int": [
        "{int} + 1",
        "({int} * 3 + {int}) % 7",
        "{int} - {vector}.shape[0]",
        "{scalars}.size()",
        "e.astype({scalar} < {constant}, 'i64')",
    ],
    "scalars": ["e.TensorArray.unstack({vector})", "e.TensorArray('f64', []).append({scalar})"],
    "rows": ["e.TensorArray.unstack({matrix})"],
    "vectors": ["e.TensorArray('f64', [None]).append({vector})"],
}
ELEMENTS = {"scalars": "scalar", "rows": "row", "vectors": "vector"}
ARRAY_UPDATES = [
    "{ARRAY}.append({ELEMENT})",
    "{ARRAY:a}.write({int} % ({a}.size() + 1), {ELEMENT})",
    "{ARRAY}.write(-1, {ELEMENT})",
    "e.cond({ARRAY:a}.size() > 1, lambda: {a}.pop()[0], lambda: {a})",
]
for _array, _element in ELEMENTS.items():
    EXPRESSIONS[_array] += [update.replace("ARRAY", _array).replace("ELEMENT", _element) for update in ARRAY_UPDATES]

PREDICATES = ["{scalar} < {constant}", "e.mean({vector}) > {constant}", "{int} % 2 == 0", "{vector}.shape[0] > 2"]
KINDS = [*EXPRESSIONS, "scalar", "scalar", "vector", "row"]
INPUTS = {"x": "scalar", "y": "scalar", "r": "row", "v": "vector", "m": "matrix", "k": "int", "parts": "vectors"}
MAX_DEPTH = 3


def random_inputs(rng):
    width = rng.integers(1, 4)
    return {
        "x": rng.normal(),
        "y": rng.normal(),
        "r": rng.normal(size=width),
        "v": rng.normal(size=rng.integers(1, 5)),
        "m": rng.normal(size=(width, width)),
        "k": np.int64(rng.integers(0, 12)),
        "parts": tuple(rng.normal(size=size) for size in 1 + rng.choice(4, 2, replace=False)),
    }


def random_source(seed):
    """The source of `program(e, **inputs)`, which returns a tuple."""
    return _Writer(seed).program()


class _Writer:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._lines = []
        self._depth = 0
        self._scope = dict(INPUTS)

    def program(self):
        with self._function("program", ["e", *INPUTS]):
            self._assign(["scalars"], "e.TensorArray.unstack(v)")
            self._assign(["rows"], "e.TensorArray.unstack(m)")
            results = [name for _ in range(self._random.randint(2, 5)) for name in self._statement()]
            self._return(self._random.sample(results[:-1], min(3, len(results) - 1)) + results[-1:])
        return "\n".join(self._lines)

    def _line(self, text):
        self._lines.append("    " * self._depth + text)

    def _return(self, values):
        self._line(f"return ({', '.join(values)},)")

    def _fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    @contextlib.contextmanager
    def _function(self, name, parameters=(), known=None):
        self._line(f"def {name}({', '.join(parameters)}):")
        outer, self._scope = self._scope, self._scope | (known or {})
        self._depth += 1
        yield
        self._depth -= 1
        self._scope = outer

    def _pick(self, kind):
        """Recent values are likelier, so that most of a program reaches its outputs."""
        if kind == "constant":
            return f"{self._random.uniform(-1, 1):.4f}7"
        names = [name for name, its_kind in self._scope.items() if its_kind == kind]
        return self._random.choices(names, [2**i for i in range(len(names))])[0]

    def _fill(self, template):
        """{kind} is any value of that kind; {kind:label} also lets a later {label} repeat it."""
        labelled = {}

        def operand(field):
            kind, label = field.groups()
            labelled[label] = labelled.get(kind) or self._pick(kind)
            return labelled[label]

        return re.sub(r"\{(\w+)(?::(\w+))?\}", operand, template)

    def _expression(self, kind):
        return self._fill(self._random.choice(EXPRESSIONS[kind]))

    def _predicate(self):
        return self._fill(self._random.choice(PREDICATES))

    def _assign(self, kinds, source, unpack=False):
        names = [self._fresh(kind) for kind in kinds]
        self._line(f"{', '.join(names)}{',' * unpack} = {source}")
        self._scope |= dict(zip(names, kinds, strict=True))
        return names

    def _statement(self):
        """Writes one statement, and returns the names that it defines."""
        if self._depth <= MAX_DEPTH and self._random.random() < 0.6 / self._depth:
            write = self._random.choice([self._loop, self._loop, self._cond, self._switch])
            kinds = self._random.choices(KINDS, k=self._random.randint(1, 3))
            return self._assign(kinds, write(kinds), unpack=True)
        kind = self._random.choice(KINDS)
        return self._assign([kind], self._expression(kind))

    def _body(self, kinds):
        """Writes some statements, and returns an expression of each kind."""
        for _ in range(self._random.randint(0, 3)):
            self._statement()
        return [self._expression(kind) if self._random.random() < 0.7 else self._pick(kind) for kind in kinds]

    def _branches(self, kinds, count):
        names = [self._fresh("branch") for _ in range(count)]
        for name in names:
            with self._function(name):
                self._return(self._body(kinds))
        return ", ".join(names)

    def _cond(self, kinds):
        return f"e.cond({self._predicate()}, {self._branches(kinds, 2)})"

    def _switch(self, kinds):
        count = self._random.randint(1, 3)
        return f"e.switch({self._pick('int')} % {count}, [{self._branches(kinds, count)}])"

    def _loop(self, kinds):
        """A counter bounds the trips, and the state may end them sooner."""
        more, step, counter = self._fresh("more"), self._fresh("step"), self._fresh("i")
        state = {counter: "int"} | {self._fresh(kind): kind for kind in kinds}
        limit = self._random.choice(["2", "3", f"{self._pick('int')} % 4"])
        with self._function(more, state, state):
            early = f" & (({counter} < 1) | ({self._predicate()}))" if self._random.random() < 0.3 else ""
            self._line(f"return ({counter} < {limit}){early}")
        with self._function(step, state, state):
            self._return([f"{counter} + 1", *self._body(kinds)])
        return f"e.while_loop({more}, {step}, (e.asarray(0, 'i64'), {', '.join(map(self._pick, kinds))}))[1:]"
