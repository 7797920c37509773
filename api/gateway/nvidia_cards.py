"""What can be read of this machine's GPUs. Nothing here changes a setting."""

import importlib.util
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from slackwater.actors.ports.nvml import DriverError, open_driver
from slackwater.errors import MachineError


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
