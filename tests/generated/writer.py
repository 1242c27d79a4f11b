"""Writes a random program, as Python source that runs on Eddy and on the eager oracle alike."""

import contextlib
import itertools
import random
import re

from .templates import FAMILIES, FLOATS, INTEGERS, MIXTURES, PREDICATES, PRELUDE, SUMMARIES, TENSORS, WEIGHTS

INPUTS = {
    "x": "scalar",
    "r": "row",
    "v": "vector",
    "m": "matrix",
    "p": "image",
    "w": "kernel",
    "table": "table",
    "parts": "vectors",
    "k": "int",
    "ids": "ints",
    "seed": "key",
}
# What stands in for a kind of which no value is in scope. Each needs only the kinds of a scalar, a row and an int.
_STAND_INS = {
    "vector": "{row}",
    "bag": "{row}[{int} % 3 :]",
    "matrix": "e.sin({row}[:, None] + {row})",
    "image": "e.sin({scalar} + e.reshape(e.arange(12, dtype=real), (1, 2, 3, 2)))",
    "kernel": "e.sin({scalar} + e.reshape(e.arange(16, dtype=real), (2, 2, 2, 2)))",
    "scalars": "e.TensorArray.unstack({row})",
    "rows": "e.TensorArray.unstack({matrix})",
    "vectors": "e.TensorArray(real, [None]).append({row})",
    "nest": "e.TensorArray(real, [], depth=2).append({scalars})",
}
_KINDS = [*FLOATS, *INTEGERS, "scalar", "scalar", "row", "row", "vector", "vector", "vector", "matrix", "int"]
_FLOAT_KINDS = [kind for kind in _KINDS if kind in FLOATS]
_FIELD = re.compile(r"\{(\w+)(?::(\w+))?\}")
MAX_DEPTH = 3
MAX_INNER_ORDER = 2


def random_source(seed, stretch=1):
    """The source of `program(e, **inputs)`, which returns a tuple. Outermost loops are `stretch` times as long."""
    return _Writer(seed, stretch).program()


class _Writer:
    def __init__(self, seed, stretch):
        self._stretch = stretch
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._lines = []
        self._scope = {}
        # The values of the innermost function that nothing has used yet.
        self._unused = []
        self._depth = 0
        self._loops_around = 0
        self._orders_around = 0
        self._may_emit = True
        self._regions_left = self._random.randint(1, 4)

    def program(self):
        with self._function("program", INPUTS, leading=["e"]):
            self._unused = []
            for line in PRELUDE.splitlines():
                self._line(line)
            self._statements(0, 1)
            if self._chance(0.85):
                self._loop()
            self._statements(1, 2)
            outputs = self._unused[-4:] or [self._pick("scalar")]
            self._line(f"return {_tuple(outputs)}")
        return "\n".join(self._lines)

    # Names and lines

    def _chance(self, probability):
        return self._random.random() < probability

    def _line(self, text):
        self._lines.append("    " * self._depth + text)

    def _fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def _named(self, kinds):
        return {self._fresh(kind): kind for kind in kinds}

    def _some(self, kinds, most):
        return self._random.choices(kinds, k=self._random.randint(1, most))

    def _define(self, values):
        self._scope |= values
        self._unused += [name for name, kind in values.items() if kind in SUMMARIES]

    def _assign(self, kind, source):
        name = self._fresh(kind)
        self._line(f"{name} = {source}")
        self._define({name: kind})
        return name

    def _unpack(self, kinds, source):
        values = self._named(kinds)
        self._line(f"{_tuple(values)} = {source}")
        self._define(values)

    @contextlib.contextmanager
    def _setting(self, **settings):
        outer = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        yield
        vars(self).update(outer)

    @contextlib.contextmanager
    def _function(self, name, parameters=None, leading=()):
        self._line(f"def {name}({', '.join([*leading, *(parameters or {})])}):")
        with self._setting(_scope=dict(self._scope), _unused=[], _depth=self._depth + 1):
            self._define(parameters or {})
            yield

    # Expressions

    def _pick(self, kind):
        """Unused and recent values are likelier, so that most of a program reaches its outputs."""
        if kind == "constant":
            return f"{self._random.uniform(-1, 1):.4f}7"
        names = [name for name, its_kind in self._scope.items() if its_kind == kind]
        if not names:
            names = [self._assign(kind, self._fill(_STAND_INS[kind]))]
        weights = [2**i * (8 if name in self._unused else 1) for i, name in enumerate(names)]
        return self._use(self._random.choices(names, weights)[0])

    def _use(self, name):
        if name in self._unused:
            self._unused.remove(name)
        return name

    def _picks(self, kinds):
        return [self._pick(kind) for kind in kinds]

    def _fill(self, template):
        labelled = {}

        def operand(field):
            kind, label = field.groups()
            labelled[label] = labelled.get(kind) or self._pick(kind)
            return labelled[label]

        return _FIELD.sub(operand, template)

    def _expression(self, kind):
        missing = {"table", "pullback"} - set(self._scope.values())
        families = [
            name
            for name, templates in FAMILIES.items()
            if kind in templates and not any("{" + absent in templates[kind][0] for absent in missing)
        ]
        (family,) = self._random.choices(families, [WEIGHTS.get(name, 1) for name in families])
        return self._fill(self._random.choice(FAMILIES[family][kind]))

    def _predicate(self):
        return self._fill(self._random.choice(PREDICATES))

    def _results(self, kinds):
        """An expression of each kind. Most of what is still unused goes into the floats among them."""
        results = [self._expression(kind) if self._chance(0.75) else self._pick(kind) for kind in kinds]
        places = [i for i, kind in enumerate(kinds) if kind in FLOATS]
        leftovers = [name for name in self._unused if self._chance(0.9 if self._scope[name] in FLOATS else 0.4)]
        if places and leftovers:
            i = self._random.choice(places)
            total = " + ".join(SUMMARIES[self._scope[name]].format(self._use(name)) for name in leftovers)
            results[i] = self._fill(MIXTURES[kinds[i]]).replace("VALUE", results[i]).replace("SCALAR", total)
        return results

    def _body(self, kinds):
        self._statements(1, 2)
        return self._results(kinds)

    # Statements

    def _statements(self, least, most):
        for _ in range(self._random.randint(least, most)):
            if self._regions_left > 0 and self._depth <= MAX_DEPTH and self._chance(0.5):
                self._region()
            else:
                kind = self._random.choice(_KINDS)
                self._assign(kind, self._expression(kind))
            if self._chance(0.15):
                self._effect()

    def _effect(self):
        if self._may_emit and self._chance(0.8):
            name = self._random.choice([name for name, kind in self._scope.items() if kind in SUMMARIES][-4:])
            self._line(f"e.emit('{name}', {name})")
        else:
            self._line(f"e.check({self._pick('int')} % 5 >= 0, 'a remainder is negative')")

    def _region(self):
        self._regions_left -= 1
        writers = {self._loop: 4, self._cond: 2, self._switch: 1, self._checkpoint: 1, self._custom_vjp: 1}
        if self._orders_around < MAX_INNER_ORDER:
            writers |= {self._grad: 0.8, self._vjp: 0.4, self._jvp: 0.3, self._jacobian: 0.2}
        if self._orders_around == 0:
            writers[self._hvp] = 0.2
        self._random.choices(list(writers), list(writers.values()))[0]()

    def _branches(self, kinds, count):
        names = [self._fresh("branch") for _ in range(count)]
        for name in names:
            with self._function(name):
                self._statements(0, 1)
                self._line(f"return {_tuple(self._results(kinds))}")
        return names

    def _cond(self):
        kinds = self._some(_KINDS, 2)
        self._unpack(kinds, f"e.cond({self._predicate()}, {', '.join(self._branches(kinds, 2))})")

    def _switch(self):
        kinds, count = self._some(_KINDS, 2), self._random.randint(1, 3)
        *first, last = self._branches(kinds, count)
        if self._chance(0.3):
            self._unpack(kinds, f"e.switch({self._pick('int')} % 4 - 1, [{', '.join(first)}], default={last})")
        else:
            self._unpack(kinds, f"e.switch({self._pick('int')} % {count}, [{', '.join([*first, last])}])")

    # Loops

    def _loop(self):
        """Outermost loops are longer, so that their tapes outgrow the least budget that works."""
        kinds = [self._random.choice(_FLOAT_KINDS), *self._random.choices(_KINDS, k=self._random.randint(0, 2))]
        write = self._random.choice([self._counted_while, self._clocked_while, self._fori_loop, self._scan])
        most = self._random.randint(2, 3) if self._loops_around else self._random.randint(3, 6) * self._stretch
        with self._setting(_loops_around=self._loops_around + 1):
            write(kinds, most)

    def _trip_count(self, most):
        if self._loops_around > 1 or self._chance(0.15):
            return self._random.choice([str(most), f"{self._pick('int')} % {most + 1}"])
        return self._random.choice([str(most), f"({most} - {self._pick('int')} % 2)"])

    def _while(self, kinds, most, lead, start, more, advance):
        """The loop carries `lead`, which is first `start`. `more` and `advance` write expressions of its name."""
        condition, step, state = self._fresh("more"), self._fresh("step"), self._named([lead, *kinds])
        name = next(iter(state))
        with self._function(condition, state):
            if self._chance(0.1):
                self._effect()
            self._line(f"return {more(name)}")
        with self._function(step, state):
            self._use(name)
            results = self._body(kinds)
            self._line(f"return {_tuple([advance(name), *results])}")
        limit = f", max_trips={most}" if self._chance(0.25) else ""
        self._unpack(
            [lead, *kinds], f"e.while_loop({condition}, {step}, {_tuple([start, *self._picks(kinds)])}{limit})"
        )

    def _counted_while(self, kinds, most):
        """A counter bounds the trips, and the state may end them sooner."""
        count = self._trip_count(most)

        def more(i):
            return f"({i} < {count})" + (f" & (({i} < 2) | ({self._predicate()}))" if self._chance(0.4) else "")

        self._while(kinds, most, "int", "e.asarray(0, 'i64')", more, lambda i: f"{i} + 1")

    def _clocked_while(self, kinds, most):
        """As in an adaptive solver, the state decides each step of a clock, here from 1 to 2."""

        def advance(t):
            kind = kinds[0]
            return f"{t} + 1.5 + 0.5 * e.sin({SUMMARIES[kind].format(self._pick(kind))})"

        self._while(kinds, most, "scalar", "e.asarray(0, real)", lambda t: f"{t} < {most - 1}.91237", advance)

    def _fori_loop(self, kinds, most):
        body, state, lower = self._fresh("body"), self._named(kinds), self._random.randint(-1, 1)
        with self._function(body, self._named(["int"]) | {"state": None}):
            self._line(f"{_tuple(state)} = state")
            self._define(state)
            self._line(f"return {_tuple(self._body(kinds))}")
        bounds = f"{lower}, {lower} + {self._trip_count(most)}"
        self._unpack(kinds, f"e.fori_loop({bounds}, {body}, {_tuple(self._picks(kinds))})")

    def _scan(self, kinds, most):
        # What is scanned, the kinds of a slice of it, and the kind that the stacked scalars have.
        arguments, sliced, stacked = self._random.choice(
            [
                (f"e.concat([{{vector}}, {{row}}, {{row}}])[:{most}]", "scalar", "vector"),
                (f"{{bag}}[:{most}]", "scalar", "bag"),
                ("{matrix}", "row", "row"),
                (f"e.random.split({{key}}, {most})", "key", "vector"),
                (f"None, length={self._trip_count(most)}", None, "bag"),
            ]
        )
        body, state = self._fresh("body"), self._named(kinds)
        with self._function(body, {"state": None} | (self._named([sliced]) if sliced else {"_": None})):
            self._line(f"{_tuple(state)} = state")
            self._define(state)
            *carry, y = self._body([*kinds, "scalar"])
            self._line(f"return {_tuple(carry)}, {y}")
        call = f"e.scan({body}, {_tuple(self._picks(kinds))}, {self._fill(arguments)}, reverse={self._chance(0.3)})"
        results, ys = self._named(kinds), self._named([stacked])
        self._line(f"{_tuple(results)}, {next(iter(ys))} = {call}")
        self._define(results | ys)

    # Gradients

    def _inner_function(self, kinds, result, orders=1):
        name = self._fresh("inner")
        with self._function(name, self._named(kinds)), self._setting(_orders_around=self._orders_around + orders):
            self._statements(1, 2)
            self._line(f"return {self._results([result])[0]}")
        return name

    def _grad(self):
        kinds = self._some(_FLOAT_KINDS, 2)
        arguments = f"({self._inner_function(kinds, 'scalar')}, {tuple(range(len(kinds)))}){_tuple(self._picks(kinds))}"
        if self._chance(0.5):
            self._unpack(kinds, f"e.grad{arguments}")
        else:
            self._unpack(["scalar", *kinds], f"(lambda y, gradients: (y, *gradients))(*e.value_and_grad{arguments})")

    def _vjp(self):
        """The pullback stays in scope, so later loops and branches call it too."""
        self._unpack(["row", "pullback"], f"e.vjp({self._inner_function(['row'], 'row')}, {self._pick('row')})")
        self._assign("row", self._fill("{pullback}({row})[0]"))

    def _along(self, kind):
        """A primal and a tangent of its shape."""
        return self._fill(f"({{{kind}:a}},), (e.cos({{a}} + {{scalar}}),)")

    def _jvp(self):
        kind, result = self._random.choices(TENSORS, k=2)
        self._unpack([result, result], f"e.jvp({self._inner_function([kind], result)}, {self._along(kind)})")

    def _hvp(self):
        kind = self._random.choice(TENSORS)
        self._unpack([kind], f"e.hvp({self._inner_function([kind], 'scalar', orders=2)}, {self._along(kind)})")

    def _jacobian(self):
        self._assign("matrix", f"e.jacobian({self._inner_function(['row'], 'row')})({self._pick('row')})")

    def _checkpoint(self):
        name, kinds, results = self._fresh("block"), self._some(_KINDS, 2), self._some(_FLOAT_KINDS, 2)
        with self._function(name, self._named(kinds)):
            self._statements(1, 2)
            self._line(f"return {_tuple(self._results(results))}")
        self._unpack(results, f"e.checkpoint({name}){_tuple(self._picks(kinds))}")

    def _custom_vjp(self):
        """The rule is not the function's true gradient, so a result shows which of the two was used."""
        name, result = self._fresh("custom"), self._random.choice(TENSORS[:3])
        kinds = ["scalar", "row", *self._random.choices([*TENSORS, "int"], k=self._random.randint(0, 1))]
        parameters = self._named(kinds)
        listed = ", ".join(parameters)

        self._line("@e.custom_vjp")
        integers = {name: kind for name, kind in self._scope.items() if kind in INTEGERS}
        with self._setting(_scope=integers), self._function(name, parameters):
            self._statements(0, 1)
            self._line(f"return e.sin({self._results([result])[0]})")

        # The residuals are the output, a value that is computed for the rule, and the arguments.
        with self._function(f"{name}_forward", parameters):
            self._line(f"y = {name}({listed})")
            self._line(f"return y, (y, e.cos(y), {listed})")

        # Whether backward runs at all for a cotangent of zeros is left open, so it does not emit.
        with self._function(f"{name}_backward", leading=["residuals", "g"]), self._setting(_may_emit=False):
            residuals = self._named([result, result, *kinds])
            self._line(f"{_tuple(residuals)} = residuals")
            self._define(residuals)
            y, slope, *arguments = residuals
            self._statements(0, 1)
            self._line(f"pull = e.mean(g * ({y} + {slope})) * e.cos({self._results(['scalar'])[0]})")
            absent = self._random.choice([None, None, *arguments])
            gradients = ["None" if x == absent or residuals[x] == "int" else f"pull * e.cos({x})" for x in arguments]
            self._line(f"return {_tuple(gradients)}")

        self._line(f"{name}.defvjp({name}_forward, {name}_backward)")
        self._assign(result, f"{name}{_tuple(self._picks(kinds))}")


def _tuple(items):
    items = list(items)
    return f"({', '.join(items)}{',' * (len(items) == 1)})"
