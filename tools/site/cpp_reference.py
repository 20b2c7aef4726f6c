"""A MkDocs hook that runs Doxygen on the headers that docs/api/cpp.md lists, and links that page to the result."""

import re
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGE = "api/cpp.md"
HEADER = re.compile(r"^- `(.+)`$", re.MULTILINE)


def run_doxygen(headers: list[str], folder: Path) -> None:
    settings = f"""{(HERE / "Doxyfile").read_text()}
        INPUT = {" ".join(headers)}
        HTML_OUTPUT = "{folder}/html"
        GENERATE_TAGFILE = "{folder}/tags.xml"
    """
    if subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=ROOT, check=False).returncode != 0:
        raise PluginError(f"Doxygen could not read the headers that docs/{PAGE} lists")


def pages_of_headers(tags: Path) -> dict[Path, str]:
    return {
        ROOT / file.findtext("path", "") / file.findtext("name", ""): file.findtext("filename", "")
        for file in ElementTree.parse(tags).iterfind("compound[@kind='file']")
    }


def on_files(files: Files, config: MkDocsConfig) -> None:
    page = files.src_uris[PAGE]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run_doxygen(HEADER.findall(page.content_string), folder)
        for path in (folder / "html").rglob("*.*"):
            files.append(
                File.generated(config, f"api/cpp/{path.relative_to(folder / 'html')}", content=path.read_bytes())
            )
        pages = pages_of_headers(folder / "tags.xml")
    page.content_string = HEADER.sub(lambda line: f"- [`{line[1]}`](cpp/{pages[ROOT / line[1]]})", page.content_string)
