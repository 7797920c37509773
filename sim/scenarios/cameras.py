"""A scenario's cameras, which send frames to the runtime as an application would."""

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
from slackwater.sim.scenarios.faults import FaultInjector
from slackwater.sim.scenarios.scenario import MAX_FRAME_BYTES, Scenario

FRAME_NUMBER_BYTES = 8


@dataclass(eq=False)
class Frame:
    """The record of one captured frame, and of how its request ended."""

    number: int
    stream: str
    captured_at: float
    size: int
    ended_at: float = math.inf
    outcome: Inference | Generation | Reason | None = None
    """The result or the reason for the refusal; None while the request is open."""

    @property
    def was_served(self) -> bool:
        return isinstance(self.outcome, Inference | Generation)


class FrameBuffer(bytearray):
    """A frame's payload, which registers each of its deep copies in `copies`.

    The runtime deep-copies every payload, so the copies that are alive measure its memory use.
    """

    def __init__(
        self, content: int | bytearray, copies: "WeakValueDictionary[int, FrameBuffer]"
    ) -> None:
        super().__init__(content)
        self._copies = copies

    def __deepcopy__(self, memo: object) -> Self:
        copy = type(self)(self, self._copies)
        self._copies[id(copy)] = copy
        return copy


def frame_number(payload: bytes | bytearray | str) -> int:
    """Reads the number that a camera wrote at the start of a payload or prompt."""
    if isinstance(payload, str):
        return int(payload.partition(" ")[0])
    return int.from_bytes(payload[:FRAME_NUMBER_BYTES])


class SimulatedCameras:
    def __init__(
        self,
        scenario: Scenario,
        runtime: Runtime,
        faults: FaultInjector,
        seed: int,
        copies: WeakValueDictionary[int, FrameBuffer],
    ) -> None:
        self._scenario = scenario
        self._runtime = runtime
        self._faults = faults
        self._seed = seed
        self._requests_sent: Counter[str] = Counter()
        self._copies = copies
        self._buffers: dict[tuple[str, int], FrameBuffer] = {}
        self.frames: list[Frame] = []

    async def capture_frames(self, stream: str, nursery: trio.Nursery) -> None:
        """Captures a stream's frames until the scenario ends, and sends a request for each."""
        camera, period_ms = self._scenario.camera(stream), self._scenario.period_ms(stream)
        rng = random.Random(f"{stream} camera {self._seed}")
        open_frames: list[Frame] = []
        for tick in itertools.count():
            jitter_ms = rng.uniform(-camera.jitter_ms, camera.jitter_ms)
            capture_ms = max(0, camera.phase_ms + tick * period_ms + jitter_ms)
            if capture_ms >= self._scenario.duration_ms:
                return
            await trio.sleep_until((capture_ms + camera.transport_ms) / 1000)
            # Convert to the runtime's clock, which is ahead of trio's after a simulated suspend.
            captured_at = self._runtime.now() - max(0, trio.current_time() - capture_ms / 1000)
            open_frames = [frame for frame in open_frames if frame.ended_at > captured_at]
            # `open_calls` limits the camera's unanswered requests. At the limit, skip this frame.
            if camera.open_calls and len(open_frames) >= camera.open_calls:
                continue
            # A burst sends several frames in place of one. A flood also makes them large.
            flood = self._faults.maybe_fire("flood", stream)
            burst = flood or self._faults.maybe_fire("burst", stream)
            size = camera.payload_bytes
            if flood:
                size = min(max(size, self._scenario.payload_bytes // 2), MAX_FRAME_BYTES)
            for _ in range(round(burst.factor or 1) if burst else 1):
                frame = Frame(len(self.frames), stream, captured_at, size)
                self.frames.append(frame)
                open_frames.append(frame)
                if self._faults.maybe_fire("leaving_callers", stream):
                    timeout_s = rng.random() * period_ms / 1000
                    nursery.start_soon(self._request_and_give_up, frame, timeout_s)
                else:
                    nursery.start_soon(self._request, frame)

    async def _request_and_give_up(self, frame: Frame, timeout_s: float) -> None:
        with trio.move_on_after(timeout_s):
            await self._request(frame)
            return
        frame.outcome, frame.ended_at = "cancelled", self._runtime.now()

    async def _request(self, frame: Frame) -> None:
        name, runtime = frame.stream, self._runtime
        stream = runtime.config.streams[name]
        try:
            if stream.generative:
                prompt = f"{frame.number} "
                frame.outcome = await runtime.generate(name, prompt, captured_at=frame.captured_at)
            else:
                self._requests_sent[name] += 1
                key = self._requests_sent[name] % self._scenario.camera(name).keys
                frame.outcome = await runtime.infer(
                    name,
                    self._fill_buffer(frame),
                    captured_at=frame.captured_at,
                    key=key if stream.queue == "latest_per_key" else None,
                )
        except RefusedError as refusal:
            frame.outcome = refusal.reason
        frame.ended_at = runtime.now()

    def _fill_buffer(self, frame: Frame) -> FrameBuffer:
        """Writes the frame's number into the camera's buffer, and returns the buffer.

        A camera reuses its buffer, so a runtime that failed to copy a payload would serve the wrong
        frame. Only a `never_drop` stream gets a new buffer each time: if its queue is full, `infer`
        waits before it copies, and the next frame could overwrite the buffer meanwhile.
        """
        buffer = self._buffers.get((frame.stream, frame.size))
        if buffer is None or self._runtime.config.streams[frame.stream].queue == "never_drop":
            buffer = self._buffers[frame.stream, frame.size] = FrameBuffer(frame.size, self._copies)
        buffer[:FRAME_NUMBER_BYTES] = frame.number.to_bytes(FRAME_NUMBER_BYTES)
        return buffer
