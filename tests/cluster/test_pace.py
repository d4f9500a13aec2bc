from monitor.cluster.pace import Pace


def test_it_follows_the_bandwidth_and_learns_nothing_from_a_small_commit():
    pace = Pace()
    pace.note(2000, 0.0001)
    assert pace.events == 20_000
    pace.note(17_000_000, 0.5)
    assert pace.events == 200_000
    for _ in range(10):
        pace.note(1_700_000, 2)
    assert pace.events == 5000
