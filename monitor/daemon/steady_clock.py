"""The time of day, without the wall clock's steps."""

import threading
import time
from collections.abc import Callable

# After a step, this clock runs up to 5% fast or slow until it agrees again.
_SLEW = 0.05


def elapsed_s() -> float:
    """Like `time.monotonic`, but on Linux it also counts time spent suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class SteadyClock:
    """A step forward would drain windows and expire ids; a step back would freeze them."""

    def __init__(
        self,
        not_before_ms: int,
        wall: Callable[[], float] = time.time,
        elapsed: Callable[[], float] = elapsed_s,
    ) -> None:
        self._wall, self._elapsed = wall, elapsed
        self._now_s, self._read_at = max(wall(), not_before_ms / 1000), elapsed()
        self._lock = threading.Lock()

    def now_ms(self) -> int:
        with self._lock:
            read_at = self._elapsed()
            passed_s, self._read_at = read_at - self._read_at, read_at
            error_s = self._wall() - self._now_s - passed_s
            self._now_s += passed_s + max(-_SLEW * passed_s, min(_SLEW * passed_s, error_s))
            return round(self._now_s * 1000)

    def skew_s(self) -> float:
        """How far the wall clock is ahead of this one."""
        return -self.now_ms() / 1000 + self._wall()
