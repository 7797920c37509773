"""What the doors admit, from which the bound of every mailbox follows."""

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.streams import Stream

MAX_REQUEST_BURST = 256  # requests of one stream on their way to being replaced or refused
MAX_OPEN_CALLS = 1024  # calls about tasks that await an answer; enough to fill a group commit
MAX_UNFINISHED_TASKS = 1_000_000  # each is held in memory
MAX_DEPENDENCIES = 10_000  # of one task
MAX_PARAMETER_BYTES = 16 * 2**20  # they travel with every sequence
MAX_TASKS_PER_SEQUENCE = 256
DISK_RETRY_S = 1.0  # between attempts to write to a disk that is full or failing
MAX_STORE_BACKLOG = 1024  # the queue's unanswered requests; beyond it, tasks wait for the disk
MESSAGES_PER_STEP = 8  # the most that one call, store request or grant leaves in one mailbox


def open_requests(stream: Stream, slots: int) -> int:
    """Beyond this, callers wait at the door. Only a `never_drop` stream is meant to get there."""
    return stream.room + slots + (0 if stream.queue == "never_drop" else MAX_REQUEST_BURST)


def mailbox_bound(config: Config, cores: int) -> int:
    requests = sum(open_requests(stream, config.slots) for stream in config.streams.values())
    grants = cores * MAX_TASKS_PER_SEQUENCE + config.slots
    return MESSAGES_PER_STEP * (MAX_OPEN_CALLS + MAX_STORE_BACKLOG + requests + grants)
