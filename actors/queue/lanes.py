"""The order in which tasks get their turn.

There is a lane for each device policy, so that a task that waits for the GPU holds up no other.
"""

import heapq
from typing import get_args

from slackwater.actors.queue.task import QueuedTask
from slackwater.kinds.contract import DevicePolicy

LANES: tuple[DevicePolicy, ...] = get_args(DevicePolicy)

Rank = tuple[int, int, int]


class Lanes:
    def __init__(self) -> None:
        self._heaps: dict[DevicePolicy, list[Rank]] = {lane: [] for lane in LANES}
        self._places: dict[int, tuple[DevicePolicy, Rank, QueuedTask]] = {}
        self._lengths = dict.fromkeys(LANES, 0)

    def length(self, lane: DevicePolicy) -> int:
        return self._lengths[lane]

    def update(self, task: QueuedTask) -> None:
        """Call it whenever a task may have gained or lost work."""
        before = self._places.pop(task.id, None)
        if before:
            self._lengths[before[0]] -= 1
        if not task.has_work:
            return
        # Among equals the one with the fewest sequences goes first, so they run side by side.
        place = task.estimate.device, (-task.row.priority, task.sequences, task.id), task
        self._places[task.id] = place
        self._lengths[place[0]] += 1
        if before != place:
            heapq.heappush(self._heaps[place[0]], place[1])

    def head(self, lane: DevicePolicy) -> QueuedTask | None:
        heap = self._heaps[lane]
        while heap:
            place = self._places.get(heap[0][2])
            if place and place[:2] == (lane, heap[0]):
                return place[2]
            heapq.heappop(heap)
        return None
