"""The code in the README and the docs runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from slackwater import Config
from tests.api.photos import harbour

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need photos or a server, and are run by the tests of those.
NEEDING_MORE = "photos.md", "operating.md"
CELL = "# %%"
# As Jupyter does, it runs each cell as a task of its own, on one loop that goes on.
NOTEBOOK = f"""
import ast, asyncio, sys

async def run(cell, names):
    if waiting := eval(compile(cell, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
        await waiting

with asyncio.Runner() as loop:
    names = {{"__name__": "__main__"}}
    for cell in sys.argv[1].split("{CELL}"):
        loop.run(run(cell, names))
"""


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        if page.name not in NEEDING_MORE
        for number, code in enumerate(
            re.findall(f"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))
        )
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, tmp_path):
    if '"photos"' in code:
        harbour.put(tmp_path / "photos", range(3))
    environment = os.environ | {"PYTHONPATH": str(ROOT / "examples")}
    command = ["-c", NOTEBOOK, code] if code.startswith(CELL) else ["-c", code]
    subprocess.run([sys.executable, *command], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("code", blocks("toml"))
def test_a_configuration_loads(code, tmp_path):
    (tmp_path / "config.toml").write_text(code)
    assert Config.load(tmp_path / "config.toml").streams


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(
        r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            assert f"# {heading.replace('-', ' ')}\n" in linked.read_text("utf-8").lower()
