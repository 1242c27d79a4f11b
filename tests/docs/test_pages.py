"""Every code block of the manual is run, or is listed in only_checked.py and checked."""

import pytest
from tests.docs.command_checks import check_block
from tests.docs.context import CONTEXTS
from tests.docs.only_checked import ONLY_CHECKED
from tests.docs.page import Page
from tests.docs.recipes import RECIPES
from tests.harness.checkout import ROOT
from tests.harness.manual import PAGES


@pytest.mark.parametrize("name", PAGES)
def test_a_reader_can_follow(name, tmp_path):
    page = Page(name, (ROOT / name).read_text(), tmp_path)
    excused = [page.take("sh", excuse.containing) for excuse in ONLY_CHECKED if excuse.page == name]
    if name in RECIPES:
        RECIPES[name](page)
    for block in excused:
        check_block(page, block)
    page.finish()


def test_the_lists_name_only_pages_and_tests_that_exist():
    assert {*RECIPES, *CONTEXTS, *(excuse.page for excuse in ONLY_CHECKED)} <= set(PAGES)
    for excuse in ONLY_CHECKED:
        for file, test in (each.split("::") for each in excuse.done_by):
            assert f"\ndef {test}(" in (ROOT / "tests/release" / file).read_text()
