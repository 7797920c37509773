"""A stream's contract: how it waits, what it is promised, and which models may serve it."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from slackwater.actors.terms.settings import Milliseconds, MillisecondsOrZero, Settings
from slackwater.errors import UsageError

MAX_WINDOW = 1024  # samples that a weakly-hard budget remembers
MAX_CAPACITY = 65_536  # each waiting request holds its payload
DEFAULT_CAPACITY = 64
MAX_TOKENS = 2**31 - 1  # of a job; the lengths of its pieces are searched as a range

Importance = Literal["protected", "high", "normal", "best_effort"]
QueuePolicy = Literal["latest", "latest_per_key", "fifo", "never_drop"]
Name = Annotated[str, Meta(min_length=1, max_length=256)]
Share = Annotated[float, Meta(ge=0, le=1)]
Tokens = Annotated[int, Meta(ge=1, le=MAX_TOKENS)]
Window = Annotated[int, Meta(ge=1, le=MAX_WINDOW)]


class Variant(Settings, frozen=True, kw_only=True):
    model: Name
    """The backend that runs it."""
    quality: Share = 1.0
    p50_ms: Milliseconds | None = None
    p99_ms: Milliseconds | None = None
    """Its runtime as measured beforehand, which stands until the runtime has learned its own."""

    def check(self) -> None:
        if (self.p50_ms is None) != (self.p99_ms is None):
            raise UsageError("p99_ms: give p50_ms and p99_ms together, or neither")
        if self.p50_ms and self.p99_ms and self.p99_ms < self.p50_ms:
            raise UsageError("p99_ms: it is below p50_ms: swap them")


class MissBudget(Settings, frozen=True, kw_only=True):
    """At most `max_misses` in any `window` samples, and at most `max_consecutive` in a row."""

    max_misses: Annotated[int, Meta(ge=0)]
    window: Window
    max_consecutive: Annotated[int, Meta(ge=0)] | None = None

    def check(self) -> None:
        if self.max_misses >= self.window:
            raise UsageError("max_misses: it would allow every miss: make it less than window")
        if (self.max_consecutive or 0) > self.max_misses:
            raise UsageError("max_consecutive: it could never bind: make it at most max_misses")


class Generative(Settings, frozen=True, kw_only=True):
    """The stream's jobs produce text, in pieces that fit the gaps between guarded requests."""

    max_total_tokens: Tokens
    min_tokens: Tokens = 8
    base_ms: MillisecondsOrZero = 0.0
    per_token_ms: Milliseconds = 10.0
    per_context_byte_ms: MillisecondsOrZero = 0.0
    """The shape of a piece's cost. Its scale is learned."""

    def cost_s(self, tokens: int, context_bytes: int) -> float:
        fixed_ms = self.base_ms + self.per_context_byte_ms * context_bytes
        return (fixed_ms + self.per_token_ms * tokens) / 1000


class Stream(Settings, frozen=True, kw_only=True):
    importance: Importance = msgspec.field(default="normal", name="class")
    queue: QueuePolicy = "latest"
    capacity: Annotated[int, Meta(ge=1, le=MAX_CAPACITY)] | None = None
    period_ms: Annotated[float, Meta(ge=0.01, le=10**10)] | None = None
    deadline_ms: Milliseconds | None = None
    max_age_ms: Milliseconds | None = None
    phase_ms: MillisecondsOrZero = 0.0
    variants: list[Variant] = []
    min_quality: Share = 0.0
    variant_dwell_ms: MillisecondsOrZero = 100.0
    miss_budget: MissBudget | None = None
    minimum_background_progress_pct: Annotated[int, Meta(ge=1, le=100)] | None = None
    observation_window: Window | None = None
    evidence_required: Literal["observed", "qualified_slo", "proven"] = "observed"
    release_jitter_envelope_ms: MillisecondsOrZero = 0.0
    delivery_boundary: Literal["governor", "consumer"] = "governor"
    generative: Generative | None = None

    @property
    def guarded(self) -> bool:
        return self.importance in ("protected", "high")

    @property
    def room(self) -> int:
        """How many requests may wait."""
        return 1 if self.queue == "latest" else self.capacity or DEFAULT_CAPACITY

    def choices(self, name: str) -> list[Variant]:
        """The variants that may run, best first. Without any, the model has the stream's name."""
        allowed = [variant for variant in self.variants if variant.quality >= self.min_quality]
        return sorted(allowed, key=lambda variant: -variant.quality) or [Variant(model=name)]

    def progress_budget(self) -> MissBudget | None:
        """Being supplied in 20% of the samples is the same as missing at most 80% of them."""
        if self.minimum_background_progress_pct is None:
            return None
        window = self.observation_window or 100
        missed_pct = 100 - self.minimum_background_progress_pct
        return MissBudget(max_misses=window * missed_pct // 100, window=window)

    def unenforced(self) -> Iterator[str]:
        """What the contract says that the runtime cannot hold anyone to."""
        if self.release_jitter_envelope_ms:
            yield (
                "release_jitter_envelope_ms is not enforced: look-ahead allows for it, but "
                "arrivals outside it are neither refused nor reported"
            )
        if self.delivery_boundary == "consumer":
            yield (
                'delivery_boundary = "consumer" is not enforced: delivery is counted when infer '
                "returns, and time after that is not seen"
            )

    def check(self) -> None:
        for key, problem in self._problems():
            raise UsageError(f"{key}: {problem}")

    def _problems(self) -> Iterator[tuple[str, str]]:
        if self.evidence_required == "proven":
            yield (
                "evidence_required",
                '"proven" cannot be given, since runtimes are measured and have no proven bound: '
                'write "observed" or "qualified_slo"',
            )
        profiled = self.variants and all(variant.p50_ms for variant in self.variants)
        if self.evidence_required == "qualified_slo" and not profiled:
            yield "evidence_required", "it needs measured variants: give each p50_ms and p99_ms"
        if self.queue == "latest" and self.capacity not in (None, 1):
            yield "capacity", 'a "latest" queue holds one request: remove it, or change queue'
        if self.variants and all(v.quality < self.min_quality for v in self.variants):
            yield "min_quality", "no variant reaches it: lower it"
        if len({variant.model for variant in self.variants}) < len(self.variants):
            yield "variants", "two have the same model: remove one"
        if not (self.period_ms and self.max_age_ms):
            for key in ("phase_ms", "miss_budget", "minimum_background_progress_pct"):
                if getattr(self, key):
                    yield key, "coverage is not sampled without period_ms and max_age_ms: add them"
        if self.period_ms and self.phase_ms >= self.period_ms:
            yield "phase_ms", "it is an offset within a period: make it less than period_ms"
        if self.release_jitter_envelope_ms and not (self.period_ms and self.guarded):
            yield (
                "release_jitter_envelope_ms",
                "only a protected or high stream with period_ms is looked ahead for: remove it",
            )
        if self.minimum_background_progress_pct and self.guarded:
            yield (
                "minimum_background_progress_pct",
                "a protected or high stream already outranks unguarded work: use miss_budget",
            )
        if self.observation_window and not self.minimum_background_progress_pct:
            yield "observation_window", "add minimum_background_progress_pct, or remove it"
        if self.generative and (len(self.variants) > 1 or any(v.p50_ms for v in self.variants)):
            yield "variants", "a generative stream has one model, whose cost is in generative"
        if self.generative and self.queue not in ("fifo", "never_drop"):
            yield "queue", 'pieces of a job must not replace each other: write "fifo"'
