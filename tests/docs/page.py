"""Follows one page as a reader would, and keeps count of the blocks that nothing has dealt with."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness.checkout import ROOT
from tests.harness.manual import blocks_in, only

ADDRESS = re.compile(
    r"\b(?:https?|ssh|git)://[^\s\"']+|\b(?:localhost|[\w-]+(?:\.[\w-]+)+):\d+|\[[\da-f:]*::[\da-f]*\]:\d+"
)
# These would change the machine, reach beyond it, or never end.
NOT_TO_RUN = re.compile(r"\./dev\b|\b(?:pip3?|docker|podman|kubectl|sudo|curl|wget|git|eddy serve|eddyd)(?=\s)")
# Any other could point a client at somebody's real server, or a server at their state.
KEPT_VARIABLES = ("EDDY_DEVICE", "EDDY_TOOLCHAIN", "EDDY_CUDA_PATH", "EDDY_KERNEL_CACHE", "EDDY_EMULATOR")


class Page:
    def __init__(self, name, markdown, folder):
        self.name, self.folder = name, folder / "reader"
        self.folder.mkdir()
        self._blocks = blocks_in(markdown)
        self._left = list(self._blocks)
        # From what the page says to what the test has in its place.
        self.stand_ins = {}
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(KEPT_VARIABLES) or not name.startswith(("EDDY_", "FORCE_COLOR"))
        }
        self.environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "client/python"), str(ROOT)])

    def take(self, language, containing=""):
        """The caller answers for the block from here on."""
        block = only(self._left, language, containing)
        self._left.remove(block)
        return block

    def text_to_run(self, block):
        for address in ADDRESS.findall(block.text):
            assert address in self.stand_ins, (
                f"{self.name}:{block.line}: no server of the test's stands in for {address}"
            )
        text = block.text
        for written, ours in self.stand_ins.items():
            text = text.replace(written, ours)
        return text

    def output_of(self, *command, cwd=None, timeout=300):
        pipe, streams = subprocess.PIPE, {"stdin": subprocess.DEVNULL, "text": True, "start_new_session": True}
        with subprocess.Popen(
            command, cwd=cwd or self.folder, env=self.environment, stdout=pipe, stderr=pipe, **streams
        ) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert process.returncode == 0, f"{self.name}:\n{output}{errors}"
        return output

    def run_shell(self, then="", timeout=300):
        """Runs the `sh` blocks that are left, and returns what each prints, and last what `then` does."""
        if not (blocks := self._take_all("sh")):
            return []
        for block in blocks:
            found = NOT_TO_RUN.search(re.sub(r"(?m)(^|\s)#.*", "", block.text))
            assert not found, f"{self.name}:{block.line}: `{found[0]}` needs a recipe, or a row in only_checked.py"
        script = self._write(blocks, ".sh", ending=r"printf '\0'", then=then)
        start = """trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR; source "$0" """
        printed = self.output_of("bash", "-euo", "pipefail", "-c", start, script, timeout=timeout).split("\0")
        assert len(printed) == len(blocks) + 1, f"{self.name}: a block ended the shell"
        for block, output in zip(blocks, printed, strict=False):
            self._compare_with_next(block, output)
        return printed

    def run_python(self):
        if not (blocks := self._take_all("python")):
            return
        script = self._write(blocks, ".py")

        def as_own_file(match):
            (block,) = (block for block in blocks if int(match[1]) in block.lines)
            return f"model.py:{int(match[1]) - block.line}"

        with tempfile.NamedTemporaryFile("r") as record:
            self.output_of(sys.executable, "-m", "tests.docs.interpreter", self.name, script, record.name)
            writes = json.load(record)
        for block in blocks:
            output = "".join(text for line, text in writes if line in block.lines)
            self._compare_with_next(block, re.sub(rf"\S*{re.escape(script.name)}:(\d+)", as_own_file, output))

    def check_diffs(self):
        """Together they are one patch. A reader may have applied it already."""
        if not (blocks := self._take_all("diff")):
            return
        patch = "".join(block.text for block in blocks)
        forward, backward = (
            subprocess.run(["git", "apply", "--check", *flags], input=patch, cwd=ROOT, capture_output=True, text=True)
            for flags in ([], ["--reverse"])
        )
        assert 0 in (forward.returncode, backward.returncode), f"{self.name}:\n{forward.stderr}"

    def finish(self):
        self.check_diffs()
        self.run_shell()
        self.run_python()
        left = [f"{self.name}:{block.line} ({block.language or 'no language'})" for block in self._left]
        assert not left, f"nothing runs {', '.join(left)}; see docs/testing.md"

    def _take_all(self, language):
        taken = [block for block in self._left if block.language == language]
        self._left = [block for block in self._left if block not in taken]
        return taken

    def _write(self, blocks, suffix, ending="", then=""):
        """A real file, as `@eddy.function` needs one, in which each line has the number that it has on the page."""
        text = ""
        for block in blocks:
            text += "\n" * (block.line - text.count("\n")) + self.text_to_run(block) + ending + "\n"
        script = self.folder.parent / (Path(self.name).name + suffix)
        script.write_text(text + then)
        return script

    def _compare_with_next(self, block, output):
        shown = dict(itertools.pairwise(self._blocks)).get(block)
        if shown in self._left and shown.language in ("text", ""):
            self._left.remove(shown)
            is_shown = shown.text.strip() and f"\n{output}".endswith(f"\n{shown.text}")
            assert is_shown, f"{self.name}:{shown.line} shows\n{shown.text}but the output is\n{output}"
