"""The accelerator's clocks: a protocol, and NVIDIA's management library behind it."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

import anyio.to_thread

from slackwater.actors.ports.extras import needing
from slackwater.actors.terms.clocks import Clock, Clocks, DeviceSettings
from slackwater.storage.errors import MachineError


class Device(Protocol):
    async def read(self) -> Clocks: ...

    async def lock_clocks(self, sm_mhz: int) -> None: ...

    async def restore_clocks(self) -> None: ...


class NvmlDevice:
    def __init__(self, nvml: Any, handle: object) -> None:
        self._nvml = nvml
        self._handle = handle
        self._reading = threading.Lock()

    async def read(self) -> Clocks:
        # A driver can hang. Its thread is then left behind, and no second one joins it.
        if self._reading.locked():
            raise MachineError("the last reading of the clocks has not returned")
        return await anyio.to_thread.run_sync(self._read, abandon_on_cancel=True)

    async def lock_clocks(self, sm_mhz: int) -> None:
        lock = self._nvml.nvmlDeviceSetGpuLockedClocks
        await anyio.to_thread.run_sync(lock, self._handle, sm_mhz, sm_mhz)

    async def restore_clocks(self) -> None:
        await anyio.to_thread.run_sync(self._nvml.nvmlDeviceResetGpuLockedClocks, self._handle)

    def _read(self) -> Clocks:
        with self._reading:
            memory = None
            with suppress(self._nvml.NVMLError):
                memory = self._clock(self._nvml.NVML_CLOCK_MEM)
            return Clocks(self._clock(self._nvml.NVML_CLOCK_SM), memory)

    def _clock(self, which: int) -> Clock:
        return Clock(
            self._nvml.nvmlDeviceGetClockInfo(self._handle, which),
            self._nvml.nvmlDeviceGetMaxClockInfo(self._handle, which),
        )


@contextmanager
def open_device(settings: DeviceSettings) -> Iterator[NvmlDevice]:
    with needing("gateway"):
        import pynvml
    with _explained(pynvml, settings):
        pynvml.nvmlInit()
    try:
        with _explained(pynvml, settings):
            handle = pynvml.nvmlDeviceGetHandleByIndex(settings.index)
            name = pynvml.nvmlDeviceGetUUID(handle)
        with sole_owner(name) if settings.lock_sm_mhz else nullcontext():
            yield NvmlDevice(pynvml, handle)
    finally:
        pynvml.nvmlShutdown()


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


@contextmanager
def _explained(nvml: Any, settings: DeviceSettings) -> Iterator[None]:
    try:
        yield
    except nvml.NVMLError as error:
        problem = f"device: NVIDIA's driver cannot open card {settings.index} ({error})"
        raise MachineError(f"{problem}: see nvidia-smi, or remove the table") from error
