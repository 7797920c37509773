"""Keeps freed tensors' memory for the next request, and gives back what a burst has left."""

import ctypes
import platform

import anyio
import anyio.to_thread

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8
MALLOC_OPTIONS = {
    # By default each tensor's pages go back to the kernel, and faulting them in again for the next
    # costs more than passing it on.
    M_TRIM_THRESHOLD: 128 * 2**20,
    M_TOP_PAD: 16 * 2**20,
    M_MMAP_THRESHOLD: 32 * 2**20,
    # Or each of gRPC's threads would keep the peak of its own arena, which no trim gives back.
    M_ARENA_MAX: 1,
}
TRIM_PERIOD_S = 10.0  # after each, one request faults its pages in again

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_heap() -> None:
    """For a whole process, before its threads start. Other C libraries are left as they are."""
    if _glibc:
        for option, value in MALLOC_OPTIONS.items():
            _glibc.mallopt(option, value)


async def trim_heap() -> None:
    while _glibc:
        await anyio.sleep(TRIM_PERIOD_S)
        await anyio.to_thread.run_sync(_glibc.malloc_trim, ctypes.c_size_t(0))
