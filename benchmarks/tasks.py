"""Compares small durable tasks with huey and DBOS, and actors' round trips with Pykka."""

import sqlite3
import tempfile
import threading
import time
from collections.abc import (
    Callable,
    Iterator,
)
from contextlib import closing
from pathlib import Path
from typing import Any

import anyio
from markdown_report import print_report
from processes import in_fresh_process
from small_jobs import DOUBLE

import slackwater
from slackwater.actors.core.actor import Actor, start_actor
from slackwater.actors.core.bus import MessageBus
from slackwater.actors.core.mailbox import Mailbox
from slackwater.actors.messages import Message

CALLERS = 512  # concurrent requests of an application; each submits a task and awaits it
PEER_THREADS = 2
STORED_TASKS = 100_000
ROUND_TRIPS = 50_000
FULL_SYNC = 2  # SQLite's PRAGMA synchronous = FULL


async def tasks_per_second(runtime: slackwater.Runtime, count: int) -> float:
    async def caller(numbers: Iterator[int]) -> None:
        for number in numbers:
            task = await runtime.submit(DOUBLE, {"number": number})
            assert await task.result() == {"": 2 * number}

    started, numbers = time.perf_counter(), iter(range(count))
    async with anyio.create_task_group() as callers:
        for _ in range(CALLERS):
            callers.start_soon(caller, numbers)
    return count / (time.perf_counter() - started)


def with_slackwater(folder: Path) -> tuple[float, float, float]:
    """Returns the rate on a new project, the time to open a full one, and the rate on that."""

    async def main() -> tuple[float, float, float]:
        async with slackwater.open_runtime(folder, kinds=[DOUBLE]) as runtime:
            fresh = await tasks_per_second(runtime, STORED_TASKS // 5)
            await tasks_per_second(runtime, STORED_TASKS - STORED_TASKS // 5)
        started = time.perf_counter()
        async with slackwater.open_runtime(folder, kinds=[DOUBLE]) as runtime:
            opening_s = time.perf_counter() - started
            return fresh, opening_s, await tasks_per_second(runtime, STORED_TASKS // 5)

    return anyio.run(main)


def with_huey(folder: Path, count: int = 3000) -> float:
    from huey import SqliteHuey

    huey = SqliteHuey(filename=str(folder / "huey.db"), fsync=True)
    assert huey.storage.sql("PRAGMA synchronous", results=True) == [(FULL_SYNC,)]
    double = huey.task(name="double")(lambda number: 2 * number)

    def consume() -> None:
        while task := huey.dequeue():
            huey.execute(task)

    # Enqueue all tasks before running any. SQLite has one writer, so this spares huey its polling.
    started = time.perf_counter()
    handles = [double(number) for number in range(count)]
    in_threads(consume)
    assert [handle.get(preserve=True) for handle in handles] == [2 * n for n in range(count)]
    return count / (time.perf_counter() - started)


def with_dbos(folder: Path, count: int = 500) -> float:
    from dbos import DBOS

    path = folder / "dbos.db"
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})

    @DBOS.workflow()
    def double(number: int) -> int:
        return 2 * number

    DBOS.launch()
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA synchronous").fetchone() == (FULL_SYNC,)
    numbers, results = iter(range(count)), []
    started = time.perf_counter()
    in_threads(lambda: results.extend(map(double, numbers)))
    rate = count / (time.perf_counter() - started)
    DBOS.destroy()
    assert sorted(results) == [2 * number for number in range(count)]
    return rate


def in_threads(function: Callable[[], object]) -> None:
    threads = [threading.Thread(target=function) for _ in range(PEER_THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Ping(Message, frozen=True):
    number: int


class Pong(Message, frozen=True):
    number: int


def our_round_trips(folder: Path) -> float:
    class Echo(Actor):
        inbox = Ping

        def handle(self, message: Ping, now: float) -> list[Message]:
            return [Pong(message.number)]

    async def main() -> float:
        bus = MessageBus()
        with Mailbox(1) as mailbox, Mailbox(1) as replies:
            bus.listen(Pong, replies.put)
            async with anyio.create_task_group() as tasks:
                start_actor(Echo(), mailbox, tasks, bus, time.monotonic)
                started = time.perf_counter()
                for number in range(ROUND_TRIPS):
                    bus.send(Ping(number))
                    await replies.filled()
                    replies.take()
                tasks.cancel_scope.cancel()
                return ROUND_TRIPS / (time.perf_counter() - started)

    return anyio.run(main)


def pykka_round_trips(folder: Path) -> float:
    import pykka

    class Echo(pykka.ThreadingActor):
        def on_receive(self, message: int) -> int:
            return message

    echo = Echo.start()
    started = time.perf_counter()
    for number in range(ROUND_TRIPS):
        echo.ask(number)
    rate = ROUND_TRIPS / (time.perf_counter() - started)
    echo.stop()
    return rate


def isolated(function: Callable[[Path], Any]) -> Any:
    """Calls `function(folder)` in a new process, with a new temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        return in_fresh_process(function, Path(folder))


def main() -> None:
    fresh, opening_s, loaded = isolated(with_slackwater)
    huey, dbos = isolated(with_huey), isolated(with_dbos)
    trips, pykka = isolated(our_round_trips), isolated(pykka_round_trips)
    rows = [
        {"per second": what, "Slackwater": f"{own:,.0f}", "peer": f"{name} {peer:,.0f}"}
        | {"ratio": f"{own / peer:.1f}"}
        for what, own, name, peer in (
            ("tasks", fresh, "huey", huey),
            ("tasks", fresh, "DBOS", dbos),
            (f"tasks, with {STORED_TASKS:,} stored", loaded, "huey", huey),
            ("requests and replies", trips, "Pykka", pykka),
        )
    ]
    method = (
        "A task is submitted, doubles a number, and has its result read, all on SQLite with "
        f"synchronous=FULL. Ours come from {CALLERS} concurrent callers and run in worker "
        f"processes; the peers' run in {PEER_THREADS} threads of the caller. Opening the project "
        f"with {STORED_TASKS:,} stored tasks takes {opening_s:.2f} s."
    )
    print_report(rows, method, ["slackwater", "huey", "dbos", "pykka"])


if __name__ == "__main__":
    main()
