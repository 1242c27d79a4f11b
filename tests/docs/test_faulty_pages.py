"""Faults that are planted in a page must be found."""

import re

import pytest
from tests.docs.command_checks import check_block
from tests.docs.page import Page


def fenced(language, text):
    return f"Some prose.\n\n```{language}\n{text}\n```\n\n"


@pytest.mark.parametrize(
    ("markdown", "cause"),
    [
        (fenced("rust", "fn main() {}"), "nothing runs new.md:3 (rust)"),
        (fenced("text", "the output of nothing"), "nothing runs new.md:3 (text)"),
        ("- A list\n\n  ~~~json\n  {}\n  ~~~\n", "nothing runs new.md:3 (json)"),
        ("Prose.\n\n    print(1)\n", "nothing runs new.md:3 (indented)"),
        (fenced("python", "x = 0") + fenced("python", "1 / x"), 'new.md.py", line 10'),
        (fenced("python", "print(1 + 1)  # 3"), "new.md:4 says '3', but prints '2'"),
        (fenced("python", "print(3)\nif False:\n    print(3)  # 3"), "new.md:6 says '3', but prints ''"),
        (fenced("python", "print(12)") + fenced("text", "2"), "new.md:9 shows"),
        (fenced("sh", "echo 1") + fenced("sh", "echo 2") + fenced("text", "1"), "new.md:15 shows"),
        (fenced("sh", "x=1") + fenced("sh", "false | cat\necho $x"), "failed at line 10"),
        (fenced("sh", "exit") + fenced("sh", "false"), "a block ended the shell"),
        (fenced("diff", "--- a/dev\n+++ b/dev\n@@ -2,2 +2,2 @@\n-gone\n+new\n lost"), "dev: patch does not apply"),
        # Were the next two run after all, they would only print.
        (fenced("sh", "echo pip install ."), "`pip` needs a recipe"),
        (fenced("python", "print('eddy.example.org:50151')"), "stands in for eddy.example.org:50151"),
    ],
)
def test_a_block_that_is_wrong_or_that_nothing_runs_fails_its_page(markdown, cause, tmp_path):
    with pytest.raises(AssertionError, match=re.escape(cause)):
        Page("new.md", markdown, tmp_path).finish()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("./dev tset", "no command tset"),
        ("./dev image --rocm", "--rocm is not in"),
        ("./dev image  # or --rocm", "--rocm is not in"),
        ("./dev emulate pytest tests/missing", "tests/missing is not in"),
        ("./dev exec python -m tests.missing --count 9", "No module named"),
        ("docker compose up --detached", "unknown flag"),
        ("docker load -i dist/eddy-0.0.0.oci.tar", "archive"),
        ("pip install dist/eddy-*.whl", "wheel"),
        ("make all", "does not know `make all`"),
        ("./dev test (", "syntax error"),
    ],
)
def test_a_command_that_is_only_checked_can_fail(command, cause, tmp_path):
    page = Page("new.md", fenced("sh", command), tmp_path)
    with pytest.raises(AssertionError, match=re.escape(cause)):
        check_block(page, page.take("sh"))
