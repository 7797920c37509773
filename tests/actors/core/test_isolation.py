"""Whatever a backend, counter, device or caller returns, raises or passes, the runtime goes on."""

import asyncio
import contextvars
import enum
import math
import threading
from fractions import Fraction
from types import SimpleNamespace

import anyio
import numpy as np
import pytest

from slackwater import (
    Config,
    Count,
    EndUnknownError,
    Generative,
    Piece,
    RefusedError,
    Stream,
    UsageError,
    open_runtime,
    sim,
)
from slackwater.actors.core.isolation import IsolatedCalls
from slackwater.actors.messages.device import ClocksRead
from slackwater.actors.terms.clocks import Clock, Clocks
from tests.actors.streaming import Model, outcome, outcomes, serving, timed

HUGE = 10**5000

on_both_loops = pytest.mark.anyio
on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])
simulated = pytest.mark.simulated


def cases(name, *values):
    """Parametrizes a test with numbered ids, since some of the values cannot be printed."""
    return pytest.mark.parametrize(name, values, ids=map(str, range(len(values))))


def opened(project, backend, **stream):
    config = Config(streams={"s": Stream(**stream)})
    return open_runtime(project, config=config, backends={"s": backend})


async def echo(payload):
    return payload


class Panic(BaseException):
    pass


class FalsyError(Exception):
    def __len__(self):
        return 0


class UnprintableError(Exception):
    def __repr__(self):
        raise RuntimeError

    __bool__ = __str__ = __repr__


def giving(value):
    async def give(*_):
        if isinstance(value, BaseException):
            raise value
        return value

    return give


# Counters and devices


@on_both_loops
@cases(
    "count",
    *(Count(finished) for finished in ("3", None, -1, 2.5, math.nan, math.inf, HUGE, [3])),
    *(Count(3, uptime_s) for uptime_s in ("long", -1, math.nan, np.zeros(2))),
    3,
    None,
    Panic(),
    SystemExit(),
    asyncio.CancelledError(),
)
async def test_a_bad_count_is_a_failed_reading(tmp_path, count, caplog):
    backend = SimpleNamespace(infer=giving("served"), count=giving(count))
    async with opened(tmp_path, backend) as runtime:
        assert (await runtime.infer("s", b"")).value == "served"
        reported = await runtime.statistics()
    assert reported.monitor.failed_readings == reported.monitor.readings > 0
    warnings = caplog.text.count("such readings are ignored")
    assert warnings == (0 if isinstance(count, BaseException) else 1)


@simulated
@cases("count", Count(np.uint64(3), np.float32(9)), Count(3.0, math.inf), Count(3, HUGE))
async def test_any_type_of_number_serves_as_a_count(count):
    backend = SimpleNamespace(infer=giving(None), count=giving(count))
    async with serving({"s": Stream()}, s=backend) as runtime:
        await anyio.sleep(0.1)
        assert (await runtime.statistics()).reconciliation["s"].has_baseline


@simulated
async def test_a_negative_uptime_frees_no_slot():
    backend = SimpleNamespace(infer=giving(EndUnknownError()), count=giving(Count(0, -60)))
    async with serving({"s": Stream()}, s=backend) as runtime:
        await outcome(runtime, "s", b"")
        await anyio.sleep(10)
        assert (await runtime.statistics()).governor.slots_in_use == 1


@simulated
@cases(
    "clocks",
    *(Clocks(Clock(mhz, 2000), None) for mhz in ("fast", None, -1, math.nan, HUGE)),
    Clocks(Clock(2000, 2000), (1, 2)),
    Clocks(None, None),
    "fast",
    Panic(),
)
async def test_bad_clocks_make_the_devices_state_unknown(clocks):
    world = sim.World()
    async with serving({"s": Stream()}, {"device": {}}, world, s=echo) as runtime:
        await anyio.sleep(0.1)
        assert (await runtime.statistics()).governor.device_state == "full"
        world.device.read = giving(clocks)
        await anyio.sleep(1)
        assert (await runtime.statistics()).governor.device_state == "unknown"


# Backends


@on_both_loops
@pytest.mark.parametrize("blocking", [False, True])
@cases("error", FalsyError(), UnprintableError(), StopIteration(), GeneratorExit(), Panic())
async def test_an_odd_exception_fails_its_request(tmp_path, error, blocking):
    def fail(payload):
        raise error

    async with opened(tmp_path, fail if blocking else giving(error)) as runtime:
        assert await outcome(runtime, "s", b"") == "backend_failed"
        assert (await runtime.statistics()).governor.slots_in_use == 0


class Text(str):
    def encode(self, *_, **__):
        raise RuntimeError


@on_both_loops
@pytest.mark.parametrize(
    ("piece", "text"),
    [
        (Piece(b"x"), None),
        (Piece("x", np.ones(2)), None),
        (Piece("x", "no"), None),
        ([HUGE], None),
        (Piece(Text("x"), np.True_), "x"),
        (Piece("\ud800", True), "\ud800"),
    ],
    ids=map(str, range(6)),
)
async def test_a_piece_is_checked(tmp_path, piece, text):
    stream = {"queue": "fifo", "generative": Generative(max_total_tokens=9)}
    async with opened(tmp_path, giving(piece), **stream) as runtime:
        if text:
            assert (await runtime.generate("s", "")).text == text
        else:
            with pytest.raises(RefusedError, match="backend_failed"):
                await runtime.generate("s", "")
        assert (await runtime.statistics()).governor.slots_in_use == 0


@on_both_loops
@on_asyncio
@pytest.mark.parametrize("when", ["as it returns", "afterwards", "during the next call"])
async def test_a_backend_that_cancels_its_own_task_harms_nothing_else(tmp_path, when):
    tasks = []

    async def model(payload):
        tasks.append(asyncio.current_task())
        if when == "as it returns":
            tasks[-1].cancel()
        elif when == "during the next call" and payload:
            tasks[0].cancel()
            await asyncio.sleep(0)
        return payload

    served = []
    async with opened(tmp_path, model) as runtime:
        for number in range(3):
            served.append((await runtime.infer("s", number)).value)
            if when == "afterwards":
                tasks[-1].cancel()
                await runtime.statistics()
    assert served == [0, 1, 2]


@on_both_loops
@on_asyncio
async def test_a_counter_or_device_that_cancels_its_own_task_harms_nothing_else():
    world, readings, read_twice = sim.World(), [], anyio.Event()

    def cancelling(value):
        async def read(*_):
            asyncio.current_task().cancel()
            return value

        return read

    def observe(message):
        if isinstance(message, ClocksRead):
            readings.append(message.clocks)
            if len(readings) == 2:
                read_twice.set()

    world.device.read, world.host.now = cancelling(world.device.clocks), anyio.current_time
    backends = {"s": SimpleNamespace(infer=giving("served"), count=cancelling(Count(0)))}
    config, served = Config(streams={"s": Stream()}, device={}), None
    async with world.open_runtime(config=config, backends=backends, observe=observe) as runtime:
        await read_twice.wait()
        served = (await runtime.infer("s", b"")).value
    assert (served, readings[:2]) == ("served", [world.device.clocks] * 2)


@on_both_loops
async def test_a_call_leaves_no_context_to_the_next(tmp_path):
    user = contextvars.ContextVar("user", default=None)

    async def model(name):
        before = user.get()
        user.set(name)
        return before

    async with opened(tmp_path, model) as runtime:
        assert [(await runtime.infer("s", name)).value for name in "ab"] == [None, None]


@on_both_loops
async def test_a_cancel_scope_that_a_backend_leaves_open_fails_only_its_request(tmp_path):
    async def model(leaks):
        if leaks:
            anyio.CancelScope().__enter__()

    async with opened(tmp_path, model) as runtime:
        assert await outcome(runtime, "s", True) == "backend_failed"
        assert (await runtime.infer("s", False)).fresh


@on_both_loops
@pytest.mark.parametrize("blocking", [False, True])
async def test_leaving_the_runtime_waits_for_its_calls_and_blames_no_backend(tmp_path, blocking):
    entered, leaving, ended = anyio.Event(), threading.Event(), []

    async def waits(payload):
        entered.set()
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.wait_all_tasks_blocked()
            ended.append("call")

    def blocks(payload):
        anyio.from_thread.run_sync(entered.set)
        leaving.wait(60)
        ended.append("call")

    async def call():
        try:
            await runtime.infer("s", b"")
        except UsageError as error:
            assert "the runtime is closed" in str(error)

    async with anyio.create_task_group() as group:
        async with opened(tmp_path, blocks if blocking else waits) as runtime:
            group.start_soon(call)
            await entered.wait()
            leaving.set()
        assert ended == ["call"]


@on_both_loops
async def test_a_bug_in_the_report_of_a_call_is_not_swallowed():
    with pytest.RaisesGroup(ZeroDivisionError):
        async with anyio.create_task_group() as group:
            IsolatedCalls(group).start(giving(0), lambda returned: 1 / returned.value)
            await anyio.sleep_forever()


@simulated
async def test_tokens_are_charged_by_bytes_and_not_by_characters():
    async def model(prompt, max_tokens):
        """A model whose tokens are bytes, so three of them make one character."""
        return "潮" * (max_tokens // 3)

    stream = Stream(queue="fifo", generative=Generative(max_total_tokens=12))
    async with serving({"s": stream}, s=model) as runtime:
        written = await runtime.generate("s", "")
    assert (written.text, written.tokens) == ("潮" * 4, 12)


# Callers


class Key:
    """A key that equals every other `Key`, and raises once it is broken."""

    broken = False

    def __hash__(self):
        if self.broken:
            raise RuntimeError
        return 1

    def __eq__(self, other):
        if self.broken or other.broken:
            raise RuntimeError
        return True


@simulated
async def test_a_key_that_raises_fails_only_a_call_that_compares_it():
    first, second, third = Key(), Key(), Key()

    async def spoil():
        await anyio.sleep(0.005)
        first.broken = second.broken = True
        for key in (first, third):
            with pytest.raises(UsageError, match="cannot be hashed or compared"):
                await runtime.infer("s", 3, key=key)

    async with serving({"s": Stream(queue="latest_per_key")}, s=Model(10)) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(spoil)
            calls = [timed(n, "s", n, key=key) for n, key in enumerate([first, first, second])]
            assert await outcomes(runtime, calls) == [0, "superseded", 2]
        for key in range(100):
            await runtime.infer("s", None, key=str(key))


class Uncopyable:
    def __deepcopy__(self, memo):
        raise OSError


class Unmeasurable:
    @property
    def nbytes(self):
        raise OSError


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def released_view():
    (view := memoryview(b"x")).release()
    return view


@simulated
@cases(
    "wrong",
    *({"payload": each} for each in (Uncopyable(), Unmeasurable(), nested(5000), released_view())),
    *({"stream": each} for each in (["s"], None, HUGE)),
    *({"captured_at": each} for each in (HUGE, -HUGE, np.zeros(2), 1j)),
    *({"deadline_ms": each} for each in (HUGE, math.nan, "1", 5e-324)),
)
async def test_a_wrong_argument_is_the_callers_error(wrong):
    async with serving({"s": Stream()}, s=echo) as runtime:
        with pytest.raises(UsageError):
            await runtime.infer(**{"stream": "s", "payload": b""} | wrong)
        assert (await runtime.infer("s", 1)).value == 1


@simulated
async def test_unusual_arguments_reach_the_actors_as_plain_values():
    name = enum.StrEnum("Name", ["s"]).s
    async with serving({"s": Stream()}, {"payload_budget": 100}, s=echo) as runtime:
        await runtime.infer(name, b"", captured_at=np.float16(0), deadline_ms=Fraction(1, 3))
        assert await outcome(runtime, "s", SimpleNamespace(nbytes=HUGE)) == "too_large"
        lying = SimpleNamespace(nbytes=-1000, pixels=bytes(200))
        assert await outcome(runtime, "s", lying) == "too_large"
