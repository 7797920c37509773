"""Opens the nursery on the real machine."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from slackwater.actors.nursery import Ports, open_nursery
from slackwater.actors.ports.backend import Backends
from slackwater.actors.ports.host import LocalHost
from slackwater.actors.ports.processes import Processes
from slackwater.actors.runtime import Runtime
from slackwater.actors.terms.config import Config
from slackwater.kinds.builtin import KIND_OF_JOB
from slackwater.kinds.contract import Kind
from slackwater.kinds.registry import Registry
from slackwater.storage.assets import Assets
from slackwater.storage.driver import open_database
from slackwater.storage.errors import UsageError
from slackwater.storage.files import Disk
from slackwater.storage.lock import owned


@asynccontextmanager
async def open_runtime(
    project: str | os.PathLike[str],
    *,
    kinds: Iterable[Kind] = (),
    config: Config | str | os.PathLike[str] | None = None,
    backends: Backends | None = None,
) -> AsyncIterator[Runtime]:
    """Opens or creates a project, and resumes its unfinished tasks.

    `kinds` are added to the built-in ones. `config` may be the path of a TOML file. `backends` has
    a function or a backend for each model of its streams. Leaving the block stops all work at
    once, and keeps what is committed.
    """
    folder = Path(project).absolute()  # noqa: ASYNC240
    if not isinstance(config, Config):
        config = Config() if config is None else Config.load(config)
    registry = Registry([*KIND_OF_JOB.values(), *kinds])
    workers = Processes(folder, registry)
    if len(registry) > len(KIND_OF_JOB):
        await workers.check_kinds()

    disk = Disk()
    assets = Assets(folder, disk)
    async with AsyncExitStack() as stack:
        try:
            disk.make_folder(assets.folder)
            stack.enter_context(owned(folder))
        except OSError as error:
            problem = f"{project} cannot hold a project ({error.strerror})"
            raise UsageError(f"{problem}: choose a folder that you can write to") from error
        database = await stack.enter_async_context(open_database(folder))
        ports = Ports(
            host=LocalHost(),
            workers=workers,
            database=database,
            assets=assets,
            backends=backends or {},
        )
        yield await stack.enter_async_context(open_nursery(ports, registry, config))
