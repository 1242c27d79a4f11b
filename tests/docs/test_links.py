"""What a page points to exists: files, headings, and the paths that it names."""

import collections
import itertools
import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from tests.harness.checkout import ROOT
from tests.harness.manual import PAGES

PARSER = MarkdownIt().enable("table")
# A last part in capitals stands for any name.
CHECKOUT_PATH = re.compile(r"(?:client|core|deploy|docs|examples|kernels|proto|server|tests|tools)/[\w./-]*(?<![A-Z])")


def anchors_in(markdown):
    """As GitHub makes them."""
    tokens, seen = PARSER.parse(markdown), collections.Counter()
    for opening, inline in itertools.pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(part.content for part in inline.children)
            slug = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def inline_parts(page):
    return [part for token in PARSER.parse(page.read_text()) for part in token.children or ()]


def links_in(page):
    """Each as it is written, with its file and its anchor. Those to other sites are left out."""
    for part in inline_parts(page):
        if (target := part.attrs.get("href") or part.attrs.get("src")) and not (url := urlsplit(target)).scheme:
            yield target, (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def dead_ends(page):
    for target, file, anchor in links_in(page):
        if not file.exists() or (anchor and anchor not in anchors_in(file.read_text())):
            yield target
    for part in inline_parts(page):
        for word in part.content.split() if part.type == "code_inline" else ():
            if CHECKOUT_PATH.fullmatch(word) and not (ROOT / word).exists():
                yield word


@pytest.mark.parametrize("name", PAGES)
def test_every_link_and_path_leads_somewhere(name):
    assert list(dead_ends(ROOT / name)) == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert {ROOT / name for name in PAGES} - {file for _, file, _ in links_in(index)} == {index}


def test_dead_ends_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `eddy.nn` layers, again\n\n## Limits\n\n## Limits\n")
    (page := tmp_path / "page.md").write_text(
        "# Top\n\n[a](other.md#the-eddynn-layers-again) [b](other.md#limits-1) [c](#top) [d](https://example.org/x)\n"
        "[e](other.md#limits-2) [f](#bottom) ![g](gone.svg) `tests/docs/` `./dev test tests/gone`\n\n"
        "| A table |\n|---|\n| [h](gone.md) |\n"
    )
    assert list(dead_ends(page)) == ["other.md#limits-2", "#bottom", "gone.svg", "gone.md", "tests/gone"]
