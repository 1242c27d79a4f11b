"""Turns the grammar in docs/ir.md into a regular expression, by unrolling its rules to a fixed depth."""

import re

SPACE = r"(?:\s|#.*)*+"
TERMINALS = {
    "WORD": r"[\w.]++",
    "INTEGER": r"-?\d++",
    "NUMBER": r"-?(?:inf|nan|\d[\d.]*+(?:e[-+]?\d+)?)",
    "STRING": r'"(?:[^"\\]|\\.)*+"',
}
BRACKETS = {"(": "(?:", ")": ")", "[": "(?:", "]": ")?", "{": "(?:", "}": ")*"}
DEPTH = 3


def compile_grammar(text):
    rules = dict(re.findall(r"(?m)^(\w+) *= (.*)$", text))
    assert len(rules) == text.count("\n"), "each line must be a rule"

    def expand(rule, within):
        assert rule in rules, f"the grammar does not define {rule}"
        if within.count(rule) == DEPTH:
            return "(?!)"
        groups = [[]]
        for token in re.findall(r'"[^"]+"|, \.\.\.|\w+|\S', rules[rule]):
            if token in "([{":
                groups.append([BRACKETS[token]])
            elif token in BRACKETS:
                group = groups.pop()
                groups[-1].append("".join(group) + BRACKETS[token])
            elif token == ", ...":
                item = groups[-1].pop()
                groups[-1].append(f"(?:{item}(?:,{SPACE}{item})*)?")
            elif token == "|":
                groups[-1].append(token)
            elif token in TERMINALS or token.startswith('"'):
                groups[-1].append(f"(?:{TERMINALS.get(token) or re.escape(token[1:-1])}{SPACE})")
            else:
                groups[-1].append(expand(token, [*within, rule]))
        (whole,) = groups
        return f"(?:{''.join(whole)})"

    return re.compile(SPACE + expand(next(iter(rules)), []))
