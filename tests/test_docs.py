"""The manual's code runs, its links resolve, and its API reference is up to date."""

import os
import runpy
import subprocess
import sys

import pytest

from slackwater import Config
from slackwater.sim import Scenario
from tests.api.photos import harbour
from tests.manual import DOCS, PAGES, ROOT, anchors, code_blocks, links

CELL = "# %%"
# Runs each cell as a task of its own on one lasting event loop, as Jupyter does.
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


def examples_in(language):
    """The code blocks outside the tutorials, which test_tutorials.py follows."""
    return [
        pytest.param(block.text, id=f"{page.name}:{block.line}")
        for page in PAGES
        if page.parent.name != "tutorials"
        for block in code_blocks(page)
        if block.language == language
    ]


@pytest.mark.parametrize("code", examples_in("python"))
def test_python_runs(code, tmp_path):
    if '"photos"' in code:
        harbour.put(tmp_path / "photos", range(3))
    environment = os.environ | {"PYTHONPATH": str(ROOT / "examples")}
    command = ["-c", NOTEBOOK, code] if code.startswith(CELL) else ["-c", code]
    subprocess.run([sys.executable, *command], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("code", examples_in("toml"))
def test_a_configuration_or_scenario_loads(code, tmp_path):
    (tmp_path / "settings.toml").write_text(code)
    settings = Scenario if "duration_ms" in code else Config
    assert settings.load(tmp_path / "settings.toml").streams


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for link in links(page):
        if link.startswith("https:"):
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            assert anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(DOCS.rglob("*.md")) <= linked


def test_the_api_reference_is_up_to_date():
    generated = runpy.run_path(str(DOCS / "generate_api.py"))["reference"]()
    committed = (DOCS / "api.md").read_text("utf-8")
    assert committed == generated, "run: python docs/generate_api.py"
