import sys
from types import SimpleNamespace

import pytest

from slackwater.gpu import adapters
from tests.gpu.availability import run_without_drivers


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


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def with_adapters(*found):
        (tmp_path / "nvidiactl").touch()
        monkeypatch.setattr(adapters, "DEVICES", tmp_path)
        monkeypatch.setattr(adapters, "adapters", lambda: list(found))

    return with_adapters


def test_a_software_adapter_is_no_hardware_gpu_but_can_be_asked_for(machine):
    machine(*SOFTWARE)
    assert not adapters.has_hardware_gpu()
    assert adapters.best_adapter() is SOFTWARE[0]


def test_a_discrete_card_comes_before_an_integrated_one_and_software(machine):
    machine(*SOFTWARE, INTEGRATED)
    assert adapters.has_hardware_gpu()
    assert adapters.best_adapter() is INTEGRATED
    machine(*SOFTWARE, INTEGRATED, DISCRETE)
    assert adapters.best_adapter() is DISCRETE


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has device nodes")
def test_wgpu_is_not_asked_where_no_device_node_exists(machine, tmp_path):
    machine(DISCRETE)
    (tmp_path / "nvidiactl").unlink()
    assert not adapters.has_hardware_gpu()


def test_without_a_driver_the_probe_is_silent_and_asking_says_what_to_install(tmp_path):
    (tmp_path / "dri").mkdir()
    (tmp_path / "dri" / "renderD128").touch()
    code = """
import pathlib, sys
from slackwater.gpu import adapters
from slackwater.storage.errors import MachineError

assert "wgpu" not in sys.modules
adapters.DEVICES = pathlib.Path(sys.argv[1])
assert not adapters.has_hardware_gpu()
assert "wgpu" in sys.modules
try:
    adapters.best_adapter()
except MachineError as error:
    print(error)
"""
    printed, complaints = run_without_drivers(code, tmp_path)
    assert "mesa-vulkan-drivers" in printed
    assert complaints == ""
