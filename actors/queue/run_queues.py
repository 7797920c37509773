"""Priority queues of the tasks that have work to do now.

Each device policy (an estimate's `device`) has its own queue, so that a task that waits for the GPU
delays no CPU task.
"""

import heapq
from typing import NamedTuple, get_args

from slackwater.actors.queue.task import QueuedTask
from slackwater.kinds.contract import DevicePolicy

DEVICE_POLICIES: tuple[DevicePolicy, ...] = get_args(DevicePolicy)

_SortKey = tuple[int, int, int]
"""The negated priority, the number of running sequences, and the task's id."""


class _QueueEntry(NamedTuple):
    policy: DevicePolicy
    sort_key: _SortKey
    task: QueuedTask


class RunQueues:
    def __init__(self) -> None:
        self._heaps: dict[DevicePolicy, list[_SortKey]] = {each: [] for each in DEVICE_POLICIES}
        """Deletion is lazy: a key that is no longer in `_entries` is dropped at the heap's top."""
        self._entries: dict[int, _QueueEntry] = {}
        self._lengths = dict.fromkeys(DEVICE_POLICIES, 0)

    def length(self, policy: DevicePolicy) -> int:
        return self._lengths[policy]

    def update(self, task: QueuedTask) -> None:
        """Adds, moves or removes a task. Call this whenever it may have gained or lost work."""
        before = self._entries.pop(task.id, None)
        if before:
            self._lengths[before.policy] -= 1
        if not task.has_work:
            return
        # At equal priority the task with the fewest running sequences is first, to share the cores.
        sort_key = -task.row.priority, task.running_sequences, task.id
        entry = self._entries[task.id] = _QueueEntry(task.estimate.device, sort_key, task)
        self._lengths[entry.policy] += 1
        if entry != before:
            heapq.heappush(self._heaps[entry.policy], sort_key)

    def head(self, policy: DevicePolicy) -> QueuedTask | None:
        heap = self._heaps[policy]
        while heap:
            _, _, task_id = heap[0]
            entry = self._entries.get(task_id)
            if entry and entry.policy == policy and entry.sort_key == heap[0]:
                return entry.task
            heapq.heappop(heap)
        return None
