"""Derives the cores and memory that tasks may use from the machine and the configuration."""

import msgspec

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.settings import byte_count
from slackwater.errors import UsageError
from slackwater.kinds.contract import MIB

RUNTIME_BYTES = 96 * MIB  # the runtime's own process
WORKER_BYTES = 192 * MIB  # an idle worker with NumPy, OpenCV and numba loaded
MIN_WORKING_BYTES = 128 * MIB  # per worker; with less, another worker would only wait
CORES_PER_DESKTOP_CORE = 8  # one core in 8 is left to other programs; none on a small machine


class Machine(msgspec.Struct, frozen=True):
    """What the host lets this process use."""

    cores: tuple[tuple[int, ...], ...]
    """The logical CPUs of each physical core."""
    cpu_quota: int
    """How many logical CPUs may be busy at once."""
    memory_bytes: int


class HostReading(msgspec.Struct, frozen=True):
    """The host's memory at one moment."""

    free_bytes: int
    memory_stall_pct: float = 0.0
    """The share of recent time in which some process waited for memory (Linux's PSI), or 0."""


class Capacity(msgspec.Struct, frozen=True):
    """The resources that the governor and the budget allocate to tasks."""

    cores: int
    """The cores for tasks, which is also the largest number of workers."""
    pool: tuple[int, ...]
    """The logical CPUs that workers may run on."""
    working_bytes: int
    """The memory for all sequences together, beyond that of the idle processes."""


def capacity(config: Config, machine: Machine) -> Capacity:
    cpus = tuple(cpu for core in machine.cores for cpu in core)
    # The desktop gets whole cores, since a busy hyperthread would halve its sibling's speed.
    desktop_cpus = sum(map(len, machine.cores[: len(machine.cores) // CORES_PER_DESKTOP_CORE]))
    cores = config.cpus or min(machine.cpu_quota, len(cpus) - desktop_cpus)
    pool = cpus[-max(cores, len(cpus) - desktop_cpus) :]

    min_memory = RUNTIME_BYTES + WORKER_BYTES + MIN_WORKING_BYTES
    memory = max(machine.memory_bytes, min_memory)
    if config.memory is not None:
        memory = byte_count(config.memory, "memory")
    if memory < min_memory:
        raise UsageError(
            f"memory: {config.memory} is too little: give at least {min_memory // MIB}MiB"
        )
    cores = min(cores, (memory - RUNTIME_BYTES) // (WORKER_BYTES + MIN_WORKING_BYTES))
    return Capacity(cores, pool, memory - RUNTIME_BYTES - cores * WORKER_BYTES)
