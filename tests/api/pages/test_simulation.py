from pathlib import Path

import numpy as np
import pytest

from slackwater import UsageError
from slackwater.cli.simulate import run_simulate

SCENARIOS = Path(__file__).parents[3] / "examples" / "scenarios"
NAME = "</script><b>$data"


def page(folder, scenario, policy="governor", target="page.html"):
    text = (SCENARIOS / f"{scenario}.toml").read_text().replace("30_000", "1500")
    text = text.replace("streams.detector", f'streams."{NAME}"')
    text = text.replace("cameras.detector", f'cameras."{NAME}"')
    (folder / "scenario.toml").write_text(text.replace("\ndetector =", f'\n"{NAME}" ='))
    run_simulate(folder / "scenario.toml", 1, None, policy, None, folder / target, True)
    return folder / target


def test_the_governor_stands_beside_a_baseline_and_the_charts_fit_the_table(tmp_path, visit):
    tab = visit(page(tmp_path, "gate-s-b", "fifo"))
    assert tab.locator("#charts th").all_inner_texts() == ["", "governor", "fifo"]
    assert NAME in tab.locator("#charts bdi").all_inner_texts() and not tab.locator("b").count()
    for run in 0, 1:
        times, ages = np.transpose(tab.evaluate(f"ages(runs[{run}], 0, 0, data.duration)"))
        *_, mean, peak = tab.locator("tr").nth(1 + run).locator("td").all_inner_texts()
        assert np.trapezoid(ages, times) / 1500 == pytest.approx(float(mean), abs=0.1)
        assert ages.max() == pytest.approx(float(peak), abs=0.1)

    drawn = "[...document.querySelectorAll('canvas')].map((canvas) => canvas.toDataURL())"
    before = tab.evaluate(drawn)
    tab.locator("input").fill("1")
    assert not set(before) & set(tab.evaluate(drawn))


def test_a_scenario_with_a_task_has_no_baseline(tmp_path, visit):
    tab = visit(page(tmp_path, "map-while-flying"))
    assert tab.locator("#charts th").all_inner_texts() == ["", "governor"]
    assert tab.evaluate("runs[0].filter((ran) => ran.stream < 0).length") > 10


def test_the_page_never_replaces_the_scenario(tmp_path):
    with pytest.raises(UsageError, match="is the scenario"):
        page(tmp_path, "gate-s-b", target="scenario.toml")
