"""Drives the real decoder, core and store through a seeded schedule, checking every commit.

python -m tests.support.simulation FIRST_SEED LAST_SEED
"""

import bisect
import sys
import tempfile
from collections import Counter
from pathlib import Path

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import PUSHED, Delivery, InputId, Layout, Position
from monitor.core.snapshot import Checkpoint
from monitor.core.task import Task
from monitor.decode.decoder import Decoder
from monitor.store.folder import TaskFolder
from tests.support.disk import CrashError, FaultyDisk
from tests.support.engine import START_MS, cells_of, payloads_of
from tests.support.oracle import Oracle
from tests.support.scenario import TICK_MS, WINDOWS, Scenario


class Simulation:
    """With no folder there is no store, and so no crash."""

    def __init__(self, seed, folder=None):
        self.scenario = scenario = Scenario(seed)
        self.random, self.path = scenario.random, folder
        self.config = TaskConfig.model_validate(scenario.settings())
        self.decoders = {s: Decoder(self.config, s, self.config.classes) for s in STREAMS}
        self.partitions = {
            stream: [PUSHED]
            if stream == scenario.pushed_stream
            else range(self.random.randint(1, 4))
            for stream in STREAMS
        }
        self.logs = {InputId(s, p): [] for s, numbers in self.partitions.items() for p in numbers}
        for event in scenario.events:
            key = InputId(event.stream, self.random.choice(self.partitions[event.stream]))
            self.logs[key].append((event, scenario.encode(event)))
        self.pace = {key: self.random.choice([1, 5, 20]) for key in self.logs}
        self.now_ms, self.faults, self.trace = START_MS, Counter(), []
        self.disk = FaultyDisk(folder, self.random)

    def run(self):
        with self.disk.installed():
            self._open()
            last_ms = self.scenario.events[-1].arrival
            while self.now_ms < last_ms:
                self._step()
            for pause_ms in (0, self.scenario.horizon_ms, 2 * self.scenario.horizon_ms):
                self._pass_time(pause_ms + 1)
                for key in self.logs:
                    self._fetch(key, len(self.logs[key]), confirm=True)
                self._commit()
            assert sum(self._offsets().values()) == len(self.scenario.events)
            assert self.snapshot.ids_held == 0
            if self.path:
                self.folder.close()
        return self

    def _open(self):
        self.folder = TaskFolder(self.path, self.config) if self.path else None
        self.task = self.folder.task if self.path else Task(self.config, Checkpoint())
        for stream, numbers in self.partitions.items():
            self.task.declare(Layout(stream, frozenset(numbers)), self.now_ms)
        self.snapshot = self.task.snapshot()
        self.read = self._offsets()
        self._check()

    def _offsets(self):
        saved = dict(self.snapshot.ledger.positions)
        return {key: saved[key].offset if key in saved else 0 for key in self.logs}

    def _step(self):
        rng = self.random
        action = rng.choices(["time", "fetch", "advance", "commit", "fault"], [4, 12, 2, 2, 1])[0]
        if action == "time":
            self._pass_time(TICK_MS * rng.choices([1, 5, 40, 400], [20, 20, 5, 1])[0])
        elif action == "fetch":
            (key,) = rng.choices(list(self.pace), list(self.pace.values()))
            self._fetch(key, rng.choice([0, 1, 3, 20, 1000]), confirm=rng.random() < 0.7)
        elif action == "advance":
            self.task.advance()
            if self.path and rng.random() < 0.5:
                self._write(self.folder.write_ahead, self.task.take_changes(), self.task.clock_ms)
        elif action == "commit":
            self._commit()
        elif self.path and rng.random() < 0.4:
            self._crash()
        elif self.path:
            self.disk.arm(crash=rng.random() < 0.7)

    def _pass_time(self, duration_ms):
        """Pushed events come at their time, and their sender retries until each is saved."""
        until_ms = self.now_ms + duration_ms
        key = InputId(self.scenario.pushed_stream, PUSHED)
        for offset, (event, payload) in enumerate(self.logs.get(key, ())):
            if event.arrival > until_ms:
                break
            while self.task.next_pushed_offset(key.stream) <= offset:
                self.now_ms = event.arrival
                block = self.decoders[key.stream].decode(payloads_of([payload]))
                self.task.push(key.stream, block, self.now_ms)
                if self.path:
                    self._commit(check=False)
        self.now_ms = until_ms

    def _fetch(self, key, most, confirm):
        if key.partition == PUSHED:
            self.task.push(key.stream, None, self.now_ms)
            return
        log, start = self.logs[key], self.read[key]
        end = bisect.bisect_right(log, self.now_ms, key=lambda record: record[0].arrival)
        self.read[key] = stop = min(end, start + most)
        block = None
        if stop > start:
            events, payloads = zip(*log[start:stop], strict=True)
            timestamps = [event.arrival for event in events]
            block = self.decoders[key.stream].decode(payloads_of(payloads, start, timestamps))
        caught_up_ms = self.now_ms if confirm and stop == end else None
        self.task.deliver(Delivery(key, Position("log", stop), block, caught_up_ms), self.now_ms)

    def _commit(self, check=True):
        self.task.advance()
        self.snapshot = self.task.snapshot()
        checkpoint = self.task.checkpoint(self.snapshot)
        if self.path and not self._write(self.folder.commit, checkpoint):
            return
        if check:
            self._check()

    def _write(self, write, *arguments):
        """Retries as the daemon does. Returns False if it crashed first."""
        while True:
            try:
                write(*arguments)
                return True
            except OSError:
                self.faults["full disk"] += 1
                if self.random.random() >= 0.3:
                    continue
            except CrashError:
                self.faults["crash in a commit"] += 1
            self._crash()
            return False

    def _crash(self):
        lose_power = self.random.random() < 0.5
        self.faults["power loss" if lose_power else "kill"] += 1
        self.disk.crash(self.folder.close, lose_power)
        self._open()

    def _check(self):
        snapshot, scenario, counted = self.snapshot, self.scenario, []
        for key, offset in self._offsets().items():
            arrivals = [event.arrival for event, _ in self.logs[key]]
            assert all(arrival <= snapshot.clock_ms for arrival in arrivals[:offset]), "ran ahead"
            assert all(arrival >= snapshot.clock_ms for arrival in arrivals[offset:]), "left behind"
            counted += [event for event, _ in self.logs[key][:offset]]
        counted.sort(key=lambda event: event.arrival)
        self.oracle = check_against_oracle(snapshot, scenario, counted)
        self.trace.append((snapshot.clock_ms, +self.oracle.outcomes))


def check_against_oracle(snapshot, scenario, counted):
    oracle = Oracle(
        counted,
        snapshot.clock_ms,
        scenario.horizon_ms,
        scenario.default,
        scenario.default_after_ms,
        scenario.max_lateness_ms,
    )
    outcomes = {(s, o): n for s in STREAMS for o, n in snapshot.ledger.outcomes[s].items() if n}
    assert outcomes == +oracle.outcomes
    for stream in STREAMS:
        assert snapshot.ledger.waiting(stream) == oracle.waiting(stream)
    assert snapshot.ids_held == oracle.ids_held()
    for name, shape in WINDOWS.items():
        pairs = oracle.window(*shape)
        expected = Counter(pairs) + Counter((m, None, a, p) for m, _, a, p in pairs)
        assert cells_of(snapshot, name) == expected, name
    return oracle


def simulate(seed):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return Simulation(seed, Path(folder) / "task").run()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        simulate(number)
