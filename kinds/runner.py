"""Carries out orders on rebuilt jobs: the whole of a worker, but for its process."""

import hashlib
import logging
from collections import Counter
from contextlib import ExitStack

import msgspec

from slackwater.kinds.contract import Checkpoint, Estimate, Inputs, Item, Job, Work
from slackwater.kinds.encoding import encode
from slackwater.kinds.orders import (
    Failure,
    Order,
    Outcome,
    Plan,
    PlannedItem,
    PlanOrder,
    Ran,
    ReadyItem,
    Result,
    RunOrder,
    StoredJob,
)
from slackwater.kinds.registry import Registry
from slackwater.storage.assets import Assets
from slackwater.storage.errors import UsageError

MAX_OPEN_JOBS = 4  # enough for the stages that overlap; an older one is closed, and rebuilt at need
MAX_ITEMS = 2_000_000  # a plan is held in memory while its task runs
MAX_RESULT_BYTES = 64 * 2**20  # results pass through the event loop; large data belongs in assets

_log = logging.getLogger("slackwater.worker")


class Runner:
    def __init__(self, registry: Registry, assets: Assets) -> None:
        self._registry = registry
        self._assets = assets
        self._open: dict[int, tuple[Job, ExitStack]] = {}

    def execute(self, order: Order) -> Outcome:
        try:
            job = self._job(order.job)
            return self._plan(job, order) if isinstance(order, PlanOrder) else self._run(job, order)
        except Exception as error:
            return Failure.of(error)

    def drop(self, task: int) -> None:
        if task in self._open:
            try:
                self._open.pop(task)[1].close()
            except Exception:
                _log.exception("Task %d failed to close what it had opened", task)

    def close(self) -> None:
        for task in list(self._open):
            self.drop(task)

    def _job(self, stored: StoredJob) -> Job:
        entry = self._open.pop(stored.task, None) or self._rebuild(stored)
        self._open[stored.task] = entry
        if len(self._open) > MAX_OPEN_JOBS:
            self.drop(next(iter(self._open)))
        return entry[0]

    def _rebuild(self, stored: StoredJob) -> tuple[Job, ExitStack]:
        with ExitStack() as opened:
            checkpoint = Checkpoint(stored.parameters, stored.cursor, opened)
            job = self._registry[stored.kind].rebuild(checkpoint)
            if not isinstance(job, Job):
                raise UsageError(f"its rebuilding function returned {job!r}, which is no Job")
            return job, opened.pop_all()

    def _plan(self, job: Job, order: PlanOrder) -> Plan:
        items: list[Item] = []
        for item in job.plan(Inputs(order.inputs)):
            _check_item(item, order)
            items.append(item)
            if len(items) > MAX_ITEMS:
                raise UsageError(f"it plans over {MAX_ITEMS:,} items: split it into several tasks")
        for key, count in Counter(item.key for item in items).most_common(1):
            if count > 1:
                raise UsageError(f"it plans {count} items with the key {key!r}: make keys unique")
        planned = [
            PlannedItem(
                item.key, encode(item.value), list(item.needs), self._identity(job, item, order.job)
            )
            for item in items
        ]
        return Plan(planned, _checked(job.estimate(items)))

    def _identity(self, job: Job, item: Item, stored: StoredJob) -> str:
        if job.revision is None:
            return ""
        version = self._registry[stored.kind].version
        identity = stored.kind, version, job.revision, job.identity(item), item.needs
        return hashlib.sha256(encode(identity)).hexdigest()

    def _run(self, job: Job, order: RunOrder) -> Ran:
        batch = [self._work(item, order) for item in order.items]
        results = []
        try:
            for work, value in zip(batch, job.run_batch(batch), strict=True):
                results.append(_result(work, value))
        except Exception as error:
            return Ran(results, Failure.of(error))
        return Ran(results, has_gpu=_has_gpu() if order.probe_gpu else None)

    def _work(self, item: ReadyItem, order: RunOrder) -> Work:
        inputs = {need: order.results[fingerprint] for need, fingerprint in item.inputs}
        fingerprint = bytes.fromhex(item.fingerprint)
        return Work(item.key, fingerprint, order.contract, item.value, inputs, self._assets, [])


def _check_item(item: Item, order: PlanOrder) -> None:
    if not (isinstance(item, Item) and isinstance(item.key, str)):
        raise UsageError(f"it plans {item!r}: plan Item(key, value), with text as the key")
    for dependency, key in item.needs:
        if key not in order.inputs.get(dependency, ()):
            raise UsageError(f"item {item.key!r} needs {key!r} of {dependency!r}: there is none")


def _checked(estimate: Estimate) -> Estimate:
    """Structs are checked when they are decoded, not when they are built."""
    try:
        return msgspec.convert(msgspec.to_builtins(estimate), Estimate)
    except msgspec.ValidationError as error:
        raise UsageError(f"wrong estimate: {error}") from error


def _result(work: Work, value: object) -> Result:
    try:
        encoded = encode(value)
    except TypeError as error:
        raise UsageError(f"wrong result: {error}") from error
    if len(encoded) > MAX_RESULT_BYTES:
        raise UsageError(f"its result is over {MAX_RESULT_BYTES >> 20} MiB: use Work.save")
    files = [asset.digest for asset in work.saved if asset.inline is None]
    return Result(encoded, hashlib.sha256(encoded).hexdigest(), files)


def _has_gpu() -> bool:
    from slackwater.gpu.adapters import has_hardware_gpu

    return has_hardware_gpu()
