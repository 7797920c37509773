import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from slackwater.gpu import adapters
from tests.api.photos import harbour
from tests.api.photos.test_reconstruct_command import run
from tests.gpu.availability import run_without_drivers
from tests.gpu.drivers import CRASH, HANG, install_driver

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's nodes or signals")


def adapter(name, adapter_type):
    return SimpleNamespace(info={"device": name, "adapter_type": adapter_type})


SOFTWARE = [
    adapter("llvmpipe (LLVM 15.0.6, 256 bits)", "CPU"),
    adapter("llvmpipe (LLVM 15.0.6, 256 bits)", "Unknown"),
    adapter("SwiftShader Device (Subzero)", "IntegratedGPU"),
    adapter("Microsoft Basic Render Driver", "DiscreteGPU"),
    adapter("a renderer of the future", "CPU"),
]
INTEGRATED = adapter("Apple M2", "IntegratedGPU")
DISCRETE = adapter("AMD Radeon RX 7600", "DiscreteGPU")


@pytest.mark.parametrize(
    ("found", "best", "name"),
    [
        (SOFTWARE, SOFTWARE[0], None),
        ([*SOFTWARE, INTEGRATED], INTEGRATED, "Apple M2"),
        ([*SOFTWARE, INTEGRATED, DISCRETE], DISCRETE, "AMD Radeon RX 7600"),
    ],
)
def test_a_discrete_card_comes_first_and_software_only_if_asked_for(
    monkeypatch, tmp_path, found, best, name
):
    install_driver(monkeypatch, tmp_path, f"return {found}")
    assert adapters.hardware_gpu_name() == name
    assert adapters.has_hardware_gpu() == (name is not None)
    monkeypatch.setattr(adapters, "adapters", lambda: found)
    assert adapters.best_adapter() is best


@on_linux
def test_no_process_is_started_where_no_device_node_exists(monkeypatch, tmp_path):
    monkeypatch.setattr(adapters, "DEVICES", tmp_path)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert not adapters.has_hardware_gpu()


def test_a_driver_may_print_and_crash_at_exit(monkeypatch, tmp_path):
    driver = f"os.write(1, b'a banner'); atexit.register(os.abort); return {[DISCRETE]}"
    install_driver(monkeypatch, tmp_path, driver)
    assert adapters.hardware_gpu_name() == "AMD Radeon RX 7600"


@pytest.mark.parametrize(
    ("driver", "problem"),
    [
        pytest.param(CRASH, "crashed with signal 11", marks=on_linux),
        pytest.param("os.abort()", "crashed with signal 6", marks=on_linux),
        ("os._exit(9)", "ended with status 9"),
        ("raise OSError('no such symbol')", "failed with OSError: no such symbol"),
    ],
)
def test_a_broken_driver_counts_as_no_gpu_and_is_named(
    monkeypatch, tmp_path, caplog, driver, problem
):
    install_driver(monkeypatch, tmp_path, driver)
    assert not adapters.has_hardware_gpu()
    (warning,) = caplog.records
    assert warning.levelname == "WARNING"
    assert f"{problem}: update the graphics driver" in warning.message


def test_a_driver_that_hangs_is_killed_and_named(monkeypatch, tmp_path, caplog):
    install_driver(monkeypatch, tmp_path, HANG)
    monkeypatch.setattr(adapters, "PROBE_TIMEOUT_S", 0.5)
    before = set(psutil.Process().children())
    assert not adapters.has_hardware_gpu()
    assert "hung for 0.5 s" in caplog.text
    assert set(psutil.Process().children()) <= before


def test_a_hung_probe_ends_without_its_parents_help(monkeypatch, tmp_path):
    install_driver(monkeypatch, tmp_path, HANG)
    command = [sys.executable, "-m", "slackwater.gpu.probe", "0.2"]
    probe = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
    assert probe.returncode == 1 and probe.stderr.startswith(b"Timeout")


@on_linux
def test_reconstruct_outlives_a_driver_that_crashes_and_says_why(monkeypatch, tmp_path):
    install_driver(monkeypatch, tmp_path, CRASH)
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, slackwater.gpu.adapters as adapters\n"
        "adapters.DEVICES = pathlib.Path(__file__).parent\n"
    )
    card = harbour.put(tmp_path / "card", range(3))
    options = "-o", tmp_path / "project", "--quality", "fast"
    done = run("reconstruct", card, *options, PYTHONPATH=str(tmp_path))
    assert "Registered 3 of 3" in done.stdout
    assert done.stderr.count("without a GPU, because looking for a GPU crashed with signal") == 1


def test_without_a_driver_the_probe_is_silent_and_asking_says_what_to_install(tmp_path):
    (tmp_path / "dri").mkdir()
    (tmp_path / "dri" / "renderD128").touch()
    code = """
import pathlib, sys
from slackwater.gpu import adapters
from slackwater.errors import MachineError

adapters.DEVICES = pathlib.Path(sys.argv[1])
assert not adapters.has_hardware_gpu()
assert "wgpu" not in sys.modules
try:
    adapters.best_adapter()
except MachineError as error:
    print(error)
"""
    printed, complaints = run_without_drivers(code, tmp_path)
    assert "mesa-vulkan-drivers" in printed
    assert complaints == ""
