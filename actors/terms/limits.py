"""What the doors admit, from which the bound of every mailbox follows."""

MAX_OPEN_CALLS = 1024  # calls about tasks that await an answer; enough to fill a group commit
MAX_UNFINISHED_TASKS = 1_000_000  # each is held in memory
MAX_DEPENDENCIES = 10_000  # of one task
MAX_PARAMETER_BYTES = 16 * 2**20  # they travel with every sequence
MAX_STORE_BACKLOG = 256  # the queue's unanswered requests; beyond it, tasks wait for the disk
MESSAGES_PER_STEP = 8  # the most that one call, store request or grant leaves in one mailbox


def mailbox_bound(grants: int) -> int:
    return MESSAGES_PER_STEP * (MAX_OPEN_CALLS + MAX_STORE_BACKLOG + grants)
