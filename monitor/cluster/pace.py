"""How much to put in one transaction. The broker aborts one that takes too long to write."""

_FEWEST_EVENTS, _FIRST_EVENTS, _MOST_EVENTS = 2000, 20_000, 600_000
_BYTES_PER_EVENT = 170  # In all the logs together.
_AIM_S = 1.0
TELLING_BYTES = 500_000  # How long a smaller one took says little of the bandwidth.


class Pace:
    def __init__(self) -> None:
        self.events = _FIRST_EVENTS

    @property
    def in_flight(self) -> int:
        """Word that events were counted takes three commits to come back."""
        return 3 * self.events

    def note(self, size: int, seconds: float) -> None:
        if size > TELLING_BYTES or seconds > _AIM_S:
            fitting = int(size / seconds * _AIM_S / _BYTES_PER_EVENT)
            self.events = min(_MOST_EVENTS, max(_FEWEST_EVENTS, self.events // 2, fitting))

    def start_again(self) -> None:
        self.events = _FEWEST_EVENTS * 3
