import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from slackwater.sim import Scenario, simulate

ROOT = Path(__file__).parents[3]
SCENARIOS = ROOT / "examples" / "scenarios"
SCORER = ROOT.parent / "shared" / "tools" / "score_trace.py"


def command(*arguments, hash_seed="0"):
    return subprocess.run(
        [sys.executable, "-m", "slackwater", *map(str, arguments)],
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
    )


@pytest.fixture
def scenario_file(tmp_path):
    faults = '[[faults]]\nkind = "broken_call"\nat_ms = 500\nfor_ms = 500\nshare = 0.2\n'
    text = (SCENARIOS / "gate-s-b.toml").read_text().replace("30_000", "3000")
    (tmp_path / "scenario.toml").write_text(text + faults)
    return tmp_path / "scenario.toml"


def test_a_seed_gives_one_digest_in_any_process(scenario_file):
    digests = {
        json.loads(command("simulate", scenario_file, "--json", hash_seed=seed).stdout)["digest"]
        for seed in "12"
    }
    scenario = Scenario.load(scenario_file)
    assert digests == {simulate(scenario, seed=1).digest}
    assert simulate(scenario, seed=2).digest not in digests


def test_the_table_has_a_row_for_each_stream(scenario_file):
    shown = command("simulate", scenario_file, "--policy", "latest", "--load", "1.25")
    assert (shown.returncode, shown.stdout.split(":")[0]) == (0, "latest, seed 1")
    names = [line.split()[0] for line in shown.stdout.splitlines()[2:-1]]
    assert names == ["detector", "depth", "pose", "vlm"]


def test_a_wrong_scenario_is_a_message_and_status_2(tmp_path):
    (tmp_path / "wrong.toml").write_text("[streams.a]\nperiod_ms = 33")
    shown = command("simulate", tmp_path / "wrong.toml")
    assert shown.returncode == 2
    assert shown.stderr.endswith("models.a: its latency is missing: give p50_ms and p99_ms\n")


@pytest.mark.skipif(not SCORER.exists(), reason="the independent scorer is not here")
def test_an_independent_scorer_agrees_with_the_report(scenario_file, tmp_path):
    trace = tmp_path / "trace.jsonl"
    shown = command("simulate", scenario_file, "--json", "--load", "1.5", "--trace", trace)
    scored = json.loads(subprocess.check_output([sys.executable, SCORER, trace]))["streams"]
    for name, told in json.loads(shown.stdout)["streams"].items():
        assert {key: told[key] for key in scored[name]} == pytest.approx(scored[name], abs=0.051)
