"""What a crash or a failing disk leaves of a project's files, settled before any actor starts."""

from collections.abc import Iterable, Set
from functools import partial

import msgspec

from slackwater.actors.reconciliation.repair import forget_results, repair_on_opening
from slackwater.storage import damage
from slackwater.storage.assets import Assets
from slackwater.storage.database import Database, Row
from slackwater.storage.files import OffLoop, is_temporary

# Opening must stay quick. A damaged file beyond this is found when it is read.
HASHED_ON_OPENING_BYTES = 128 * 2**20


class Survey(msgspec.Struct, frozen=True):
    """Names in the assets folder."""

    missing: list[str]
    damaged: list[str]
    unnamed: dict[str, int]
    """Assets that no result names, with their sizes."""
    temporary: dict[str, int]


def named_files(rows: Iterable[Row]) -> set[str]:
    """Reads the answer to `upkeep.NAMED_FILES`."""
    return {digest for (assets,) in rows for digest in (assets or "").split()}


def survey(
    assets: Assets, named: Set[str], hashed_bytes: float, spared: Set[str] = frozenset()
) -> Survey:
    """It reads files, so it belongs in a thread."""
    sizes = assets.listing()
    damaged = []
    for digest in sorted(named & sizes.keys()):
        hashed_bytes -= sizes[digest]
        if hashed_bytes >= 0 and not assets.is_whole(digest):
            damaged.append(digest)
    return Survey(
        sorted(named - sizes.keys()),
        damaged,
        {
            name: size
            for name, size in sizes.items()
            if assets.is_digest(name) and name not in named and name not in spared
        },
        {name: size for name, size in sizes.items() if is_temporary(name)},
    )


def _remove_temporary_files(assets: Assets) -> None:
    for name in filter(is_temporary, assets.listing()):
        assets.remove(name)


async def settle_on_opening(database: Database, assets: Assets, off_loop: OffLoop) -> None:
    # First, since on a full disk these may hold the room that repairs need.
    await off_loop(partial(_remove_temporary_files, assets))
    await repair_on_opening(database)
    (rows,) = await database.transact([], [damage.NAMED_FILES])
    found = await off_loop(partial(survey, assets, named_files(rows), HASHED_ON_OPENING_BYTES))
    await settle_orphans(database, assets, found)


async def settle_orphans(
    database: Database, assets: Assets, found: Survey, lost_results: Iterable[str] = ()
) -> None:
    """Drops temporary files, and has what is lost computed again, with what depends on it."""
    lost, lost_files = set(lost_results), {*found.missing, *found.damaged}
    if lost_files:
        (rows,) = await database.transact([], [damage.RESULTS_WITH_FILES])
        lost |= {result for result, named in rows if lost_files & named_files([[named]])}
    if lost:
        await forget_results(database, lost)
    for name in (*found.temporary, *found.damaged):
        assets.remove(name)
