"""The cameras of a scenario, which call the runtime as an application would."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass
from typing import Self
from weakref import WeakValueDictionary

import trio

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.terms.requests import Generation, Inference, Reason, RefusedError
from slackwater.sim.scenarios.faults import Faults
from slackwater.sim.scenarios.scenario import MAX_FRAME_BYTES, Scenario

NUMBER_BYTES = 8


@dataclass(eq=False)
class Frame:
    number: int
    stream: str
    captured_at: float
    size: int
    ended_at: float = math.inf
    outcome: Inference | Generation | Reason | None = None


class Buffer(bytearray):
    """A camera's frame, which knows the copies of itself that are still in memory."""

    def __init__(
        self, content: int | bytearray, copies: "WeakValueDictionary[int, Buffer]"
    ) -> None:
        super().__init__(content)
        self._copies = copies

    def __deepcopy__(self, memo: object) -> Self:
        copy = type(self)(self, self._copies)
        self._copies[id(copy)] = copy
        return copy


def frame_number(payload: bytes | bytearray | str) -> int:
    if isinstance(payload, str):
        return int(payload.partition(" ")[0])
    return int.from_bytes(payload[:NUMBER_BYTES])


class Callers:
    def __init__(
        self,
        scenario: Scenario,
        runtime: Runtime,
        faults: Faults,
        seed: int,
        copies: WeakValueDictionary[int, Buffer],
    ) -> None:
        self._scenario = scenario
        self._runtime = runtime
        self._faults = faults
        self._seed = seed
        self._turns: Counter[str] = Counter()
        self._copies = copies
        self._buffers: dict[tuple[str, int], Buffer] = {}
        self.frames: list[Frame] = []

    async def film(self, stream: str, calls: trio.Nursery) -> None:
        camera, period_ms = self._scenario.camera(stream), self._scenario.period_ms(stream)
        rng = random.Random(f"{stream} camera {self._seed}")
        sent: list[Frame] = []
        for tick in itertools.count():
            jitter_ms = rng.uniform(-camera.jitter_ms, camera.jitter_ms)
            capture_ms = max(0, camera.phase_ms + tick * period_ms + jitter_ms)
            if capture_ms >= self._scenario.duration_ms:
                return
            await trio.sleep_until((capture_ms + camera.transport_ms) / 1000)
            captured_at = self._runtime.now() - max(0, trio.current_time() - capture_ms / 1000)
            sent = [frame for frame in sent if frame.ended_at > captured_at]
            if camera.open_calls and len(sent) >= camera.open_calls:
                continue
            flood = self._faults.strikes("flood", stream)
            burst = flood or self._faults.strikes("burst", stream)
            size = camera.payload_bytes
            if flood:
                size = min(max(size, self._scenario.payload_bytes // 2), MAX_FRAME_BYTES)
            for _ in range(round(burst.factor or 1) if burst else 1):
                self.frames.append(Frame(len(self.frames), stream, captured_at, size))
                sent.append(self.frames[-1])
                if self._faults.strikes("leaving_callers", stream):
                    calls.start_soon(self._leave, self.frames[-1], rng.random() * period_ms / 1000)
                else:
                    calls.start_soon(self._call, self.frames[-1])

    async def _leave(self, frame: Frame, patience_s: float) -> None:
        with trio.move_on_after(patience_s):
            return await self._call(frame)
        frame.outcome, frame.ended_at = "cancelled", self._runtime.now()
        return None

    async def _call(self, frame: Frame) -> None:
        name, runtime = frame.stream, self._runtime
        stream = runtime.config.streams[name]
        try:
            if stream.generative:
                prompt = f"{frame.number} "
                frame.outcome = await runtime.generate(name, prompt, captured_at=frame.captured_at)
            else:
                self._turns[name] += 1
                source = self._turns[name] % self._scenario.camera(name).keys
                frame.outcome = await runtime.infer(
                    name,
                    self._written(frame),
                    captured_at=frame.captured_at,
                    key=source if stream.queue == "latest_per_key" else None,
                )
        except RefusedError as refusal:
            frame.outcome = refusal.reason
        frame.ended_at = runtime.now()

    def _written(self, frame: Frame) -> Buffer:
        """A camera writes every frame into one buffer, unless its callers may have to wait."""
        buffer = self._buffers.get((frame.stream, frame.size))
        if buffer is None or self._runtime.config.streams[frame.stream].queue == "never_drop":
            buffer = self._buffers[frame.stream, frame.size] = Buffer(frame.size, self._copies)
        buffer[:NUMBER_BYTES] = frame.number.to_bytes(NUMBER_BYTES)
        return buffer
