"""The keys of a reconstruction's tasks, by which any later call finds those tasks again.

Every key is `reconstruct/STAGE/...`. Stored projects hold these keys, so their form cannot change.
"""

import hashlib

from slackwater.kinds.encoding import encode

KEY_PREFIX = "reconstruct/"
RECORD_MARK = "record-"
"""Appears in the key of every record (see `records.py`), and in no other key."""
REPLACEMENT_MARK = "+"
"""Appended to the key of a task that replaces a damaged one."""


def digest_of(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()[:32]


def prefix_of(stage: str) -> str:
    return f"{KEY_PREFIX}{stage}/"


def stage_of(key: str) -> str:
    return key.removeprefix(KEY_PREFIX).partition("/")[0]


def is_record(key: str) -> bool:
    return RECORD_MARK in key
