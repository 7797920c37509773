"""The accelerator's clocks: a protocol, and NVIDIA's management library behind it."""

import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from slackwater.actors.ports.nvml import Driver, DriverError, open_driver
from slackwater.actors.terms.clocks import Clock, Clocks, DeviceSettings
from slackwater.errors import MachineError


class Device(Protocol):
    async def read(self) -> Clocks: ...

    async def lock_clocks(self, sm_mhz: int) -> None:
        """After a `TimeoutError` the lock may still take effect, though not after a restore."""

    async def restore_clocks(self) -> None: ...


class NvmlDevice:
    def __init__(self, driver: Driver, handle: object) -> None:
        self._driver = driver
        self._nvml = driver.nvml
        self._handle = handle

    async def read(self) -> Clocks:
        return await self._driver.read(self._clocks)

    async def lock_clocks(self, sm_mhz: int) -> None:
        lock = self._nvml.nvmlDeviceSetGpuLockedClocks
        await self._driver.command(lock, self._handle, sm_mhz, sm_mhz)

    async def restore_clocks(self) -> None:
        await self._driver.command(self._nvml.nvmlDeviceResetGpuLockedClocks, self._handle)

    def _clocks(self) -> Clocks:
        memory = None
        with suppress(self._nvml.NVMLError):
            memory = self._clock(self._nvml.NVML_CLOCK_MEM)
        return Clocks(self._clock(self._nvml.NVML_CLOCK_SM), memory)

    def _clock(self, which: int) -> Clock:
        return Clock(
            self._nvml.nvmlDeviceGetClockInfo(self._handle, which),
            self._nvml.nvmlDeviceGetMaxClockInfo(self._handle, which),
        )


@asynccontextmanager
async def open_device(settings: DeviceSettings) -> AsyncIterator[NvmlDevice]:
    async with AsyncExitStack() as stack:
        try:
            driver = await stack.enter_async_context(open_driver())
            handle = await driver.read(driver.nvml.nvmlDeviceGetHandleByIndex, settings.index)
            name = await driver.read(driver.nvml.nvmlDeviceGetUUID, handle)
        except DriverError as error:
            problem = f"device: NVIDIA's driver cannot open card {settings.index} ({error})"
            raise MachineError(f"{problem}: see nvidia-smi, or remove the table") from error
        if settings.lock_sm_mhz:
            stack.enter_context(sole_owner(name))
        yield NvmlDevice(driver, handle)


@contextmanager
def sole_owner(device: str) -> Iterator[None]:
    """The system frees this lock when its owner dies, and the next owner sets the clocks anew."""
    import filelock

    # Processes with temporary folders of their own still share the first.
    folder = shared if (shared := Path("/run/lock")).is_dir() else Path(tempfile.gettempdir())
    lock = filelock.FileLock(folder / f"slackwater-{device}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise MachineError(
            f"device: another runtime sets the clocks of {device}: stop it, or remove lock_sm_mhz"
        ) from error
    except OSError as error:
        problem = f"device: {lock.lock_file} cannot be locked ({error.strerror})"
        raise MachineError(f"{problem}: run as root, or remove lock_sm_mhz") from error
    try:
        yield
    finally:
        lock.release()
