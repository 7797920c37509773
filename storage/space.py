"""Deleting rows and giving their space back, also on a disk that is full."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from slackwater.errors import MachineError
from slackwater.storage.damage import IS_STRAY_ITEM, LINKS
from slackwater.storage.database import SHRINK_ON_COMMIT, Database, DiskFullError, Query, Write
from slackwater.storage.statements import IN_LIST, as_list

MAX_DELETED_ROWS = 16_384  # in one transaction, so that other commits get their turn

Deletion = Callable[[int], list[Write]]
"""Given a limit, the statements that delete that many rows. The last one is counted."""

_OF_NO_TASK = "task NOT IN (SELECT id FROM tasks)"
_DELETED = Query("SELECT changes()")
_CHECKPOINT = Query("PRAGMA wal_checkpoint(PASSIVE)")
_FREE_PAGES = Query("PRAGMA freelist_count")


class Deletions:
    """Runs deletions in batches. Each first grows the log, so batches shrink until they fit."""

    def __init__(self, deletions: Iterable[Deletion]) -> None:
        self._left = list(deletions)
        self._batch = MAX_DELETED_ROWS

    async def advance(self, database: Database) -> bool:
        """Commits one batch. Returns whether more is to do."""
        while True:
            try:
                (((deleted,),),) = await database.transact(self._left[0](self._batch), [_DELETED])
                break
            except DiskFullError:
                if self._batch == 1:
                    raise
                self._batch = max(1, self._batch // 4)
            finally:
                # A checkpoint shrinks the file, and lets the next batch write over this one's log.
                with suppress(MachineError):
                    await database.transact([], [_CHECKPOINT])
        if deleted < self._batch:
            del self._left[0]
        return bool(self._left)

    async def finish(self, database: Database) -> None:
        while await self.advance(database):
            pass


def prunable_tasks(
    states: Iterable[str], key_prefix: str | None, keep: Iterable[int], last_id: int
) -> Deletions:
    """Tasks up to `last_id` that are in these states, unless a task that stays depends on them.

    A done task with a key stays too, unless the key has the prefix.
    """
    return Deletions([partial(_tasks, (last_id, *as_list(states), *as_list(keep), key_prefix))])


def leftovers_of_tasks() -> Deletions:
    """Items and results of deleted tasks. Reusable results stay: a task may just have found one."""
    return Deletions([partial(_items, _OF_NO_TASK), _results_of_no_task])


def unused_rows() -> Deletions:
    """Items of deleted tasks, and every result that no item has."""
    return Deletions([partial(_items, _OF_NO_TASK), _results_of_no_item])


def stray_items() -> Deletions:
    """Items that would be in the way of a later plan."""
    return Deletions([partial(_items, IS_STRAY_ITEM)])


def _tasks(parameters: tuple[object, ...], limit: int) -> list[Write]:
    # The newest go first, so that no task outlives one that it depends on.
    chosen = f"""
        WITH RECURSIVE {LINKS},
        kept (id) AS (
            SELECT id FROM tasks
            WHERE id > ? OR state NOT {IN_LIST} OR id {IN_LIST}
                OR (state = 'done' AND key NOT NULL AND instr(key, ?) IS NOT 1)
            UNION SELECT dependency FROM links JOIN kept ON task = kept.id
        )
        SELECT id FROM tasks WHERE id NOT IN (SELECT id FROM kept WHERE id NOT NULL)
        ORDER BY id DESC LIMIT ?
    """
    return [
        Write(f"DELETE FROM {table} WHERE id IN ({chosen})", [(*parameters, limit)])
        for table in ("reopened", "submissions", "tasks")
    ]


def _items(condition: str, limit: int) -> list[Write]:
    chosen = f"SELECT task, position FROM items WHERE {condition} LIMIT ?"
    return [Write(f"DELETE FROM items WHERE (task, position) IN ({chosen})", [(limit,)])]


def _results_of_no_task(limit: int) -> list[Write]:
    return _results("owner NOT NULL AND owner NOT IN (SELECT id FROM tasks)", limit)


def _results_of_no_item(limit: int) -> list[Write]:
    used = "SELECT fingerprint FROM items WHERE fingerprint NOT NULL"
    return _results(f"fingerprint NOT IN ({used})", limit)


def _results(condition: str, limit: int) -> list[Write]:
    chosen = f"SELECT rowid FROM results WHERE {condition} LIMIT ?"
    return [Write(f"DELETE FROM results WHERE rowid IN ({chosen})", [(limit,)])]


async def shrink(database: Database) -> None:
    """Returns free pages to the disk. Only a database that began in format 1 has any."""
    (((free_pages,),),) = await database.transact([], [_FREE_PAGES])
    if free_pages:
        # VACUUM needs space for a second copy. If it fails, the free pages are at least reused.
        with suppress(MachineError):
            await database.transact([], [Query(SHRINK_ON_COMMIT), Query("VACUUM"), _CHECKPOINT])
