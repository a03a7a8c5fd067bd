"""Sphinx's settings for `make docs`. The pages stay plain Markdown that reads in the repository."""

import re
import sys
from pathlib import Path

from sphinx.application import Sphinx

import tfxio_lite

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "tfxio_lite"
release = tfxio_lite.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "api_pages"]

myst_heading_anchors = 4
default_role = "literal"  # Docstrings quote code as Markdown does.
smartquotes_action = "D"  # Dashes only, since the quotes of a value such as "error" must not curl.
autodoc_typehints = "none"  # Aliases would be spelled out, and take lines.
autodoc_preserve_defaults = True
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 90

# Furo uses the reader's own fonts, and the search runs in the browser: no other host is asked.
html_theme = "furo"
html_copy_source = html_show_copyright = False


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Make the sidebar from index.md: each of its sections lists the pages that it links to."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"\]\(([\w/-]+)\.md\)", section))
        if pages:
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"
    source[0] += "\n```{toctree}\n:caption: API\n:maxdepth: 1\n:glob:\n\napi/*\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
