"""Deciding which capture times can identify a shot. A camera's clock may be unset or stopped."""

import time
from collections import Counter
from collections.abc import Iterable

from slackwater.kinds.builtin.photo import Photo

# A clock that loses power restarts at midnight on 1 January, so times this soon after it are
# not trusted.
RESET_CLOCK_HOURS = 6
# The calendar repeats every 400 years. Times are taken modulo this, since `gmtime` refuses
# negative ones on some systems.
_CALENDAR_CYCLE_S = 146_097 * 86_400


def reliably_timed(photos: Iterable[Photo]) -> set[str]:
    """The digests of the photos whose capture time identifies one shot.

    The clock must have been set, and no other photo of that camera and format may have that time.
    """
    stamps = {
        photo.digest: (photo.camera, photo.form, photo.captured_at_s)
        for photo in photos
        if photo.captured_at_s is not None and not _follows_a_reset(photo.captured_at_s)
    }
    counts = Counter(stamps.values())
    return {digest for digest, stamp in stamps.items() if counts[stamp] == 1}


def _follows_a_reset(time_s: float) -> bool:
    date = time.gmtime(time_s % _CALENDAR_CYCLE_S)
    return date.tm_yday == 1 and date.tm_hour < RESET_CLOCK_HOURS
