"""A scenario: a runtime's configuration, with the cameras, models and faults around it."""

import math
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec
from msgspec import Meta

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.settings import Milliseconds, MillisecondsOrZero, Settings
from slackwater.actors.terms.streams import Name, Stream, Variant
from slackwater.errors import UsageError
from slackwater.kinds.worker.planning import MAX_ITEMS
from slackwater.sim.ports.backend import Cost
from slackwater.sim.scenarios.faults import OF_CALLERS, Fault

S = TypeVar("S", bound=Settings)

MAX_FRAMES = 2_000_000  # about a quarter of an hour's work; the trace is held in memory
MAX_FRAME_BYTES = 2**26
MAX_LOAD = 100

Policy = Literal["governor", "fifo", "latest"]


class Camera(Settings, frozen=True, kw_only=True):
    """Captures at phase + n * period, give or take the jitter, and calls after the transport."""

    period_ms: Milliseconds | None = None
    """The stream's, unless it is given."""
    jitter_ms: MillisecondsOrZero = 0.0
    transport_ms: MillisecondsOrZero = 0.0
    phase_ms: MillisecondsOrZero = 0.0
    payload_bytes: Annotated[int, Meta(ge=8, le=MAX_FRAME_BYTES)] = 8
    keys: Annotated[int, Meta(ge=1, le=1024)] = 1
    """Sources that take turns, for a `latest_per_key` queue."""
    open_calls: Annotated[int, Meta(ge=1)] | None = None
    """A frame is lost if so many calls are open at its capture."""


class Background(Settings, frozen=True, kw_only=True):
    """A task on the GPU that never ends."""

    item: Cost
    sequence_overhead_ms: MillisecondsOrZero = 0.0


class Scenario(Config, frozen=True, kw_only=True):
    duration_ms: Milliseconds = 30_000.0
    cameras: dict[Name, Camera] = {}
    """By stream. A stream with a period and no entry here gets a punctual camera."""
    models: dict[Name, Cost] = {}
    """What calls really take. A variant with a profile and no entry here takes just that."""
    task: Background | None = None
    faults: list[Fault] = []
    backend_tells_uptime: bool = True

    def camera(self, stream: str) -> Camera:
        return self.cameras.get(stream) or Camera()

    def period_ms(self, stream: str) -> float:
        return self.camera(stream).period_ms or self.streams[stream].period_ms or math.inf

    def costs(self) -> dict[str, Cost]:
        profiled = {
            variant.model: Cost(p50_ms=variant.p50_ms, p99_ms=variant.p99_ms)
            for stream in self.streams.values()
            for variant in stream.variants
            if variant.p50_ms and variant.p99_ms
        }
        return profiled | self.models

    def offered_load(self) -> float:
        """The share of the slots that the best variants would take at their median runtimes."""
        costs = self.costs()
        permille = 0
        for name, stream in self.streams.items():
            tokens = stream.generative.max_total_tokens if stream.generative else 1
            busy_ms = tokens * costs[stream.choices(name)[0].model].p50_ms
            permille += math.floor(1000 * busy_ms / self.period_ms(name))
        return max(permille, 1) / 1000 / self.slots

    def at_load(self, load: float) -> Self:
        """Scales every runtime, the real ones and those in the profiles."""
        if not 0 < load <= MAX_LOAD:
            raise UsageError(f"the load is {load}: give a share up to {MAX_LOAD}, such as 1.25")
        factor = load / self.offered_load()

        def scaled(variant: Variant) -> Variant:
            if not (variant.p50_ms and variant.p99_ms):
                return variant
            return _with(variant, p50_ms=variant.p50_ms * factor, p99_ms=variant.p99_ms * factor)

        return _with(
            self,
            models={model: cost.scaled(factor) for model, cost in self.models.items()},
            streams={
                name: _with(stream, variants=[scaled(variant) for variant in stream.variants])
                for name, stream in self.streams.items()
            },
        )

    def config(self, policy: Policy) -> Config:
        """A baseline is the same governor, told nothing but each stream's class and best model.

        It cannot look ahead, drop or degrade then, and serves by class and then by arrival.
        """
        fields = {name: getattr(self, name) for name in Config.__struct_fields__}
        if policy != "governor":
            if self.task:
                raise UsageError(f"task: the {policy} baseline runs no tasks: remove the table")
            fields["streams"] = {
                name: Stream(
                    importance=stream.importance,
                    queue="fifo" if stream.generative else policy,
                    capacity=1,
                    variants=stream.choices(name)[:1],
                    generative=stream.generative
                    and _with(stream.generative, min_tokens=stream.generative.max_total_tokens),
                )
                for name, stream in self.streams.items()
            }
        return Config(**fields)

    def check(self) -> None:
        super().check()
        if not self.streams:
            raise UsageError("streams: there is none: add a table such as [streams.detector]")
        costs, models = self.costs(), self.models_in_use()
        for name in sorted(self.cameras.keys() - self.streams.keys()):
            raise UsageError(f"cameras.{name}: there is no such stream: name one under streams")
        for model in sorted(self.models.keys() - set(models)):
            raise UsageError(f"models.{model}: no stream uses it: name it as a variant")
        for model in sorted(set(models) - costs.keys()):
            raise UsageError(f"models.{model}: its runtime is missing: give p50_ms and p99_ms")
        for name, stream in self.streams.items():
            if self.period_ms(name) == math.inf:
                raise UsageError(f"cameras.{name}.period_ms: it is missing: add it")
            if self.camera(name).keys > 1 and stream.queue != "latest_per_key":
                raise UsageError(f'cameras.{name}.keys: its queue is not "latest_per_key"')
        for number, fault in enumerate(self.faults):
            targets = self.streams if fault.kind in OF_CALLERS else models
            if fault.target and fault.target not in targets:
                raise UsageError(f"faults[{number}].target: write one of {', '.join(targets)}")
        if self.task and self.duration_ms / self.task.item.p50_ms > MAX_ITEMS / 2:
            raise UsageError("task.item: it is too short for so long a run: lengthen it")
        burst = max((f.factor or 1 for f in self.faults if f.kind in OF_CALLERS), default=1)
        if burst * sum(self.duration_ms / self.period_ms(n) for n in self.streams) > MAX_FRAMES:
            raise UsageError(f"duration_ms: it makes over {MAX_FRAMES:,} frames: shorten it")


def _with(settings: S, **changes: Any) -> S:
    return type(settings)(**(msgspec.structs.asdict(settings) | changes))
