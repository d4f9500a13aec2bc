import pytest

from monitor.daemon.steady_clock import SteadyClock


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_wall_clock_is_made_up_gradually(step_s):
    times = {"wall": 10_000.0, "elapsed": 0.0}
    clock = SteadyClock(0, lambda: times["wall"], lambda: times["elapsed"])

    def wait(seconds):
        times.update((name, now + seconds) for name, now in list(times.items()))

    times["wall"] += step_s
    wait(100)
    assert clock.now_ms() == (10_105_000 if step_s > 0 else 10_095_000)
    wait(72_000)
    assert clock.skew_s() == 0


def test_it_never_starts_behind_the_saved_clock():
    assert SteadyClock(5_000_000, lambda: 1000.0, lambda: 0.0).now_ms() == 5_000_000
