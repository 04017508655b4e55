"""A few facts about an object, as text for a terminal or as a table for a notebook."""

from collections.abc import Mapping
from html import escape


def as_text(title: str, facts: Mapping[str, str]) -> str:
    return "\n".join([title, *(f"  {name}: {value}" for name, value in facts.items() if value)])


def as_html(title: str, facts: Mapping[str, str]) -> str:
    """The class keeps Jupyter from reading dollar signs in users' names as mathematics."""
    cell = 'style="text-align: left; vertical-align: top"'
    rows = "".join(
        f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(value)}</td></tr>"
        for name, value in facts.items()
        if value
    )
    content = f"<b>{escape(title)}</b><table>{rows}</table>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def some(names: list[str], most: int = 6) -> str:
    """The first few, and how many follow."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
