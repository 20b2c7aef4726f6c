"""A MkDocs hook that gives each example a page, so that the manual's links to ../examples work on the site too."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
LANGUAGES = {
    ".S": "asm",
    ".c": "c",
    ".codelet": "cpp",
    ".cpp": "cpp",
    ".py": "python",
    ".sv": "verilog",
    ".txt": "cmake",
    ".yaml": "yaml",
}
#: The first group is the way from a page to the top of the manual, and the second the path from the project's root.
LINK = re.compile(r"\]\(((?:\.\./)*)\.\./(examples[^)]*?)/?\)")


def add_pages(path: Path, files: Files, config: MkDocsConfig) -> None:
    """A file's page shows its text, and a folder's lists its files."""
    name = path.relative_to(ROOT)
    if path.is_dir():
        shown = [one for one in sorted(path.iterdir()) if one.suffix in LANGUAGES or one.is_dir()]
        shown = [one for one in shown if one.name not in ("__pycache__", "build")]
        for one in shown:
            add_pages(one, files, config)
        text = "".join(f"- [`{one.name}`]({path.name}/{one.name}.md)\n" for one in shown)
        text += "".join(f"\n{readme.read_text()}" for readme in path.glob("README.md"))
    else:
        text = f"````{LANGUAGES[path.suffix]}\n{path.read_text()}````\n"
    files.append(
        File.generated(config, f"{name}.md", content=f"# `{name}`\n\n{text}", inclusion=InclusionLevel.NOT_IN_NAV)
    )


def on_files(files: Files, config: MkDocsConfig) -> None:
    add_pages(ROOT / "examples", files, config)


def on_page_markdown(markdown: str, **_: object) -> str:
    return LINK.sub(r"](\1\2.md)", markdown)
