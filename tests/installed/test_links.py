"""Every link of the installed manual leads to a file and a heading, and so does every page that the sources name."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    """They follow GitHub's rule."""
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose_of(page))
    }


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def dead_links(page):
    links = re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    return [link for link in links if not link.startswith("https://") and not leads_somewhere(link, page)]


def test_a_dead_link_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `--set` option\n[1](#the---set-option) [2](#gone) [3](a.md) [`4`](b.md) `[](int x)`\n")
    assert dead_links(page) == ["#gone", "b.md"]


def test_the_installed_manual_has_no_dead_link(installation):
    pages = list((installation.package / "share").rglob("*.md"))
    assert len(pages) > len(list(ROOT.glob("docs/**/*.md")))
    assert [(page.name, link) for page in pages for link in dead_links(page)] == []


def test_the_contents_page_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\((.*?)\)", (ROOT / "docs/index.md").read_text())
    assert {"index.md", *listed} == {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")}


def test_the_sources_name_only_pages_that_exist():
    search = ["git", "grep", "-ohE", r"docs/[a-z/-]+\.md(#[a-z0-9_-]+)?", "--", ":!tests/compatibility/releases"]
    links = set(subprocess.run(search, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split())
    assert [link for link in links if not leads_somewhere(link, ROOT / "README.md")] == []
