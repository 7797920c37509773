"""How much of the machine the actors have to share out."""

import msgspec

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.settings import byte_count
from slackwater.errors import UsageError
from slackwater.kinds.contract import MIB

HOST_BYTES = 96 * MIB  # the runtime's own process
WORKER_BYTES = 192 * MIB  # an idle worker with NumPy, OpenCV and numba loaded
MIN_WORKING_BYTES = 128 * MIB  # per worker; with less, another worker would only wait
DESKTOP_SHARE = 8  # one core in so many is left alone, which is none on a small machine


class Machine(msgspec.Struct, frozen=True):
    """What the host lets this process use."""

    cores: tuple[tuple[int, ...], ...]
    """The logical CPUs of each physical core."""
    cpu_quota: int
    """How many logical CPUs may be busy at once."""
    memory_bytes: int


class HostReading(msgspec.Struct, frozen=True):
    free_bytes: int
    memory_stall_pct: float = 0.0
    """The share of recent time in which something waited for memory, where the system tells."""


class Capacity(msgspec.Struct, frozen=True):
    cores: int
    """Also the most workers that there can be."""
    pool: tuple[int, ...]
    """The logical CPUs that workers may run on."""
    working_bytes: int


def capacity(config: Config, machine: Machine) -> Capacity:
    cpus = tuple(cpu for core in machine.cores for cpu in core)
    # The desktop gets whole cores, since a busy sibling would take half of each.
    desktop = sum(map(len, machine.cores[: len(machine.cores) // DESKTOP_SHARE]))
    cores = config.cpus or min(machine.cpu_quota, len(cpus) - desktop)
    pool = cpus[-max(cores, len(cpus) - desktop) :]

    least = HOST_BYTES + WORKER_BYTES + MIN_WORKING_BYTES
    memory = max(machine.memory_bytes, least)
    if config.memory is not None:
        memory = byte_count(config.memory, "memory")
    if memory < least:
        raise UsageError(f"memory: {config.memory} is too little: give at least {least // MIB}MiB")
    cores = min(cores, (memory - HOST_BYTES) // (WORKER_BYTES + MIN_WORKING_BYTES))
    return Capacity(cores, pool, memory - HOST_BYTES - cores * WORKER_BYTES)
