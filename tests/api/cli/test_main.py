import gc
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from slackwater.cli.main import app, main

ROOT = Path(__file__).parents[3]


def commands(command=app):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from commands(each)


def parse(call):
    """Raises if the words are no call of a command."""
    command, words = app, shlex.split(call, comments=True)
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    command.make_context(command.name, words)


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gc, "set_threshold", id)
    monkeypatch.setattr(gc, "freeze", list)

    def status_and_output(*arguments):
        monkeypatch.setattr(sys, "argv", ["slackwater", *arguments])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code, "".join(capsys.readouterr())

    return status_and_output


@pytest.mark.parametrize("command", list(commands()), ids=lambda command: command.name)
def test_every_help_page_has_examples_that_parse(command):
    calls = re.findall("slackwater (.*)", command.epilog)
    assert calls
    for call in calls:
        parse(call)


def test_the_manuals_calls_parse():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    calls = re.findall(r"(?m)^slackwater ([^|>&\\\n]*)$", pages)
    assert len(calls) > 5
    for call in calls:
        parse(call)


def test_the_list_of_commands_is_not_cut_short(run):
    status, shown = run("-h")
    assert status == 0 and "..." not in shown.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("", "Commands:"),
        ("reconstruct photos -o ''", "the path is empty"),
        ("export project --format colmap -o out", "'colmap' is not one of"),
        ("export project --format ply -o out", "project is no project"),
        (f"status {'a' * 300}", "is no project"),
        ("tasks retry project", "or --all"),
        ("tasks retry project first", "not a valid integer"),
    ],
)
def test_a_wrong_call_exits_with_2_says_why_and_writes_nothing(run, tmp_path, call, words):
    status, said = run(*shlex.split(call))
    assert status == 2 and words in said and not any(tmp_path.iterdir())


def test_an_error_of_the_system_is_one_line(run):
    status, said = run("demo", "-o", "a" * 300)
    assert status == 1 and said.count("\n") == 1 and "too long" in said


def test_help_loads_none_of_the_runtime():
    code = "import sys, slackwater.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"anyio", "msgspec", "numpy", "rich", "sqlite3"}.intersection(loaded)
