"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def path(text: str) -> Path:
    """An unset shell variable gives an empty one, which `Path` would take for this folder."""
    if not text:
        raise ValueError("the path is empty")
    return Path(text)


def examples(*calls: str) -> str:
    """For the end of a help page. Click leaves a paragraph that starts with \\b as it is."""
    return "\n".join(["\b", "Examples:", *(f"  slackwater {call}" for call in calls)])


def choice(
    name: str, literal: object, default: str | None, help: str
) -> Callable[[Command], Command]:
    values = click.Choice(get_args(literal))
    return click.option(name, type=values, default=default, show_default=True, help=help)


def output(name: str, metavar: str, help: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option("-o", "--output", name, type=path, metavar=metavar, help=help, **settings)


project = click.argument("project", type=path)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
wait = click.option("--wait", is_flag=True, help="Wait while another process has the project.")
