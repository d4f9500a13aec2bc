"""Turns a partition's record timestamps into arrivals, which never run backwards."""

from monitor.core.events import SAME_RECORD
from monitor.core.jit import Array, inline, kernel

# A step of up to this much is believed without evidence.
TOLERANCE_MS = 1000
# A longer step is checked against the records that follow it, which can outvote a burst of strays
# half as long. There must be this many of them, and of the events in them.
_FEWEST_RECORDS, _FEWEST_EVENTS = 16, 2048
# September 2001. Anything earlier is -1, 0, or seconds mistaken for milliseconds.
EARLIEST_MS = 10**12
UNKNOWN = 0


@inline
def _is_possible(timestamp_ms: int, now_ms: int) -> bool:
    return EARLIEST_MS <= timestamp_ms <= now_ms + TOLERANCE_MS


@inline
def _check_leap(following: Array, records: int, leap_ms: int, progress_ms: int, now_ms: int) -> int:
    """The time that the following records bear out.

    Those that fall back between the partition's progress and the leap speak against it, and those
    that keep up with it speak for it, as it does itself. It is refuted as soon as it is outvoted,
    or by its only follower.
    """
    support = min(1, records - 1)
    earliest_ms = leap_ms
    for record in following:
        timestamp_ms = record.arrival_ms
        if timestamp_ms < progress_ms - TOLERANCE_MS or not _is_possible(timestamp_ms, now_ms):
            continue
        if timestamp_ms >= leap_ms - TOLERANCE_MS:
            support += 1
            continue
        support -= 1
        earliest_ms = min(earliest_ms, timestamp_ms)
        if support < 0:
            return earliest_ms
    return leap_ms


@kernel
def stamp_arrivals(events: Array, progress_ms: int, now_ms: int, at_end: bool) -> tuple[int, int]:
    """Rewrites `arrival_ms` in place. Returns how many events it settled, and how many were stray.

    Unless the events are `at_end` of the partition, it stops at a leap that too few records
    follow, so that the outcome does not depend on where a fetch was cut.
    """
    strays = 0
    # Of the events after the current one and before `ahead`: how many begin a record, the latest
    # timestamp, and the last to fall back from that. With none, a leap needs no closer look.
    ahead = records = latest_ms = last_fall = 0
    for index in range(len(events)):
        timestamp_ms = events[index].arrival_ms
        if timestamp_ms == SAME_RECORD:
            events[index].arrival_ms = progress_ms
            continue
        records -= index < ahead
        is_possible = _is_possible(timestamp_ms, now_ms)
        believed_ms = timestamp_ms if is_possible else progress_ms
        if believed_ms == UNKNOWN:
            believed_ms = now_ms
        if believed_ms > progress_ms + TOLERANCE_MS:
            if ahead <= index:
                ahead, latest_ms = index + 1, believed_ms
            while records < _FEWEST_RECORDS or ahead <= index + _FEWEST_EVENTS:
                if ahead == len(events):
                    if at_end:
                        break
                    return index, strays
                later_ms = events[ahead].arrival_ms
                records += later_ms != SAME_RECORD
                if _is_possible(later_ms, now_ms):
                    last_fall = ahead if later_ms < latest_ms - TOLERANCE_MS else last_fall
                    latest_ms = max(latest_ms, later_ms)
                ahead += 1
            if last_fall > index:
                following = events[index + 1 : ahead]
                believed_ms = _check_leap(following, records, believed_ms, progress_ms, now_ms)
        progress_ms = max(progress_ms, min(believed_ms, now_ms))
        strays += abs(progress_ms - timestamp_ms) > TOLERANCE_MS
        events[index].arrival_ms = progress_ms
    return len(events), strays
