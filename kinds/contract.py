"""All that a task kind is and can use. The built-in kinds have nothing more than a user's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

import msgspec

from slackwater.errors import UsageError
from slackwater.kinds.encoding import decode
from slackwater.storage.assets import Asset, Assets

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import TypeForm

T = TypeVar("T")
MIB = 2**20

Need = tuple[str, str]
"""The name of a dependency, and the key of one of its items."""

Positive = Annotated[int, msgspec.Meta(ge=1)]
Device = Literal["cpu", "gpu"]
DevicePolicy = Literal["auto", "cpu", "gpu"]
Fallback = Literal["ineligible", "backend failure", "other"]


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    """What one sequence of a job needs and can use. It never depends on the host."""

    memory_bytes: Positive = 64 * MIB
    """Working memory at its peak, beyond that of an idle worker."""
    max_cores: Positive = 1
    """Threads that one sequence can keep busy."""
    max_batch: Positive = 256
    """Items in one sequence."""
    device: DevicePolicy = "cpu"
    """`auto` takes a hardware GPU where there is one."""
    item_limit_s: Annotated[float, msgspec.Meta(gt=0)] = 3600.0
    """An item that runs for longer is taken to hang. A suspend does not count."""
    uses_batch: bool = False
    """Its `run_batch` shares work between items, so the governor tries larger batches."""


class Contract(msgspec.Struct, frozen=True):
    """What the governor granted one sequence. No result may depend on it."""

    cores: int = 1
    memory_bytes: int = 0
    batch: int = 1
    device: Device = "cpu"
    seconds: float | None = None
    """Set in a gap between streams: the sequence ends at the last item or `Pause` that fits."""


class Pause:
    """`run_batch` may yield this class within an item, wherever it can stop and go on later."""


class Item(msgspec.Struct, frozen=True):
    """One unit of a job: it runs at least once, and its result commits as a whole."""

    key: str
    """Unique within the task. Dependants find the item's result under it."""
    value: Any = None
    """Anything msgspec can encode; `Work.value` gives it back."""
    needs: Sequence[Need] = ()
    """The results that it reads through `Work.input`. It waits until they are committed."""
    memory_bytes: int = 0
    """What it takes beyond the estimate, where that depends on the item."""


@dataclass(frozen=True)
class Checkpoint:
    """What is stored of a task, as its kind's rebuilding function gets it."""

    encoded_parameters: bytes
    cursor: int
    """Every item before this position is committed."""
    estimate: Estimate | None
    """The one that was stored with the plan, if the task has been planned."""
    _opened: ExitStack

    def parameters(self, type: TypeForm[T]) -> T:
        try:
            return decode(self.encoded_parameters, type)
        except msgspec.ValidationError as error:
            raise UsageError(f"wrong parameters: {error}") from error

    def keep(self, resource: AbstractContextManager[T]) -> T:
        """Enters `resource`, and leaves it once: when the job is dropped, or rebuilding fails."""
        return self._opened.enter_context(resource)


@dataclass(frozen=True)
class Inputs:
    """What a job may know of its dependencies while it plans."""

    _encoded: Mapping[str, Mapping[str, bytes | None]]

    def __contains__(self, dependency: str) -> bool:
        return dependency in self._encoded

    def keys(self, dependency: str) -> list[str]:
        """The keys of a dependency's items, in the order of its plan."""
        return list(self._of(dependency))

    def results(self, dependency: str, type: TypeForm[T]) -> dict[str, T]:
        """The results of a whole-task dependency (`after=`), by key."""
        results = {}
        for key, encoded in self._of(dependency).items():
            if encoded is None:
                raise UsageError(f"planning reads {dependency!r} whole: pass it in after=")
            results[key] = decode(encoded, type)
        return results

    def _of(self, dependency: str) -> Mapping[str, bytes | None]:
        if dependency not in self:
            raise UsageError(
                f"the dependency {dependency!r} is not in after= or each=, or was pruned"
            )
        return self._encoded[dependency]


@dataclass
class Work:
    """One item as it runs, with its inputs and the project's assets."""

    key: str
    fingerprint: bytes
    """The same on every attempt at this item, so it serves as an idempotency key."""
    contract: Contract
    _value: bytes
    _inputs: Mapping[Need, bytes]
    _assets: Assets
    saved: list[Asset] = field(default_factory=list)
    fallback: Fallback | None = None
    """Set it for an item that was granted the GPU and ran without it."""

    @property
    def seed(self) -> int:
        """31 bits for random generators, fixed by the item's identity."""
        return int.from_bytes(self.fingerprint[:4]) >> 1

    def value(self, type: TypeForm[T]) -> T:
        return decode(self._value, type)

    def input(self, dependency: str, key: str, type: TypeForm[T]) -> T:
        """A result that the item listed in its `needs`."""
        if (dependency, key) not in self._inputs:
            raise UsageError(f"item {self.key!r} reads {(dependency, key)}: list it in its needs")
        return decode(self._inputs[dependency, key], type)

    def save(self, **arrays: NDArray[Any]) -> Asset:
        """Stores arrays durably. Put the asset into the item's result."""
        from slackwater.storage.arrays import pack

        self.saved.append(self._assets.put(pack(arrays)))
        return self.saved[-1]

    def save_file(self, data: bytes) -> Asset:
        """Stores bytes durably, as a file that `path` finds. Put the asset into the result."""
        self.saved.append(self._assets.put_file(data))
        return self.saved[-1]

    def read(self, asset: Asset) -> memoryview:
        """The bytes of a saved file."""
        return self._assets.get(asset)

    def path(self, asset: Asset) -> Path:
        """Where a saved file lies, for a library that opens files itself. Only read it."""
        self._assets.get(asset)
        return self._assets.folder / asset.digest

    def load(self, asset: Asset) -> dict[str, NDArray[Any]]:
        """Saved arrays, memory-mapped. Writing to them changes nothing stored."""
        from slackwater.storage.arrays import unpack

        return unpack(self._assets.get(asset))


class Job(msgspec.Struct, dict=True, kw_only=True, forbid_unknown_fields=True):
    """The code of a task. A subclass's fields are the task's parameters.

    Every method runs in a worker process. Only `run` must be written.
    """

    revision: ClassVar[int | None] = None
    """A number opts in to reuse across tasks. Raise it whenever the output changes."""

    @classmethod
    def rebuild(cls, checkpoint: Checkpoint) -> Self:
        return checkpoint.parameters(cls)

    def plan(self, inputs: Inputs) -> Iterable[Item]:
        """The task's items. It is asked once, and the answer is stored."""
        return [Item("")]

    def estimate(self) -> Estimate:
        """It is stored with the plan. A task whose stored one differs is refused as corrupt."""
        return Estimate()

    def earlier_estimates(self) -> Iterable[Estimate]:
        """Exactly those that earlier releases stored for these parameters, if they differed."""
        return ()

    def identity(self, item: Item) -> object:
        """All that decides an item's result, besides its needs. Reuse compares this.

        Override it to leave out what cannot change the result, such as where a file lies.
        """
        return self, item.key, item.value

    def warm_up(self, work: Work) -> None:
        """Loads what `work` would need. Before a job's first gap, this is called off the slot."""

    def run(self, work: Work) -> object:
        """Computes one item. The result is anything msgspec can encode."""
        raise UsageError(f"{type(self).__name__} has no run method: write one")

    def run_batch(self, batch: Sequence[Work]) -> Iterator[object]:
        """Yields the results of a sequence in order. Override it to share work between items."""
        return map(self.run, batch)


class Kind(msgspec.Struct, frozen=True):
    """Describes a kind of task. Stored tasks select code through these alone."""

    name: str
    version: int
    rebuild: Callable[[Checkpoint], Job]
