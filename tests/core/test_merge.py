"""Arrival times and the clock."""

import numpy as np
import pytest

from monitor.core.events import EVENT, SAME_RECORD, Block, Delivery, InputId, Layout, Position
from monitor.core.merge import Merge
from tests.support.engine import START_MS

HOUR = 3600
NOW_MS = START_MS + 100 * HOUR * 1000
PREDICTIONS, LABELS = InputId("predictions", 0), InputId("labels", 0)


def at(seconds):
    return START_MS + seconds * 1000


def new_merge():
    merge = Merge(0, {})
    for key in (PREDICTIONS, LABELS):
        merge.declare(Layout(key.stream, frozenset([0])), NOW_MS)
    return merge


def deliver(merge, key, timestamps, caught_up_ms=None):
    queue, events = merge.inputs[key], np.zeros(len(timestamps), EVENT)
    events["arrival_ms"], events["offset"] = timestamps, queue.next_offset + np.arange(len(events))
    end = Position("log", queue.next_offset + len(events))
    queue.push(Delivery(key, end, Block(events), caught_up_ms), NOW_MS)


def arrivals(timestamps, fetch_size):
    merge = new_merge()
    for start in range(0, len(timestamps), fetch_size):
        deliver(merge, PREDICTIONS, timestamps[start : start + fetch_size])
    for key in (PREDICTIONS, LABELS):
        deliver(merge, key, [], NOW_MS)
    return merge.release().in_order()["arrival_ms"].tolist()


@pytest.mark.parametrize("fetch_size", [1, 7, 1000])
@pytest.mark.parametrize("places", [[0], [50], [50, 51, 52], [98], [99], range(0, 99, 3)])
@pytest.mark.parametrize(
    "stray",
    [at(2 * HOUR), at(-2 * HOUR), 4_070_908_800_000, 0, -1, START_MS // 1000, START_MS * 1000],
)
def test_stray_timestamps_leave_the_other_records_as_they_are(stray, places, fetch_size):
    true = [at(10 * n) for n in range(100)]
    found = arrivals([stray if n in places else time for n, time in enumerate(true)], fetch_size)
    assert found == sorted(found)
    assert all(found[n] == true[n] for n in range(100) if n not in places)


def test_a_producers_whole_batch_of_strays_is_outvoted():
    true = [at(n) for n in range(4000)]
    found = arrivals([time + 7200_000 * (1000 <= n < 2000) for n, time in enumerate(true)], 300)
    assert found[:1000] + found[2000:] == true[:1000] + true[2000:]


@pytest.mark.parametrize("rows", [2, 1000, 5000])
@pytest.mark.parametrize("place", [3, 58])
def test_a_stray_message_is_outvoted_however_many_rows_it_has(rows, place):
    stamps = np.full((60, rows), SAME_RECORD)
    stamps[:, 0] = true = [at(10 * n) for n in range(60)]
    stamps[place, 0] = at(2 * HOUR)
    found = arrivals(stamps.ravel(), 2 * rows)[::rows]
    assert found[:place] + found[place + 1 :] == true[:place] + true[place + 1 :]


def test_a_step_stops_short_of_a_large_backlog_and_loses_nothing():
    merge, steps = new_merge(), []
    for key, times in ((PREDICTIONS, range(0, 60_000, 2)), (LABELS, range(1, 60_000, 2))):
        deliver(merge, key, [START_MS + ms for ms in times], NOW_MS)
    while not steps or merge.has_more:
        steps.append(merge.release(most=5000).in_order()["arrival_ms"] - START_MS)
    assert np.concatenate(steps).tolist() == list(range(60_000))
    assert max(map(len, steps)) <= 10_000


def test_a_real_pause_is_believed():
    true = [at(n + HOUR * (n > 100)) for n in range(200)]
    assert arrivals(true, 10) == true


def test_the_clock_is_the_least_progress_and_holds_back_what_is_ahead():
    merge = new_merge()
    deliver(merge, LABELS, [at(n) for n in range(7000)])
    assert (len(merge.release().in_order()), merge.clock_ms) == (0, 0)
    deliver(merge, PREDICTIONS, [at(n) for n in range(3000)])
    assert (len(merge.release().in_order()), merge.clock_ms) == (6000, at(2999))
    assert merge.positions[LABELS].offset == 3000
    deliver(merge, PREDICTIONS, [], caught_up_ms=NOW_MS)
    assert (len(merge.release().in_order()), merge.clock_ms) == (4000, at(6999))
    deliver(merge, LABELS, [], caught_up_ms=NOW_MS)
    merge.release()
    assert merge.clock_ms == NOW_MS
