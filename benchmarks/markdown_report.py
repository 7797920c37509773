"""Prints a benchmark's table with the hardware and the versions that it was measured on."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from slackwater.actors.ports.linux import processor_name


def print_report(rows: Sequence[dict[str, str]], method: str, packages: Sequence[str]) -> None:
    """Prints a Markdown table. Each row maps the same column headings to its cells."""
    headings = list(rows[0])
    for cells in (headings, ["---"] * len(headings), *(list(row.values()) for row in rows)):
        print(f"| {' | '.join(cells)} |")
    memory_gib = psutil.virtual_memory().total / 2**30
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    print(f"\n{method}")
    print(f"{processor_name()}, {psutil.cpu_count()} logical cores, {memory_gib:.0f} GiB.")
    print(f"{platform.system()}, Python {platform.python_version()}, {versions}.")


def print_columns(
    corner: str, columns: dict[str, dict[str, str]], method: str, packages: Sequence[str]
) -> None:
    """Prints a table given by columns, each of which maps row names to its cells."""
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows = [
        {corner: name} | {heading: cells.get(name, "") for heading, cells in columns.items()}
        for name in names
    ]
    print_report(rows, method, packages)


def dataset_name(photos: Path) -> str:
    return photos.parent.name if photos.name == "images" else photos.name
