"""The manual's code runs, prints what the manual shows, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.M | re.S)
OUTPUT = re.compile(r"^```\n\n```text\n(.*?)^```", re.M | re.S)
"""A text block that directly follows another block shows what that one prints."""


def read(page):
    return page.read_text(encoding="utf-8")


def comparable(text):
    """Error bars follow rounding, which differs between processors. Lines move with the page."""
    text = re.sub(r" \(good to \S+\)", "", text)
    return re.sub(r" +", " ", re.sub(r"\S+\.py:\d+", "file:line", text))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [p for p in PAGES if CODE.search(read(p))], ids=lambda p: p.name)
def test_the_code_of_a_page_runs_from_top_to_bottom(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(CODE.findall(read(page))), encoding="utf-8")

    done = subprocess.run(
        [sys.executable, "-X", "utf8", "example.py"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
    )

    assert done.returncode == 0, done.stderr
    for shown in OUTPUT.findall(read(page)):
        assert comparable(shown) in comparable(done.stdout)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", CODE.sub("", read(page))):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in read(PAGES[0])] == []
