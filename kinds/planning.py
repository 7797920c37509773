"""Asks a job for its items and estimate, and checks them before they are stored."""

import hashlib

import msgspec

from slackwater.kinds.contract import Estimate, Inputs, Item, Job
from slackwater.kinds.encoding import encode
from slackwater.kinds.failure import Failure
from slackwater.kinds.orders import PLANNING_ESTIMATE, Plan, PlannedItem, PlanOrder
from slackwater.storage.assets import Assets
from slackwater.storage.errors import UsageError

MAX_ITEMS = 2_000_000  # a plan is held in memory while its task runs


def plan(job: Job, kind_version: int, order: PlanOrder, assets: Assets) -> Plan:
    items: dict[str, Item] = {}
    for item in job.plan(Inputs(order.inputs)):
        _check_item(item, order)
        if item.key in items:
            raise UsageError(f"it plans two items with the key {item.key!r}: make keys unique")
        items[item.key] = item
        if len(items) > MAX_ITEMS:
            raise UsageError(f"it plans over {MAX_ITEMS:,} items: split it into several tasks")

    def identity(item: Item) -> str:
        if job.revision is None:
            return ""
        parts = order.job.kind, kind_version, job.revision, job.identity(item), item.needs
        return hashlib.sha256(encode(parts)).hexdigest()

    planned = [
        PlannedItem(
            item.key, encode(item.value), list(item.needs), identity(item), int(item.memory_bytes)
        )
        for item in items.values()
    ]
    return Plan(planned, _checked(job.estimate()))


def review(job: Job, stored: Estimate) -> Plan | Failure:
    """The estimate that a resumed task runs under. Nothing stored changes."""
    current = _checked(job.estimate())
    if stored == current or stored in job.earlier_estimates():
        return Plan([], current)
    return Failure("corrupt", f"its {stored} is neither the job's nor in its earlier_estimates")


def _check_item(item: Item, order: PlanOrder) -> None:
    if not (isinstance(item, Item) and isinstance(item.key, str)):
        raise UsageError(f"it plans {item!r}: plan Item(key, value), with text as the key")
    try:
        encode(item.key)
    except UnicodeError as error:
        raise UsageError(
            f"item {item.key!a} is not valid Unicode: use os.fsencode and a value"
        ) from error
    for dependency, key in item.needs:
        if dependency not in order.inputs:
            raise UsageError(f"its items need {dependency!r}: pass that task in after= or each=")
        if key not in order.inputs[dependency]:
            raise UsageError(f"item {item.key!r} needs {key!r} of {dependency!r}: there is none")


def _checked(estimate: Estimate) -> Estimate:
    """Structs are checked when they are decoded, not when they are built."""
    if estimate == PLANNING_ESTIMATE:
        return estimate
    try:
        return msgspec.convert(msgspec.to_builtins(estimate), Estimate)
    except msgspec.ValidationError as error:
        raise UsageError(f"wrong estimate: {error}") from error
