"""The machine: its clock, its size, and the standing of processes on it."""

import math
import os
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import psutil

from slackwater.actors.terms.capacity import Machine

WORKER_NICENESS = 10  # the application comes first, yet a busy desktop does not stall the workers
CGROUP_ROOT = Path("/sys/fs/cgroup")


class Host(Protocol):
    def now(self) -> float:
        """Seconds on a clock that never steps, and that runs on through a suspend."""

    def random_token(self) -> str: ...

    def machine(self) -> Machine: ...

    def confine(self, pid: int, cpus: tuple[int, ...]) -> bool:
        """Gives a process low priority on these CPUs. False if it is gone or out of reach."""


class LocalHost:
    def now(self) -> float:
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        if sys.platform == "darwin":
            return time.clock_gettime(time.CLOCK_MONOTONIC)
        return time.perf_counter()

    def random_token(self) -> str:
        return secrets.token_hex(16)

    def machine(self) -> Machine:
        process = psutil.Process()
        has_affinity = hasattr(process, "cpu_affinity")
        cpus = tuple(process.cpu_affinity() if has_affinity else range(os.cpu_count() or 1))
        quota, free_bytes = len(cpus), psutil.virtual_memory().available
        for group in _cgroups():
            if (cpu := _limit(group / "cpu.max")) is not None:
                quota = min(quota, math.ceil(cpu[0] / cpu[1]))
            if (memory := _limit(group / "memory.max")) is not None:
                free_bytes = min(free_bytes, memory[0])
        return Machine(cpus, quota, free_bytes)

    def confine(self, pid: int, cpus: tuple[int, ...]) -> bool:
        try:
            process = psutil.Process(pid)
            if sys.platform == "win32":
                process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
                process.cpu_affinity(list(cpus))
            elif sys.platform == "linux":
                # Both are properties of a thread here. Later threads inherit them.
                for thread in process.threads():
                    os.setpriority(os.PRIO_PROCESS, thread.id, max(WORKER_NICENESS, process.nice()))
                    os.sched_setaffinity(thread.id, cpus)
            else:
                process.nice(max(WORKER_NICENESS, process.nice()))
        except (psutil.Error, OSError):
            return False
        return True


def _cgroups() -> Iterator[Path]:
    """This process's version 2 control group and its ancestors, each of which may limit it."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        if line.startswith("0::/"):
            group = Path(line.removeprefix("0::/"))
            yield from (CGROUP_ROOT / level for level in (group, *group.parents))


def _limit(file: Path) -> list[int] | None:
    words = file.read_text().split() if file.exists() else ["max"]
    return None if words[0] == "max" else [int(word) for word in words]
