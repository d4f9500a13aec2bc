import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.services import ROOT
from tests.support.simulation import simulate


def test_seeded_schedules_of_crashes_match_the_oracle(is_campaign, note):
    seeds, faults, checks = 1000 if is_campaign else 40, Counter(), 0
    for seed in range(seeds):
        simulation = simulate(seed)
        faults += simulation.faults
        checks += len(simulation.trace)
    assert set(faults) == {"kill", "power loss", "crash in a commit", "full disk"}
    note(f"{seeds} seeds, {checks} comparisons, {dict(faults)}")


def test_a_seed_replays_identically():
    first, second = simulate(5), simulate(5)
    assert (first.trace, first.faults) == (second.trace, second.faults)
    assert first.trace != simulate(6).trace


# By name: a file, and replacements in it.
BUGS = {
    "offsets saved early": (
        "core/merge.py",
        (
            "{key: queue.position for key",
            "{key: queue.position._replace(offset=queue.next_offset) for key",
        ),
    ),
    "expiry by wall clock": (
        "core/task.py",
        ("self.has_news = True", "self.has_news, self.wall_ms = True, now_ms"),
        ("apply(events, clock_ms)", "apply(events, getattr(self, 'wall_ms', 0))"),
    ),
    "journal not synced": ("store/journal.py", ("os.fsync(writer.fileno())", "pass")),
    "deduplication off": (
        "core/join/pairing.py",
        ("row.stage == LABEL_ONLY or row.series == event.series", "row.stage == LABEL_ONLY"),
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_the_simulation_catches_a_planted_bug(bug, tmp_path, note):
    for package in ("monitor", "tests"):
        shutil.copytree(ROOT / package, tmp_path / package)
    command = [sys.executable, "-m", "tests.support.simulation", "0"]
    assert subprocess.run([*command, "0"], cwd=tmp_path).returncode == 0
    name, *replacements = BUGS[bug]
    path = tmp_path / "monitor" / name
    for old, new in replacements:
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
    result = subprocess.run([*command, "39"], cwd=tmp_path, capture_output=True, text=True)
    *_, error, seed = result.stderr.splitlines()
    assert error.startswith("AssertionError") or "the state is damaged" in error, result.stderr
    note(f"by {seed}")
