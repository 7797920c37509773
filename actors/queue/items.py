"""The items of one planned task: which wait for what, which are ready, which are finished."""

from collections import defaultdict, deque
from collections.abc import Iterable

from slackwater.actors.messages.tasks import Finished
from slackwater.actors.terms.tasks import Dependency
from slackwater.kinds.orders import PlannedItem, ReadyItem, Result

MAX_LOOKUP = 1024  # items per search for reusable results, so that one answer stays small

Source = tuple[int, str]
"""A task and the key of one of its items."""


class Items:
    def __init__(
        self,
        token: str,
        planned: list[PlannedItem],
        dependencies: Iterable[Dependency],
        committed: set[int],
    ) -> None:
        self._token = token
        self._planned = planned
        self._task_named = {dependency.name: dependency.task for dependency in dependencies}
        self._finished = committed
        self._cursor = 0
        self._supplied: dict[Source, tuple[str, str]] = {}
        self._waiting: dict[Source, list[int]] = defaultdict(list)
        self._missing: dict[int, int] = {}
        self._fingerprints: dict[int, str] = {}
        self._suspects: set[int] = set()
        self.unsearched: deque[int] = deque()
        self.ready: deque[int] = deque()
        self._set_aside: set[int] = set()

    def begin(self, suspects: Iterable[int], set_aside: Iterable[int]) -> None:
        self._suspects, self._set_aside = set(suspects), set(set_aside)
        for position, item in enumerate(self._planned):
            if position in self._finished:
                continue
            if not item.needs:
                self._release(position)
                continue
            self._missing[position] = len(item.needs)
            for source in self._sources(item):
                self._waiting[source].append(position)

    def __len__(self) -> int:
        return len(self._planned)

    @property
    def done(self) -> int:
        return len(self._finished)

    def cursor(self) -> int:
        """The first position that is not finished."""
        while self._cursor in self._finished:
            self._cursor += 1
        return self._cursor

    def key(self, position: int) -> str:
        return self._planned[position].key

    def supply(self, source: Source, fingerprint: str, digest: str) -> None:
        """Takes note of a dependency's committed result. Hearing of one twice does no harm."""
        for position in self._waiting.pop(source, ()):
            self._supplied[source] = fingerprint, digest
            self._missing[position] -= 1
            if not self._missing[position]:
                del self._missing[position]
                self._release(position)

    def take_unsearched(self) -> dict[int, str]:
        count = min(MAX_LOOKUP, len(self.unsearched))
        positions = [self.unsearched.popleft() for _ in range(count)]
        return {position: self._fingerprints[position] for position in positions}

    @property
    def next_is_suspect(self) -> bool:
        return bool(self.ready) and self.ready[0] in self._suspects

    def take_ready(self, batch: int) -> dict[int, ReadyItem]:
        positions = [self.ready.popleft()]
        if positions[0] not in self._suspects:
            while len(positions) < batch and self.ready and not self.next_is_suspect:
                positions.append(self.ready.popleft())
        return {position: self._ready_item(position) for position in positions}

    def give_back(self, positions: list[int], *, suspect: bool = False) -> None:
        self.ready.extendleft(reversed(positions))
        if suspect:
            self._suspects.update(positions)

    def reinstate(self, positions: list[int]) -> None:
        """Items that were set aside. Any that still wait for their needs will follow."""
        self._set_aside.clear()
        self.give_back([each for each in positions if each in self._fingerprints], suspect=True)

    def finish(self, position: int, digest: str, result: Result | None = None) -> Finished:
        self._finished.add(position)
        self._suspects.discard(position)
        fingerprint = self._fingerprints.pop(position)
        item = self._planned[position]
        return Finished(position, item.key, fingerprint, digest, bool(item.identity), result)

    def _sources(self, item: PlannedItem) -> list[Source]:
        return [(self._task_named[name], key) for name, key in item.needs]

    def _release(self, position: int) -> None:
        item = self._planned[position]
        digests = [self._supplied[source][1] for source in self._sources(item)]
        self._fingerprints[position] = item.fingerprint(self._token, digests)
        if position not in self._set_aside:
            (self.unsearched if item.identity else self.ready).append(position)

    def _ready_item(self, position: int) -> ReadyItem:
        item = self._planned[position]
        fingerprints = [self._supplied[source][0] for source in self._sources(item)]
        inputs = list(zip(item.needs, fingerprints, strict=True))
        return ReadyItem(item.key, self._fingerprints[position], item.value, inputs)
