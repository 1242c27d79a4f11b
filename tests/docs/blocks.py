"""The code blocks of the README and of docs/, as a Markdown renderer finds them."""

from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    # Of its opening fence, from 1.
    line: int
    text: str

    @property
    def lines(self):
        return range(self.line + 1, self.line + 1 + self.text.count("\n"))


def blocks_in(markdown):
    """A block that is indented instead of fenced has the language "indented", which nothing runs."""
    return [
        Block(token.info.strip() if token.type == "fence" else "indented", token.map[0] + 1, token.content)
        for token in MarkdownIt().parse(markdown)
        if token.type in ("fence", "code_block")
    ]


def only(blocks, language, containing=""):
    found = [block for block in blocks if block.language == language and containing in block.text]
    assert len(found) == 1, f"{len(found)} {language} blocks have {containing!r}"
    return found[0]
