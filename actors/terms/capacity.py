"""Derives the CPUs and memory that tasks may use from the machine and the configuration."""

import msgspec

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.settings import byte_count
from slackwater.errors import UsageError
from slackwater.kinds.contract import MIB

RUNTIME_BYTES = 96 * MIB  # the runtime's own process
WORKER_BYTES = 192 * MIB  # an idle worker with NumPy, OpenCV and numba loaded
# The memory that each worker needs for its sequences. If there is less, fewer workers start.
MIN_WORKING_BYTES = 128 * MIB
# One physical core in this many is left to other programs, rounded down: none of 7, one of 8.
RESERVE_ONE_CORE_IN = 8


class Machine(msgspec.Struct, frozen=True):
    """What the host lets this process use."""

    physical_cores: tuple[tuple[int, ...], ...]
    """The ids of each physical core's logical CPUs."""
    cpu_quota: int
    """How many logical CPUs may be busy at once, within the cgroup's limit."""
    memory_bytes: int


class HostReading(msgspec.Struct, frozen=True):
    """The host's memory at one moment."""

    free_bytes: int
    memory_stall_pct: float = 0.0
    """The share of recent time in which some process waited for memory (Linux's PSI), or 0."""


class Capacity(msgspec.Struct, frozen=True):
    """The CPUs and memory that are available to tasks."""

    cores: int
    """How many logical CPUs tasks may keep busy, which is also the largest number of workers.

    The governor and its contracts call each logical CPU a core.
    """
    pool: tuple[int, ...]
    """The workers' CPU affinity: the ids of the logical CPUs that they may run on."""
    working_bytes: int
    """The memory for all sequences together, on top of the runtime's and the idle workers' own."""


def capacity(config: Config, machine: Machine) -> Capacity:
    cpus = tuple(cpu for core in machine.physical_cores for cpu in core)
    # Whole physical cores are reserved, since a busy hyperthread would halve its sibling's speed.
    reserved_cores = machine.physical_cores[: len(machine.physical_cores) // RESERVE_ONE_CORE_IN]
    unreserved_cpus = len(cpus) - sum(map(len, reserved_cores))
    task_cpus = config.cpus or min(machine.cpu_quota, unreserved_cpus)
    # The reserved CPUs are first in `cpus`. Workers get them only if `config.cpus` needs them.
    affinity = cpus[-max(task_cpus, unreserved_cpus) :]

    min_memory = RUNTIME_BYTES + WORKER_BYTES + MIN_WORKING_BYTES
    memory = max(machine.memory_bytes, min_memory)
    if config.memory is not None:
        memory = byte_count(config.memory, "memory")
    if memory < min_memory:
        raise UsageError(
            f"memory: {config.memory} is too little: give at least {min_memory // MIB}MiB"
        )
    task_cpus = min(task_cpus, (memory - RUNTIME_BYTES) // (WORKER_BYTES + MIN_WORKING_BYTES))
    return Capacity(task_cpus, affinity, memory - RUNTIME_BYTES - task_cpus * WORKER_BYTES)
