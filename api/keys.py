"""How a reconstruction's tasks are keyed, so that any later call finds them again."""

import hashlib

from slackwater.kinds.encoding import encode

KEY_PREFIX = "reconstruct/"


def digest_of(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()[:32]
