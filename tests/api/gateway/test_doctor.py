import subprocess
import sys
from unittest.mock import Mock

import anyio
import pytest

from slackwater import Config, devices, diagnosis
from slackwater.actors.terms.clocks import DeviceSettings

MEASURED = '[streams.a]\nvariants = [{ model = "a", p50_ms = 10, p99_ms = 12 }]\n'
WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["grpc", "pynvml", "tritonclient", "uvloop", "tomlkit"]))
from slackwater.cli.main import main
main()
"""


def without_the_extra(command, file):
    arguments = [sys.executable, "-c", WITHOUT_THE_EXTRA, command, file]
    return subprocess.run(arguments, capture_output=True, text=True)


def test_a_plain_configuration_is_checked_without_the_extra(tmp_path):
    (file := tmp_path / "plain.toml").write_text(f'{MEASURED}delivery_boundary = "consumer"')
    done = without_the_extra("doctor", file)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "ready with warnings")
    assert 'delivery_boundary = "consumer" is not enforced' in done.stdout
    assert "ok: tasks match on" in done.stdout


@pytest.mark.parametrize("command", ["serve", "profile", "doctor"])
def test_a_missing_extra_is_named_with_its_command(tmp_path, command):
    (file := tmp_path / "gateway.toml").write_text(f"{MEASURED}[triton]")
    done = without_the_extra(command, file)
    assert done.returncode == 2
    assert 'pip install "slackwater[gateway]"' in done.stderr


@pytest.mark.parametrize(
    ("contract", "severity", "text"),
    [
        ("max_age_ms = 9", "error", "no result can be fresh"),
        ('class = "high"\nperiod_ms = 8', "error", "need 125% of the slots"),
        ('class = "high"\nperiod_ms = 10', "warning", "need 120% of the slots when calls are slow"),
        ("period_ms = 30\nmax_age_ms = 35", "warning", "raise max_age_ms to 40"),
        ("deadline_ms = 9", "warning", "meets no deadline"),
    ],
)
def test_a_contract_that_cannot_be_met_is_named(tmp_path, contract, severity, text):
    (file := tmp_path / "plain.toml").write_text(MEASURED + contract)
    (finding,) = diagnosis.diagnose(Config.load(file))
    assert finding.severity == severity
    assert text in finding.text


@pytest.mark.parametrize(
    ("probe", "timeout_s", "problem"),
    [("raise SystemExit(9)", 60, "status 9"), ("import time; time.sleep(60)", 0.05, "hung")],
)
def test_a_broken_graphics_driver_is_a_warning(monkeypatch, probe, timeout_s, problem):
    monkeypatch.setattr(devices, "_PROBE", probe)
    monkeypatch.setattr(devices, "PROBE_TIMEOUT_S", timeout_s)
    *_, finding = diagnosis.diagnose_gpus()
    assert finding.severity == "warning"
    assert problem in finding.text


def test_a_card_is_read_as_far_as_it_reports(monkeypatch):
    nvml = pytest.importorskip("pynvml")
    for name, call in {
        "Init": Mock(),
        "Shutdown": Mock(),
        "SystemGetDriverVersion": Mock(return_value="555.1"),
        "DeviceGetCount": Mock(return_value=1),
        "DeviceGetHandleByIndex": Mock(),
        "DeviceGetName": Mock(return_value="Card"),
        "DeviceGetPerformanceState": Mock(return_value=2),
        "DeviceGetEnforcedPowerLimit": Mock(side_effect=nvml.NVMLError_NotSupported()),
        "DeviceGetCurrentClocksEventReasons": Mock(
            return_value=nvml.nvmlClocksEventReasonSwThermalSlowdown
        ),
    }.items():
        monkeypatch.setattr(nvml, f"nvml{name}", call)
    assert devices.nvidia_cards() == [devices.Card("Card", "555.1", 2, None, slowed_down=True)]
    assert "slowed down" in next(diagnosis.diagnose_gpus()).text


@pytest.mark.parametrize(
    ("failing", "lock_sm_mhz", "severity", "text"),
    [
        (None, 1500, "ok", "runs at 1470 of 2000 MHz"),
        (None, 2100, "error", "reaches 2000 MHz"),
        ("DeviceGetHandleByIndex", None, "error", "cannot open card 0"),
        ("DeviceGetClockInfo", None, "warning", "cannot be read"),
    ],
)
def test_the_configured_card_is_read_and_never_set(
    monkeypatch, failing, lock_sm_mhz, severity, text
):
    nvml = pytest.importorskip("pynvml")
    answers = dict.fromkeys(["Init", "Shutdown", "DeviceGetHandleByIndex", "DeviceGetUUID"], "")
    answers |= {"DeviceGetClockInfo": 1470, "DeviceGetMaxClockInfo": 2000}
    for name, value in (answers | {"DeviceSetGpuLockedClocks": None}).items():
        error = nvml.NVMLError_NotSupported() if name == failing else None
        monkeypatch.setattr(nvml, f"nvml{name}", Mock(return_value=value, side_effect=error))
    finding = anyio.run(diagnosis.diagnose_device, DeviceSettings(lock_sm_mhz=lock_sm_mhz))
    assert finding.severity == severity
    assert text in finding.text
    nvml.nvmlDeviceSetGpuLockedClocks.assert_not_called()
