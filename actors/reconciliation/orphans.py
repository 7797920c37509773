"""Finds and clears orphans: asset files that no row names, and rows whose files are lost."""

from collections.abc import Iterable, Set

import msgspec

from slackwater.actors.reconciliation.repair import forget_results
from slackwater.storage import damage
from slackwater.storage.assets import Assets
from slackwater.storage.database import Database, Row
from slackwater.storage.files import is_temporary


class AssetScan(msgspec.Struct, frozen=True):
    """The file names that a comparison of the assets folder with the database has turned up."""

    missing: list[str]
    damaged: list[str]
    unnamed: dict[str, int]
    """Assets that no result names, with their sizes."""
    temporary: dict[str, int]


def named_files(rows: Iterable[Row]) -> set[str]:
    """Returns the digests in the rows of the query `damage.NAMED_FILES`."""
    return {digest for (assets,) in rows for digest in (assets or "").split()}


def scan_assets(
    assets: Assets, named: Set[str], hashed_bytes: float, spared: Set[str] = frozenset()
) -> AssetScan:
    """Compares the assets folder with the `named` digests. Blocks, so call it in a thread.

    Files are checked against their digests up to a total of `hashed_bytes`. Files in `spared` are
    not reported as unnamed.
    """
    sizes = assets.listing()
    damaged = []
    for digest in sorted(named & sizes.keys()):
        hashed_bytes -= sizes[digest]
        if hashed_bytes >= 0 and not assets.is_intact(digest):
            damaged.append(digest)
    return AssetScan(
        sorted(named - sizes.keys()),
        damaged,
        {
            name: size
            for name, size in sizes.items()
            if assets.is_digest(name) and name not in named and name not in spared
        },
        {name: size for name, size in sizes.items() if is_temporary(name)},
    )


def remove_temporary_files(assets: Assets) -> None:
    for name in filter(is_temporary, assets.listing()):
        assets.remove(name)


async def discard_damaged(
    database: Database, assets: Assets, found: AssetScan, lost_results: Iterable[str] = ()
) -> None:
    """Removes temporary and damaged files, and has lost results and their dependants recomputed."""
    lost, lost_files = set(lost_results), {*found.missing, *found.damaged}
    if lost_files:
        (rows,) = await database.transact([], [damage.RESULTS_WITH_FILES])
        lost |= {result for result, named in rows if lost_files & named_files([[named]])}
    if lost:
        await forget_results(database, lost)
    for name in (*found.temporary, *found.damaged):
        assets.remove(name)
