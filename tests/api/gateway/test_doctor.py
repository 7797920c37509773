import subprocess
import sys

import anyio
import pytest

from slackwater import Config
from slackwater.actors.terms.clocks import DeviceSettings
from slackwater.cli.doctor import run_doctor
from slackwater.gateway import diagnosis, nvidia_cards
from slackwater.gpu import adapters
from tests.gpu.drivers import HANG, install_driver

MEASURED = '[streams.a]\nvariants = [{ model = "a", p50_ms = 10, p99_ms = 12 }]\n'
WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["grpc", "pynvml", "tritonclient", "uvloop", "tomlkit"]))
from slackwater.cli.main import main
main()
"""
WITH_A_HUNG_DRIVER = """
import threading, pynvml
from slackwater.actors.ports import nvml
from slackwater.cli.main import main
pynvml.nvmlInit, nvml.DEADLINE_S = threading.Event().wait, 0.05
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
    ("driver", "timeout_s", "problem"), [("os._exit(9)", 60, "status 9"), (HANG, 0.05, "hung")]
)
def test_a_broken_graphics_driver_is_a_warning(monkeypatch, tmp_path, driver, timeout_s, problem):
    install_driver(monkeypatch, tmp_path, driver)
    monkeypatch.setattr(adapters, "PROBE_TIMEOUT_S", timeout_s)
    *_, finding = diagnosis.diagnose_gpus()
    assert finding.severity == "warning"
    assert problem in finding.text


def test_a_card_is_read_as_far_as_it_reports(card):
    card.unsupported.add("DeviceGetEnforcedPowerLimit")
    card.too_hot = True
    assert anyio.run(nvidia_cards.nvidia_cards) == [
        nvidia_cards.Card("Card", "555.1", 2, None, slowed_down=True)
    ]
    (finding,) = anyio.run(diagnosis.diagnose_cards)
    assert "slowed down" in finding.text


@pytest.mark.parametrize(
    ("unsupported", "lock_sm_mhz", "severity", "text"),
    [
        (None, 1500, "ok", "runs at 1900 of 2000 MHz"),
        (None, 2100, "error", "reaches 2000 MHz"),
        ("Init", None, "error", "cannot open card 0"),
        ("DeviceGetHandleByIndex", None, "error", "cannot open card 0"),
        ("DeviceGetClockInfo", None, "warning", "cannot be read"),
    ],
)
def test_the_configured_card_is_read_and_never_set(card, unsupported, lock_sm_mhz, severity, text):
    card.unsupported.add(unsupported)
    finding = anyio.run(diagnosis.diagnose_device, DeviceSettings(lock_sm_mhz=lock_sm_mhz))
    assert finding.severity == severity
    assert text in finding.text
    assert "DeviceSetGpuLockedClocks" not in card.calls


@pytest.mark.parametrize(
    ("hung", "verdict"),
    [
        ("Init", "not ready"),
        ("DeviceGetHandleByIndex", "not ready"),
        ("DeviceGetUUID", "not ready"),
        ("DeviceGetClockInfo", "ready with warnings"),
        ("DeviceGetCount", "ready with warnings"),
        ("DeviceGetName", "ready with warnings"),
        ("Shutdown", "ready"),
    ],
)
def test_doctor_ends_whichever_call_hangs(card, tmp_path, monkeypatch, capsys, hung, verdict):
    monkeypatch.setattr(diagnosis, "hardware_gpu_name", lambda: None)
    (file := tmp_path / "plain.toml").write_text(f"{MEASURED}[device]")
    card.hang(hung)
    run_doctor(file)
    shown = capsys.readouterr().out
    assert shown.splitlines()[-1] == verdict
    assert ("driver did not answer" in shown) == (verdict != "ready")


def test_a_hung_driver_does_not_keep_the_process_alive(tmp_path):
    pytest.importorskip("pynvml")
    (file := tmp_path / "plain.toml").write_text(f"{MEASURED}[device]")
    arguments = [sys.executable, "-c", WITH_A_HUNG_DRIVER, "doctor", file]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.splitlines()[-1], done.stderr) == (1, "not ready", "")
