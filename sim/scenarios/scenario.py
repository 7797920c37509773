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
from slackwater.sim.policy import Policy
from slackwater.sim.ports.backend import Cost
from slackwater.sim.scenarios.faults import CALLER_FAULTS, Fault

SettingsT = TypeVar("SettingsT", bound=Settings)

MAX_FRAMES = 2_000_000  # takes about 15 minutes to simulate, and the trace is held in memory
MAX_FRAME_BYTES = 2**26
MAX_LOAD = 100  # as a share of the slots' time, so a hundredfold overload


class CameraSettings(Settings, frozen=True, kw_only=True):
    """A camera that captures at `phase + n * period ± jitter`.

    It sends each frame's request `transport_ms` after the capture.
    """

    period_ms: Milliseconds | None = None
    """Defaults to the stream's period."""
    jitter_ms: MillisecondsOrZero = 0.0
    transport_ms: MillisecondsOrZero = 0.0
    phase_ms: MillisecondsOrZero = 0.0
    payload_bytes: Annotated[int, Meta(ge=8, le=MAX_FRAME_BYTES)] = 8
    keys: Annotated[int, Meta(ge=1, le=1024)] = 1
    """The number of keys that the frames cycle through, for a `latest_per_key` queue."""
    open_calls: Annotated[int, Meta(ge=1)] | None = None
    """The camera drops a frame if this many of its requests are unanswered at the capture."""


class BackgroundTaskSettings(Settings, frozen=True, kw_only=True):
    """A GPU task that never finishes. `item` is the time that one of its items takes."""

    item: Cost
    sequence_overhead_ms: MillisecondsOrZero = 0.0
    """The fixed time that each sequence takes on top of its items."""


class Scenario(Config, frozen=True, kw_only=True):
    """A `Config` together with the workload and the faults to simulate.

    Build one in code, or read a TOML file with `Scenario.load`. Then pass it to `simulate`.
    """

    duration_ms: Milliseconds = 30_000.0
    """How long the cameras capture, in virtual time."""
    cameras: dict[Name, CameraSettings] = {}
    """The cameras, by stream. The default captures at the stream's period, without jitter."""
    models: dict[Name, Cost] = {}
    """The true latencies, by model. The default is the variant's own `p50_ms` and `p99_ms`."""
    task: BackgroundTaskSettings | None = None
    """A background task that competes with the streams for the slots."""
    faults: list[Fault] = []
    """The faults to inject."""
    backend_tells_uptime: bool = True
    """Whether the backend reports its uptime, from which the runtime can detect a restart."""

    def camera(self, stream: str) -> CameraSettings:
        """Returns the settings of a stream's camera."""
        return self.cameras.get(stream) or CameraSettings()

    def period_ms(self, stream: str) -> float:
        """Returns the time between two captures of a stream's camera."""
        return self.camera(stream).period_ms or self.streams[stream].period_ms or math.inf

    def costs(self) -> dict[str, Cost]:
        """Returns the true latency of every model, by name."""
        profiled = {
            variant.model: Cost(p50_ms=variant.p50_ms, p99_ms=variant.p99_ms)
            for stream in self.streams.values()
            for variant in stream.variants
            if variant.p50_ms and variant.p99_ms
        }
        return profiled | self.models

    def offered_load(self) -> float:
        """Returns the share of slot time that the best variants need at their median latencies."""
        costs = self.costs()
        permille = 0
        for name, stream in self.streams.items():
            tokens = stream.generative.max_total_tokens if stream.generative else 1
            busy_ms = tokens * costs[stream.allowed_variants(name)[0].model].p50_ms
            permille += math.floor(1000 * busy_ms / self.period_ms(name))
        return max(permille, 1) / 1000 / self.slots

    def at_load(self, load: float) -> Self:
        """Returns a copy whose `offered_load` is `load`, by scaling all latencies alike."""
        if not 0 < load <= MAX_LOAD:
            raise UsageError(f"the load is {load}: give a share up to {MAX_LOAD}, such as 1.25")
        factor = load / self.offered_load()

        def scaled(variant: Variant) -> Variant:
            if not (variant.p50_ms and variant.p99_ms):
                return variant
            return _replace_and_check(
                variant, p50_ms=variant.p50_ms * factor, p99_ms=variant.p99_ms * factor
            )

        return _replace_and_check(
            self,
            models={model: cost.scaled(factor) for model, cost in self.models.items()},
            streams={
                name: _replace_and_check(
                    stream, variants=[scaled(variant) for variant in stream.variants]
                )
                for name, stream in self.streams.items()
            },
        )

    def config(self, policy: Policy) -> Config:
        """Returns the runtime's configuration under a policy.

        The baseline policies, `fifo` and `latest`, run the same governor, but tell it only each
        stream's class and best model. The governor then cannot keep time free for predicted
        requests, refuse stale requests or pick a faster variant. It serves by class, and then by
        arrival.
        """
        fields = {name: getattr(self, name) for name in Config.__struct_fields__}
        if policy != "governor":
            if self.task:
                raise UsageError(f"task: the {policy} baseline runs no tasks: remove the table")
            fields["streams"] = {
                name: _baseline_stream(name, stream, policy)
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
            raise UsageError(f"models.{model}: its latency is missing: give p50_ms and p99_ms")
        for name, stream in self.streams.items():
            if self.period_ms(name) == math.inf:
                raise UsageError(f"cameras.{name}.period_ms: it is missing: add it")
            if self.camera(name).keys > 1 and stream.queue != "latest_per_key":
                raise UsageError(f'cameras.{name}.keys: its queue is not "latest_per_key"')
        for number, fault in enumerate(self.faults):
            targets = self.streams if fault.kind in CALLER_FAULTS else models
            if fault.target and fault.target not in targets:
                raise UsageError(f"faults[{number}].target: write one of {', '.join(targets)}")
        # The task plans `2 * duration_ms / p50_ms` items, to be sure of outlasting the scenario.
        if self.task and self.duration_ms / self.task.item.p50_ms > MAX_ITEMS / 2:
            raise UsageError("task.item: the run would need too many items: raise p50_ms")
        burst = max((f.factor or 1 for f in self.faults if f.kind in CALLER_FAULTS), default=1)
        if burst * sum(self.duration_ms / self.period_ms(n) for n in self.streams) > MAX_FRAMES:
            raise UsageError(f"duration_ms: it makes over {MAX_FRAMES:,} frames: shorten it")


def _baseline_stream(name: str, stream: Stream, queue: Literal["fifo", "latest"]) -> Stream:
    generative = stream.generative
    if generative:
        # The governor splits a text generation into short calls. A baseline makes one long call.
        generative = _replace_and_check(generative, min_tokens=generative.max_total_tokens)
    return Stream(
        importance=stream.importance,
        queue="fifo" if generative else queue,
        capacity=1,
        variants=stream.allowed_variants(name)[:1],
        generative=generative,
    )


def _replace_and_check(settings: SettingsT, **changes: Any) -> SettingsT:
    """Like `msgspec.structs.replace`, but through the constructor, which validates the result."""
    return type(settings)(**(msgspec.structs.asdict(settings) | changes))
