"""What runs on a Dask worker's event loop: it passes orders to worker processes of our own.

So a sequence meets the same process here as at home, and gives the same bytes.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from slackwater.actors.ports.host import LocalHost
from slackwater.actors.ports.workers import pipes
from slackwater.actors.ports.workers.processes import Processes, WorkerProcess

IDLE_LIMIT_S = 60.0  # a runtime that was killed never says that it is done


@dataclass
class _Crew:
    idle: dict[WorkerProcess, asyncio.Task[None]] = field(default_factory=dict)
    busy: dict[int, WorkerProcess] = field(default_factory=dict)


_crews: dict[str, _Crew] = defaultdict(_Crew)


def sees(path: str, content: str) -> bool:
    return Path(path).is_file() and Path(path).read_text() == content


async def execute(runtime: str, call: int, hello: bytes, request: bytes) -> bytes:
    crew = _crews[runtime]
    if crew.idle:
        worker, retirement = crew.idle.popitem()
        retirement.cancel()
    else:
        worker = await Processes(msgspec.msgpack.decode(hello, type=pipes.Hello)).spawn()
        host = LocalHost()
        host.confine(worker.pid, tuple(cpu for core in host.machine().cores for cpu in core))
    crew.busy[call] = worker
    try:
        answer = await worker.ask(pipes.TO_WORKER.decode(request), pipes.Executed)
    except BaseException:
        await worker.stop()
        raise
    finally:
        del crew.busy[call]
    crew.idle[worker] = asyncio.create_task(_retire(crew, worker))
    return msgspec.msgpack.encode(answer)


async def interrupt(runtime: str, call: int) -> None:
    if worker := _crews[runtime].busy.get(call):
        await worker.stop()


async def close(runtime: str) -> None:
    crew = _crews.pop(runtime, _Crew())
    for retirement in crew.idle.values():
        retirement.cancel()
    await asyncio.gather(*(worker.stop() for worker in (*crew.idle, *crew.busy.values())))


async def _retire(crew: _Crew, worker: WorkerProcess) -> None:
    await asyncio.sleep(IDLE_LIMIT_S)
    del crew.idle[worker]
    await worker.stop()
