"""Tunes glibc's malloc to reuse the memory of tensors, and to release it after a burst of load."""

import ctypes
import platform

import anyio
import anyio.to_thread

# The numbers of mallopt's parameters, from <malloc.h>.
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8
MALLOC_OPTIONS = {
    # By default a freed tensor's pages go back to the kernel. Faulting them in again for the next
    # request costs more than forwarding that request.
    M_TRIM_THRESHOLD: 128 * 2**20,
    M_TOP_PAD: 16 * 2**20,
    M_MMAP_THRESHOLD: 32 * 2**20,
    # One arena for all threads. Per-thread arenas would stay at their peak size despite trimming.
    M_ARENA_MAX: 1,
}
TRIM_PERIOD_S = 10.0  # long, because after each trim a request has to fault its pages in again

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_malloc() -> None:
    """Sets the process's malloc options. Call it before threads start. Only glibc is affected."""
    if _glibc:
        for option, value in MALLOC_OPTIONS.items():
            _glibc.mallopt(option, value)


async def trim_heap_periodically() -> None:
    """Returns free heap memory to the kernel, until cancelled. Does nothing without glibc."""
    while _glibc:
        await anyio.sleep(TRIM_PERIOD_S)
        await anyio.to_thread.run_sync(_glibc.malloc_trim, ctypes.c_size_t(0))
