"""examples/char_lm.py, as a user runs it."""

import re
import subprocess
import sys
import unicodedata

import pytest
from tests.harness.checkout import ROOT

DEMO = ROOT / "examples" / "char_lm.py"
TEXT = "".join(f"Line {i} says that {i} squared is {i * i}, voilà.\n" for i in range(60))


def demo(*arguments):
    return subprocess.run([sys.executable, DEMO, *arguments], capture_output=True, text=True, timeout=300)


def losses(result):
    assert result.returncode == 0, result.stderr
    return tuple(map(float, re.search(r"([\d.]+) for the GRU, ([\d.]+) for a bigram", result.stdout).groups()))


def test_a_short_run_beats_the_bigram_model():
    model, bigram = losses(demo("--steps=200", "--seconds=200"))
    assert model < bigram


def test_encodings_and_line_ends_do_not_change_the_result(tmp_path):
    path, results = tmp_path / "text", set()
    windows, decomposed = TEXT.replace("\n", "\r\n"), unicodedata.normalize("NFD", TEXT)
    for data in (TEXT.encode(), windows.encode("utf-8-sig"), (TEXT * 2).encode("utf-16"), decomposed.encode()):
        path.write_bytes(data)
        results.add(losses(demo(path, "--steps=2")))
    assert len(results) == 1


def test_one_enormous_line_is_cut(tmp_path):
    path = tmp_path / "text"
    path.write_text(" ".join(map(str, range(20_000))))
    result = demo(path, "--steps=2")
    assert "Cutting 1 of the lines" in result.stdout
    assert losses(result)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"", "0 different lines"),
        (b"one\ntwo\n" * 100, "2 different lines"),
        (bytes(range(256)), "binary"),
        (TEXT.encode("latin-1"), "not valid UTF-8"),
    ],
    ids=["missing", "empty", "tiny", "binary", "latin-1"],
)
def test_unusable_text_is_explained(tmp_path, data, message):
    path = tmp_path / "text"
    if data is not None:
        path.write_bytes(data)
    result = demo(path)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
