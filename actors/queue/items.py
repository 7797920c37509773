"""The open items of one planned task: which wait for what, and which are ready.

Only a window of the plan is in memory. It is filled a page at a time, in the order of the plan.
"""

from collections import defaultdict, deque
from collections.abc import Iterable

import msgspec

from slackwater.actors.messages.tasks import Finished, ItemsLoaded, PlanLoaded
from slackwater.actors.terms.tasks import Dependency
from slackwater.kinds.worker.orders import PlannedItem, ReadyItem, Result
from slackwater.storage.tables import PAGE_ITEMS

# Another page is loaded while the window holds less. That is a full sequence for each of 16 cores.
WINDOW_ITEMS = 4096
WINDOW_BYTES = 16 * 2**20


class _OpenItem(msgspec.Struct, gc=False):
    """Holds nothing that Python's collector tracks, as dicts of strings and numbers are not.

    A window of tracked objects would set off a full collection, of 10 to 30 ms, every few pages.
    """

    planned: PlannedItem
    fingerprints: dict[str, str]
    digests: dict[str, str]
    """Of the results that it needs and that are committed, by source."""
    missing: int
    fingerprint: str = ""
    """Empty until no input is missing."""


def _source(task: int, key: str) -> str:
    return f"{task} {key}"


class Items:
    def __init__(
        self,
        token: str,
        plan: PlanLoaded,
        dependencies: Iterable[Dependency],
        suspects: Iterable[int],
        set_aside: Iterable[int],
    ) -> None:
        self._token = token
        self._count = plan.item_count
        self.done = plan.items_done
        self._next_start = plan.first_open if self.done < self._count else None
        """The position of the first open item that is not loaded, if there is one."""
        self._is_loading = False
        self._task_named = {dependency.name: dependency.task for dependency in dependencies}
        self._window: dict[int, _OpenItem] = {}
        self._window_bytes = 0
        self._waiting: dict[str, dict[int, None]] = defaultdict(dict)
        """By source, the positions of the items that wait for it, in order."""
        self._suspects = set(suspects)
        self._set_aside = set(set_aside)
        self.unsearched: deque[int] = deque()
        self.ready: deque[int] = deque()

    def __len__(self) -> int:
        return self._count

    @property
    def wants_page(self) -> bool:
        if self._next_start is None or self._is_loading:
            return False
        has_room = len(self._window) < WINDOW_ITEMS and self._window_bytes < WINDOW_BYTES
        # Items that are set aside must not hold up the rest, however large they are.
        return has_room or self._window.keys() <= self._set_aside

    def start_loading(self) -> int:
        """Where the page starts."""
        assert self._next_start is not None
        self._is_loading = True
        return self._next_start

    def add(self, page: ItemsLoaded) -> None:
        self._is_loading, self._next_start = False, page.next_start
        for position, planned in page.items.items():
            sources = set(self._sources(planned))
            self._window[position] = _OpenItem(planned, {}, {}, len(sources))
            self._window_bytes += planned.size
            for source in sources:
                self._waiting[source][position] = None
            if not sources:
                self._release(position)
        for task, key, fingerprint, digest in page.upstream:
            self.supply(task, key, fingerprint, digest)

    def cursor(self) -> int:
        """The first position that is not finished."""
        return next(
            iter(self._window), self._count if self._next_start is None else self._next_start
        )

    def upcoming(self) -> int:
        """How many are ready. While none waits for its needs, those not yet loaded count too."""
        unloaded = self._count - self.done - len(self._window)
        return len(self.ready) if self._waiting else len(self.ready) + unloaded

    def key(self, position: int) -> str:
        return self._window[position].planned.key

    def supply(self, task: int, key: str, fingerprint: str, digest: str) -> None:
        """Takes note of a dependency's committed result. Hearing of one twice does no harm."""
        source = _source(task, key)
        for position in self._waiting.pop(source, ()):
            item = self._window[position]
            item.fingerprints[source], item.digests[source] = fingerprint, digest
            item.missing -= 1
            if not item.missing:
                self._release(position)

    def take_unsearched(self) -> dict[int, str]:
        count = min(PAGE_ITEMS, len(self.unsearched))
        positions = [self.unsearched.popleft() for _ in range(count)]
        return {position: self._window[position].fingerprint for position in positions}

    @property
    def next_is_suspect(self) -> bool:
        return bool(self.ready) and self.ready[0] in self._suspects

    def take_ready(self, batch: int) -> dict[int, ReadyItem]:
        """At most a page, since the event loop takes in all their results at once."""
        positions, batch = [self.ready.popleft()], min(batch, PAGE_ITEMS)
        if positions[0] not in self._suspects:
            while len(positions) < batch and self.ready and not self.next_is_suspect:
                positions.append(self.ready.popleft())
        return {position: self._ready_item(self._window[position]) for position in positions}

    def give_back(self, positions: list[int], *, suspect: bool = False) -> None:
        self.ready.extendleft(reversed(positions))
        if suspect:
            self._suspects.update(positions)

    def set_aside(self, position: int) -> None:
        self._set_aside.add(position)

    def reinstate(self, positions: list[int]) -> None:
        """Items that were set aside. Any that are not loaded or wait for needs will follow."""
        self._set_aside.clear()
        self._suspects.update(positions)
        loaded = [position for position in positions if position in self._window]
        self.give_back([position for position in loaded if self._window[position].fingerprint])

    def finish(self, position: int, digest: str, result: Result | None = None) -> Finished:
        self.done += 1
        self._suspects.discard(position)
        item = self._window.pop(position)
        planned = item.planned
        self._window_bytes -= planned.size
        reusable = bool(planned.identity)
        return Finished(position, planned.key, item.fingerprint, digest, reusable, result)

    def _release(self, position: int) -> None:
        item = self._window[position]
        digests = [item.digests[source] for source in self._sources(item.planned)]
        item.fingerprint = item.planned.fingerprint(self._token, digests)
        if position not in self._set_aside:
            (self.unsearched if item.planned.identity else self.ready).append(position)

    def _sources(self, planned: PlannedItem) -> list[str]:
        return [_source(self._task_named[name], key) for name, key in planned.needs]

    def _ready_item(self, item: _OpenItem) -> ReadyItem:
        planned = item.planned
        fingerprints = [item.fingerprints[source] for source in self._sources(planned)]
        inputs = list(zip(planned.needs, fingerprints, strict=True))
        return ReadyItem(planned.key, item.fingerprint, planned.value, inputs)
