"""Runs a page's Python in a process of its own, and holds each `print` to its comment.

python -m tests.docs.interpreter PAGE SCRIPT RECORD writes to RECORD what was printed, as pairs of a line and a text.
"""

import ast
import contextlib
import io
import json
import sys
import tokenize
import traceback
import types
from pathlib import Path

from tests.docs.context import CONTEXTS


class Recorder(io.TextIOBase):
    """Charges what is written to the innermost line of the script, and to the statement at its top that led there."""

    def __init__(self, script):
        self._script, self.by_writer, self.by_statement = script, [], []

    def write(self, text):
        stack = traceback.walk_stack(sys._getframe())
        if lines := [line for frame, line in stack if frame.f_code.co_filename == self._script]:
            self.by_writer.append((lines[0], text))
            self.by_statement.append((lines[-1], text))
        return len(text)


def promises(source):
    """The lines of each `print` that has a comment, with the comment."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {each.start[0]: each.string[1:].strip() for each in tokens if each.type == tokenize.COMMENT}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print" and node.end_lineno in comments:
            yield range(node.lineno, node.end_lineno + 1), comments[node.end_lineno]


def main(page, script, record):
    source, recorder = Path(script).read_text(), Recorder(script)
    module = sys.modules["page"] = types.ModuleType("page")
    module.__file__, module.__name__ = script, "__main__"
    with CONTEXTS.get(page, contextlib.nullcontext)(module), contextlib.redirect_stdout(recorder):
        exec(compile(source, script, "exec"), vars(module))
    for lines, promised in promises(source):
        printed = "".join(text for line, text in recorder.by_writer if line in lines).strip()
        if printed != promised:
            sys.exit(f"{page}:{lines[0]} says {promised!r}, but prints {printed!r}")
    Path(record).write_text(json.dumps(recorder.by_statement))


if __name__ == "__main__":
    main(*sys.argv[1:])
