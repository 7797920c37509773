import pytest

pytest.importorskip("tritonclient.grpc", reason="it comes with the extra `gateway`")


from slackwater import UsageError
from slackwater.gateway import calibration
from slackwater.gateway.measurement import LatencySeries
from slackwater.gateway.settings import GatewayConfig
from tests.api.gateway.config_files import (
    calibrate,
    doctor,
    profiles_at_start,
    write_config,
)

pytestmark = pytest.mark.usefixtures("no_gpu")


def test_calibrate_writes_a_new_file_that_doctor_finds_ready(server, tmp_path, capsys):
    file = write_config(tmp_path, server.address)
    before = file.read_text()
    verdict, warnings = doctor(file, capsys)
    assert verdict == "ready with warnings"
    assert "no measured latency" in warnings

    new = calibrate(file)
    assert file.read_text() == before
    assert "# It finds people." in new.read_text()
    assert doctor(new, capsys) == ("ready", "")
    assert profiles_at_start(new)["small"]["small"] > 0
    with pytest.raises(UsageError, match="exists already"):
        calibrate(new, new)


def test_with_several_slots_calibrate_measures_pairs(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(calibration, "NO_CORUN_SLOWDOWN", 0)
    new = calibrate(write_config(tmp_path, server.address, top="slots = 2"))
    shown = capsys.readouterr().out
    assert "large beside small" in shown
    assert "small beside large" in shown
    assert GatewayConfig.load(new).no_corun == [("detector", "small")]


@pytest.mark.parametrize(("slowdown", "apart"), [(1.9, []), (2.0, [("one", "other")])])
def test_streams_are_kept_apart_if_either_is_slowed_down_twofold(slowdown, apart):
    profiles = dict.fromkeys("ab", calibration.Profile(LatencySeries([1]), None))
    beside = {("a", "b"): LatencySeries([1]), ("b", "a"): LatencySeries([slowdown])}
    pairs = [calibration.ConcurrentStreams(("one", "other"), ("a", "b"))]
    assert calibration.no_corun_pairs(pairs, profiles, beside) == apart
