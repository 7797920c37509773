"""How a reconstruction's tasks are keyed, so that any later call finds them again."""

import hashlib

from slackwater.kinds.encoding import encode

KEY_PREFIX = "reconstruct/"
RECORD_MARK = "record-"
"""Is in the key of each task of `records`, and in no other."""


def digest_of(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()[:32]


def prefix_of(stage: str) -> str:
    return f"{KEY_PREFIX}{stage}/"
