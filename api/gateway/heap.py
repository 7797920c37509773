"""Keeps freed tensors' memory for the next request, and gives back what a burst has left."""

import ctypes
import platform

import anyio
import anyio.to_thread

# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD. By default it hands each tensor's pages
# back to the kernel, and faulting them in again for the next costs more than passing it on.
MALLOC_OPTIONS = {-1: 128 * 2**20, -2: 16 * 2**20, -3: 32 * 2**20}
TRIM_PERIOD_S = 10.0  # after each, one request faults its pages in again


async def manage_heap() -> None:
    """For a whole process. Other C libraries are left as they are."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for option, size in MALLOC_OPTIONS.items():
        libc.mallopt(option, size)
    while True:
        await anyio.sleep(TRIM_PERIOD_S)
        await anyio.to_thread.run_sync(libc.malloc_trim, ctypes.c_size_t(0))
