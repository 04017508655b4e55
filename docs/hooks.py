"""Fits pages that are written for the repository into the site that mkdocs builds."""

import logging
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
log = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    """The README is the front page."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    text = re.sub(r"\]\((?!#|\w+:)", "](../", text).replace("](../docs/", "](")
    files.append(File.generated(config, "index.md", content=text))
    return files


def on_page_markdown(markdown, page, **_):
    """A link to a file outside docs/ becomes its path in the repository."""

    def as_path(link):
        text, path = link.groups()
        if not (ROOT / path).exists():
            log.warning("%s links to %s, which does not exist.", page.file.src_uri, path)
        return f"`{path}`" if text.strip("`") in path else f"{text} (`{path}`)"

    markdown = markdown.replace("](../README.md", "](index.md")
    return re.sub(r"\[([^\]]*)\]\(\.\./([^)#]+)[^)]*\)", as_path, markdown)
