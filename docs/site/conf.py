"""Sphinx's settings. scripts/docs runs it on the checkout, with the Python package on the path."""

import re
from typing import Any

import dekko

project = "dekko"
release = dekko.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_param = False
html_theme = "furo"
html_show_copyright = False
html_copy_source = False

API_PAGES = ["docs/site/python-api", "docs/site/cpp-api"]


def add_contents(_app: Any, name: str, source: list[str]) -> None:
    """The sidebar follows the README's manual, which has a heading for each part."""
    if name != root_doc:
        return
    manual = source[0].partition("\n## Manual\n")[2]
    parts = {
        title: re.findall(r"\]\(([\w/-]+)\.md\)", text)
        for title, text in re.findall(r"^### (.*)\n((?:(?!### ).*\n)*)", manual, re.MULTILINE)
    }
    for title, pages in (parts | {"API reference": API_PAGES}).items():
        source[0] += "\n".join(
            ["\n```{toctree}", ":hidden:", f":caption: {title}", *pages, "```\n"]
        )


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
