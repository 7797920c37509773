"""The interface to an accelerator's clocks, and its implementation for NVIDIA cards."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Protocol

from slackwater.actors.ports.device_lock import exclusive_clock_control
from slackwater.actors.ports.nvml import Driver, DriverError, open_driver
from slackwater.actors.terms.clocks import Clock, Clocks, DeviceSettings
from slackwater.errors import MachineError


class Device(Protocol):
    """An accelerator whose clocks can be read and locked."""

    async def read(self) -> Clocks: ...

    async def lock_clocks(self, sm_mhz: int) -> None:
        """Locks the SM (streaming multiprocessor) clock.

        After a timeout the lock may still take effect, but not later than `restore_clocks`.
        """

    async def restore_clocks(self) -> None: ...


class NvmlDevice:
    """A `Device` that is reached through NVIDIA's management library."""

    def __init__(self, driver: Driver, handle: object) -> None:
        self._driver = driver
        self._nvml = driver.nvml
        self._handle = handle

    async def read(self) -> Clocks:
        return await self._driver.read(self._read_clocks)

    async def lock_clocks(self, sm_mhz: int) -> None:
        lock = self._nvml.nvmlDeviceSetGpuLockedClocks
        await self._driver.command(lock, self._handle, sm_mhz, sm_mhz)

    async def restore_clocks(self) -> None:
        await self._driver.command(self._nvml.nvmlDeviceResetGpuLockedClocks, self._handle)

    def _read_clocks(self) -> Clocks:
        memory = None
        with suppress(self._nvml.NVMLError):
            memory = self._read_clock(self._nvml.NVML_CLOCK_MEM)
        return Clocks(self._read_clock(self._nvml.NVML_CLOCK_SM), memory)

    def _read_clock(self, clock_type: int) -> Clock:
        return Clock(
            self._nvml.nvmlDeviceGetClockInfo(self._handle, clock_type),
            self._nvml.nvmlDeviceGetMaxClockInfo(self._handle, clock_type),
        )


@asynccontextmanager
async def open_device(settings: DeviceSettings) -> AsyncIterator[NvmlDevice]:
    """Opens the configured card. With `lock_sm_mhz`, no other runtime may set its clocks."""
    async with AsyncExitStack() as stack:
        try:
            driver = await stack.enter_async_context(open_driver())
            handle = await driver.read(driver.nvml.nvmlDeviceGetHandleByIndex, settings.index)
            uuid = await driver.read(driver.nvml.nvmlDeviceGetUUID, handle)
        except DriverError as error:
            problem = f"device: NVIDIA's driver cannot open card {settings.index} ({error})"
            raise MachineError(f"{problem}: see nvidia-smi, or remove [device]") from error
        if settings.lock_sm_mhz:
            stack.enter_context(exclusive_clock_control(uuid))
        yield NvmlDevice(driver, handle)
