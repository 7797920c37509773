"""What our pages share: each is one file that needs no network, and in which names stay text."""

import html
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:;
      script-src 'unsafe-inline'; style-src 'unsafe-inline'">"""


def fill(template: str, **parts: str) -> bytes:
    """The template with these parts of HTML, and the shared `$head`."""
    head = f"{_HEAD}\n<style>\n{source(__name__, 'page.css')}</style>"
    page = Template(template).substitute(parts, head=head)
    return page.encode(errors="backslashreplace")


def source(module: str, name: str) -> str:
    """The text of a file that lies beside a module."""
    return (files(module.rpartition(".")[0]) / name).read_text("utf-8")


def text(words: str) -> str:
    """HTML for words that a user chose, in whichever direction they are written."""
    return f"<bdi>{html.escape(words)}</bdi>"


def figures(values: Iterable[tuple[str, str]]) -> str:
    return "".join(f"<div><dt>{label}</dt><dd>{value}</dd></div>" for label, value in values)


def row(cells: Sequence[str], attributes: str = "") -> str:
    """From cells of HTML."""
    return f"<tr{attributes}>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>\n"
