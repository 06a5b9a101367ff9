"""A page reads the same on the site as in a viewer of GitHub's Markdown."""

import re
from collections import Counter
from html import unescape
from pathlib import Path

import pytest
from markdown import markdown
from markdown_it import MarkdownIt
from mkdocs.config import load_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture(scope="module")
def config():
    return load_config(str(ROOT / "mkdocs.yml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_it_has_the_same_anchors_lists_tables_and_code(page, config):
    text = page.read_text(encoding="utf-8")
    site = markdown(
        text, extensions=config.markdown_extensions, extension_configs=config.mdx_configs
    )
    plain = MarkdownIt().enable("table").render(text)

    titles = (words_of(title) for title in re.findall(r"<h\d>(.*?)</h\d>", plain))
    anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    assert re.findall(r'<h\d id="(.*?)"', site) == anchors, "give each heading a plain, new name"

    tags = re.compile(r"<(li|ul|ol|td|pre|em|strong|img)\b")
    assert Counter(tags.findall(site)) == Counter(tags.findall(plain)), (
        "put an empty line before each list and table, and indent a list's blocks by four spaces"
    )
    assert r"\|" not in words_of(site), "keep a | in a table outside of backticks"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_no_text_hides_on_the_line_that_opens_a_block(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    for info in (token.info for token in tokens if token.type == "fence"):
        assert re.fullmatch(r'[a-z]*( title="[^"]+")?', info)


def words_of(html):
    return unescape(re.sub(r"<.*?>", "", html))
