import importlib
from pathlib import Path

import pytest

pytest.importorskip("tritonclient.grpc", reason="it comes with the extra `gateway`")


@pytest.mark.parametrize(
    ("last", "at_end", "failure"),
    [
        ({}, {}, None),
        ({}, {"payload_bytes": 9}, "payload_bytes is 9"),
        ({"memory_mib": 120}, {}, "memory grew by 20 MiB"),
        ({"served_after_s": {"pose": 2.1}}, {}, "pose waited 2.1 s"),
        ({"quarantined": 0}, {}, "no kill broke a call"),
    ],
)
def test_each_check_of_the_soak_can_fail(monkeypatch, last, at_end, failure):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    soak = importlib.import_module("gateway_soak")
    first = soak.Restart(10, 100, 0, {"pose": 0.5})
    restarts = [first, first._replace(**{"quarantined": 1} | last)]
    metrics = dict.fromkeys(soak.RESOURCE_GAUGES, 0) | at_end
    found = list(soak.failures(restarts, {f"slackwater_{k}": v for k, v in metrics.items()}))
    assert [failure in each for each in found] == ([True] if failure else [])
