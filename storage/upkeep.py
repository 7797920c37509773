"""The statements that find what is damaged or no longer needed, and take it out."""

from collections.abc import Iterable

from slackwater.storage.database import Query, Write
from slackwater.storage.tables import IN_LIST, as_list

NAMED_FILES = Query("SELECT DISTINCT CAST(assets AS TEXT) FROM results WHERE assets != ''")
RESULTS_WITH_FILES = Query(
    "SELECT fingerprint, CAST(assets AS TEXT) FROM results WHERE assets != ''"
)
RESULT_VALUES = Query("SELECT fingerprint, digest, value FROM results")
LOST_RESULTS = Query(
    "SELECT DISTINCT fingerprint FROM items"
    " WHERE fingerprint NOT NULL AND fingerprint NOT IN (SELECT fingerprint FROM results)"
)
INPUTS_TO_COME = Query(
    "SELECT parameters FROM tasks UNION ALL SELECT plan FROM items WHERE fingerprint IS NULL"
)
UNFINISHED_PLANS = Query("SELECT id, plan FROM tasks JOIN items ON task = id WHERE state != 'done'")
INTEGRITY = Query("PRAGMA integrity_check")

DELETE_UNUSED_RESULTS = Write(
    "DELETE FROM results WHERE fingerprint NOT IN"
    " (SELECT fingerprint FROM items WHERE fingerprint NOT NULL)",
    [()],
)

_LINKS = """links (task, dependency) AS (
    SELECT tasks.id, json_extract(link.value, '$[1]')
    FROM tasks,
        json_each(CASE WHEN json_valid(dependencies) THEN dependencies ELSE '[]' END) AS link
)"""


def dependants_of_results(fingerprints: Iterable[str]) -> Query:
    """Rows of each task that depends, however indirectly, on one that has any of these results."""
    return Query(
        f"""
        WITH RECURSIVE {_LINKS},
        owners (id) AS (SELECT task FROM items WHERE fingerprint {IN_LIST}),
        affected (id) AS (
            SELECT task FROM links WHERE dependency IN owners
            UNION SELECT task FROM links JOIN affected ON dependency = affected.id
        )
        SELECT id FROM affected
        """,
        as_list(fingerprints),
    )


def forget_results(fingerprints: Iterable[str], dependants: Iterable[int]) -> list[Write]:
    """Reopens the items that had these results. Their dependants are planned anew."""
    lost, replanned = [as_list(fingerprints)], [as_list(dependants)]
    reopened = (
        "state = CASE WHEN state IN ('done', 'failed') THEN 'pending' ELSE state END,"
        " failure = NULL"
    )
    theirs = f"FROM items WHERE task = tasks.id AND fingerprint {IN_LIST}"
    return [
        Write(
            f"UPDATE tasks SET {reopened}, items_done = items_done - (SELECT count(*) {theirs}),"
            f" cursor = min(cursor, (SELECT min(position) {theirs}))"
            f" WHERE id IN (SELECT task FROM items WHERE fingerprint {IN_LIST})",
            [(*lost[0], *lost[0], *lost[0])],
        ),
        Write(f"UPDATE items SET fingerprint = NULL WHERE fingerprint {IN_LIST}", lost),
        Write(f"DELETE FROM results WHERE fingerprint {IN_LIST}", lost),
        Write(f"DELETE FROM items WHERE task {IN_LIST}", replanned),
        Write(
            f"UPDATE tasks SET {reopened}, estimate = NULL, item_count = NULL, items_done = 0,"
            f" cursor = 0 WHERE id {IN_LIST}",
            replanned,
        ),
    ]


def prune(states: Iterable[str], key_prefix: str | None, keep: Iterable[int]) -> list[Write]:
    """Deletes tasks in these states, unless one that stays depends on them.

    One that is done and has a key stays too, unless that has the prefix.
    Results that can be reused stay, since a running task may just have found them.
    """
    return [
        Write(
            f"""
            WITH RECURSIVE {_LINKS},
            kept (id) AS (
                SELECT id FROM tasks
                WHERE state NOT {IN_LIST} OR id {IN_LIST}
                    OR (state = 'done' AND key NOT NULL AND instr(key, ?) IS NOT 1)
                UNION SELECT dependency FROM links JOIN kept ON task = kept.id
            )
            DELETE FROM tasks WHERE id NOT IN kept
            """,
            [(*as_list(states), *as_list(keep), key_prefix)],
        ),
        Write("DELETE FROM items WHERE task NOT IN (SELECT id FROM tasks)", [()]),
        Write(
            "DELETE FROM results WHERE owner NOT IN (SELECT id FROM tasks) AND owner NOT NULL", [()]
        ),
    ]
