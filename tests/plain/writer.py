"""Writes a random Python function from a seed. It runs as it is with `xp` as PyTorch or as Eddy."""

import random

SCALARS, INTS = ["a", "b", "c"], ["n", "m"]


class Writer:
    """`known` holds the temporaries that are set on every path to the present line; it is None if none gets there."""

    def __init__(self, seed, is_careless):
        self.random, self.lines, self.count = random.Random(seed), [], 0
        self.is_careless = is_careless
        self.known, self.ever_set, self.breaks, self.callees = set(), [], [], []

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def variable(self, prefix, usual):
        is_wild = self.is_careless and self.random.random() < 0.02
        names = [name for name in (self.ever_set if is_wild else sorted(self.known)) if name.startswith(prefix)]
        return self.random.choice(names if names and self.random.random() < 0.6 else usual)

    def constant(self):
        return f"{self.random.uniform(-1, 1):.3f}"

    def integer(self):
        name = self.variable("i", INTS)
        return self.pick(name, name, f"({name} + {self.random.randrange(4)})", f"({name} * 3 % 5)", "len(items)")

    def scalar(self, depth=2):
        name = self.variable("t", SCALARS)
        if depth == 0:
            return name

        def inner():
            return self.scalar(depth - 1)

        return self.pick(
            name,
            lambda: f"xp.sin({inner()} + {inner()})",
            lambda: f"xp.tanh({inner()} * {inner()} + {self.constant()})",
            lambda: f"({inner()} * {self.constant()} + xp.cos({inner()} + {self.integer()} * 0.1))",
            lambda: f"xp.sin(xp.sum(v) * s + {inner()})",
            lambda: f"v[{self.integer()} % len(v)]",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
            lambda: f"(items[-1] if items else {inner()})",
            lambda: f"{self.pick('max', 'min')}({inner()}, {inner()} + {self.constant()})",
            lambda: f"xp.sin(sum(e * {name} for e in {self.pick('v', 'items')}) + {name})",
            lambda: f"{self.random.choice(self.callees)}({inner()}, b, v, m)[0]" if self.callees else name,
        )

    def condition(self, depth=1):
        def inner():
            return self.condition(depth - 1)

        simple = [
            lambda: f"{self.scalar(depth)} {self.pick('<', '>')} {self.constant()}",
            lambda: f"{self.scalar(depth)} {self.pick('<', '>')} {self.constant()}",
            lambda: f"{self.integer()} % {self.pick(2, 3)} {self.pick('==', '!=')} 0",
            lambda: f"{self.random.uniform(-1, 0):.3f} < {self.scalar(0)} <= {self.random.uniform(0, 1):.3f}",
        ]
        compound = [
            lambda: f"({inner()} and {inner()})",
            lambda: f"({inner()} or {inner()})",
            lambda: f"not {inner()}",
            lambda: self.pick("items", self.integer, "flag", "not flag"),
        ]
        return self.pick(*simple, *(compound if depth else []))

    def say(self, indent, text):
        self.lines.append("    " * indent + text)

    def set(self, name):
        self.known.add(name)
        self.ever_set.append(name)

    def assignment(self, indent):
        kind = self.random.randrange(11)
        if kind < 4:
            self.say(indent, f"{self.pick(*SCALARS)} = {self.scalar()}")
        elif kind < 6:
            self.say(indent, f"{(name := self.pick('t1', 't2', 't3'))} = {self.scalar()}")
            self.set(name)
        elif kind == 6:
            self.say(indent, f"v = xp.tanh(v * {self.scalar(1)} + {self.scalar(0)})")
        elif kind == 7:
            self.say(indent, self.pick("n += 1", f"m = ({self.integer()} + m) % 4", "s = s * 0.9 + 0.1 / (n + 1)"))
        elif kind == 8:
            self.say(indent, f"a, b = b, {self.scalar(1)}")
        elif kind == 9:
            self.say(indent, f"items.append({self.scalar(1)})")
        else:
            self.say(indent, "if len(items) > 0:")
            self.say(indent + 1, self.pick(f"{self.pick(*SCALARS)} = items.pop()", f"items[0] = {self.scalar(1)}"))

    def jump(self, indent):
        word = self.pick("break", "break", "continue", "continue", "return") if self.breaks else "return"
        if word == "break":
            self.breaks[-1].append(self.known)
        self.say(indent, f"return {self.scalar(1)} + c, {self.integer()}" if word == "return" else word)
        self.known = None

    def block(self, indent, depth, known, jumps=0.0):
        """Returns what is known at its end."""
        self.known = set(known)
        for _ in range(self.random.randint(1, 3 if indent > 1 else 5)):
            if self.known is not None and depth and self.random.random() < 0.55:
                self.pick(lambda: self.branch(indent, depth - 1), lambda: self.loop(indent, depth - 1))
            elif self.known is not None:
                self.assignment(indent)
        if self.known is not None and self.random.random() < jumps:
            self.jump(indent)
        return self.known

    def meet(self, ends):
        reached = [known for known in ends if known is not None]
        self.known = set.intersection(*reached) if reached else None

    def branch(self, indent, depth):
        before, ends = self.known, []
        for word in ["if", *["elif"] * self.pick(0, 0, 1)]:
            self.known = before
            self.say(indent, f"{word} {self.condition()}:")
            ends.append(self.block(indent + 1, depth, before, 0.45 if self.breaks else 0.15))
        if self.random.random() < 0.5:
            self.say(indent, "else:")
            before = self.block(indent + 1, depth, before, 0.15 if any(end is not None for end in ends) else 0)
        self.meet([*ends, before])

    def loop(self, indent, depth):
        before, i, t = self.known, self.fresh("i"), self.fresh("t_")
        kind, inside = self.random.randrange(9), {i}
        if kind < 3:
            self.say(indent, f"{i} = 0")
            self.say(indent, f"while {['True', f'{i} < 4 and {self.condition()}', f'{i} < m'][kind]}:")
            self.say(indent + 1, f"{i} += 1")
            self.say(indent + 1, f"if {i} > 3:")
            self.say(indent + 2, "break")
        elif kind < 6:
            bounds = ["2", self.pick("m", "1, len(v)", "m + 2, 0, -2"), "100"][kind - 3]
            self.say(indent, f"for {i} in range({bounds}):")
            if bounds == "100":
                self.say(indent + 1, f"if {i} + a > 2.5:")
                self.say(indent + 2, "break")
        else:
            inside = {t} if kind == 6 else {i, t}
            zipped = f"{t}, {i} in zip(v, range(1, 4))"
            self.say(
                indent,
                f"for {[f'{t} in ' + self.pick('v', 'reversed(v)'), f'{i}, {t} in enumerate(v)', zipped][kind - 6]}:",
            )
        self.ever_set += sorted(inside)
        self.breaks.append([before])
        self.block(indent + 1, depth, before | inside)
        broken = self.breaks.pop()
        if self.random.random() < 0.2:
            self.say(indent, "else:")
            before = self.block(indent + 1, 0, before, 0.2)
        self.meet([*broken, before])

    def function(self, name, depth):
        self.ever_set = []
        self.say(0, f"def {name}(a, b, v, m):")
        self.say(1, f"c, n, s, items, flag = a * b, 0, 0.5, {self.pick('[]', '[a]')}, {self.pick(True, False)}")
        if self.block(1, depth, set()) is not None:
            self.say(
                1, f"return a + b * c + xp.sum(v) * s + sum(items) + {self.scalar(0)}, n + 10 * m + 100 * len(items)"
            )
        self.callees.append(name)


def source_of(seed, is_careless=False):
    """A module whose `main(a, b, v, m)` takes two scalars, a vector and an int, and returns a scalar and an int.

    A careless one may read a temporary that only some paths have set.
    """
    writer = Writer(seed, is_careless)
    if seed % 3 == 0:
        writer.function("inner", 1)
    writer.function("main", 3)
    return "\n".join([*writer.lines, ""])
