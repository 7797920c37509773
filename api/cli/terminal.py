"""Writing to the terminal. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Sequence
from typing import TextIO

import click


def plain(text: str) -> str:
    """A file's name may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str = "") -> None:
    _write(line, sys.stdout)


def note(line: str) -> None:
    _write(line, sys.stderr)


def complain(message: str) -> None:
    note(f"slackwater: {message}")


def say_json(value: object) -> None:
    import msgspec  # which `--help` need not wait for

    click.echo(msgspec.json.encode(value))


def say_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def _write(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    writable = plain(line).encode(encoding, "backslashreplace").decode(encoding)
    print(writable, file=stream, flush=True)
