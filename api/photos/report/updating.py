"""Keeping `report.html` up to date: gathers a run's findings, unless the page has them already."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio.from_thread
import anyio.to_thread

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.queue.actor import QueueStatistics
from slackwater.kinds.builtin.campaign.results import Entries
from slackwater.kinds.builtin.mapping.results import Model
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.photos import pipeline
from slackwater.photos.accounting import Account
from slackwater.photos.outputs.layout import has_model
from slackwater.photos.report.findings import Effort, Findings, Link, Shot, Thumbnails, is_reported
from slackwater.photos.state.keys import digest_of


@dataclass(frozen=True)
class Run:
    tasks: Mapping[str, Task]
    entries: Entries
    account: Account
    models: Sequence[Model]
    digest: str | None
    """Of the model files."""
    before: QueueStatistics
    thumbnails: Thumbnails


async def prepare_report(runtime: Runtime, photos: Task) -> Thumbnails:
    """Does what needs no model. The mapper leaves a core free for that."""
    usable = [
        one for one in (await photos.result(Photo | Skipped)).values() if isinstance(one, Photo)
    ]

    def prepare() -> Thumbnails:
        importlib.import_module("slackwater.photos.report.rendering")
        from slackwater.photos.report.thumbnails import thumbnail

        made = {}
        for photo in usable:
            anyio.from_thread.check_cancelled()
            made[photo] = thumbnail(photo, runtime.read)
        return made

    return await anyio.to_thread.run_sync(prepare)


async def update_report(runtime: Runtime, run: Run) -> None:
    """A run that found no model gets a page too, unless an earlier model stays with its own."""
    if not run.models and await anyio.to_thread.run_sync(has_model, runtime.project):
        return
    stamp = digest_of((run.digest, run.account))
    if await anyio.to_thread.run_sync(is_reported, runtime.project, stamp):
        return
    shots = _shots(run)
    index = {shot.photo.digest: i for i, shot in enumerate(shots) if shot.photo and shot.is_mapped}
    links = [
        Link(index[photos_of(pair)[0]], index[photos_of(pair)[1]], verdict.count)
        for pair, verdict in (await run.tasks["verified"].result(Verified | Rejected)).items()
        if isinstance(verdict, Verified)
    ]
    findings = Findings(
        stamp, run.models, shots, links, await _efforts(runtime, run), run.thumbnails
    )
    report = await anyio.to_thread.run_sync(
        importlib.import_module, "slackwater.photos.report.rendering"
    )
    await anyio.to_thread.run_sync(report.write_report, runtime.project, findings, runtime.read)


def _shots(run: Run) -> list[Shot]:
    account = run.account
    model_of = {digest: n for n, model in enumerate(run.models) for digest in model.photos}
    remarks = account.skipped | account.suspect
    shots = {name: Shot(name, reason) for name, reason in account.skipped.items()}
    for path, entry in run.entries.items():
        if entry.role == "used" and entry.name in shots:
            shots[entry.name] = Shot(entry.name, remarks[entry.name], entry.photo, path=path)
    for digest, name in account.names.items():
        shots[name] = Shot(
            name, remarks.get(name, ""), account.photos[digest], model_of.get(digest)
        )
    return [shots[name] for name in sorted(shots)]


async def _efforts(runtime: Runtime, run: Run) -> list[Effort]:
    before, after = run.before, (await runtime.statistics()).queue
    kinds = {stage: (await task.info()).kind or "" for stage, task in run.tasks.items()}
    return [
        Effort(
            title,
            after.computed.get(kind, 0) - before.computed.get(kind, 0),
            after.seconds.get(kind, 0) - before.seconds.get(kind, 0),
        )
        for stage, title in pipeline.TITLES.items()
        if (kind := kinds.get(stage))
    ]
