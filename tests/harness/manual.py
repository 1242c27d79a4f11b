"""The manual's pages and their code blocks, as a Markdown renderer finds them."""

from dataclasses import dataclass

from markdown_it import MarkdownIt
from tests.harness.checkout import ROOT

PAGES = sorted(str(path.relative_to(ROOT)) for pattern in ["*.md", "docs/**/*.md"] for path in ROOT.glob(pattern))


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


def code_block(page, language, containing):
    return only(blocks_in((ROOT / page).read_text()), language, containing).text
