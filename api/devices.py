"""What can be read of this machine's GPUs. Nothing here changes a setting."""

import importlib.util
import subprocess
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from slackwater.actors.ports.nvml import DriverError, open_driver
from slackwater.storage.errors import MachineError

PROBE_TIMEOUT_S = 20.0

_PROBE = """
from slackwater.gpu.adapters import best_adapter, has_hardware_gpu
if has_hardware_gpu():
    print(best_adapter().info["device"])
"""


class Card(NamedTuple):
    """What a card does not report is None."""

    name: str
    driver: str
    performance_state: int | None
    power_limit_mw: int | None
    slowed_down: bool
    """By heat or by its power supply."""


async def nvidia_cards() -> list[Card]:
    """There are none without NVIDIA's driver, or without nvidia-ml-py to ask it."""
    if importlib.util.find_spec("pynvml") is None:
        return []
    async with AsyncExitStack() as stack:
        try:
            driver = await stack.enter_async_context(open_driver())
        except DriverError:
            return []
        try:
            count = await driver.read(driver.nvml.nvmlDeviceGetCount)
            return [await driver.read(_card, driver.nvml, index) for index in range(count)]
        except DriverError as error:
            problem = f"NVIDIA's driver cannot read a card ({error})"
            raise MachineError(f"{problem}: see nvidia-smi") from error


def matching_gpu() -> str | None:
    """The GPU that tasks would match on. A driver can crash or hang, so another process asks."""
    fix = "update the graphics driver, or match with --matcher cpu"
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE], capture_output=True, timeout=PROBE_TIMEOUT_S
        )
    except subprocess.TimeoutExpired as error:
        raise MachineError(f"looking for a GPU hung: {fix}") from error
    if probe.returncode:
        raise MachineError(f"looking for a GPU ended with status {probe.returncode}: {fix}")
    return probe.stdout.decode(errors="replace").strip() or None


def _card(nvml: Any, index: int) -> Card:
    handle = nvml.nvmlDeviceGetHandleByIndex(index)

    def reported(read: Callable[[Any], int]) -> int | None:
        try:
            return read(handle)
        except nvml.NVMLError:
            return None

    slowdowns = nvml.nvmlClocksEventReasonHwSlowdown | nvml.nvmlClocksEventReasonSwThermalSlowdown
    return Card(
        nvml.nvmlDeviceGetName(handle),
        nvml.nvmlSystemGetDriverVersion(),
        reported(nvml.nvmlDeviceGetPerformanceState),
        reported(nvml.nvmlDeviceGetEnforcedPowerLimit),
        bool((reported(nvml.nvmlDeviceGetCurrentClocksEventReasons) or 0) & slowdowns),
    )
