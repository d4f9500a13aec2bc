"""A folder that can fail, crash or lose power in the middle of a commit."""

import contextlib
import errno
import os
from unittest import mock

from monitor.store.database import Database


class CrashError(BaseException):
    pass


class FaultyDisk:
    """Follows what has been synced, so that it knows what a power cut may take."""

    def __init__(self, folder, rng):
        self.folder, self.random = folder, rng
        self.fuse = None  # Steps until the fault, and the fault.
        self._synced, self._listed, self._torn_log = {}, set(), None

    @contextlib.contextmanager
    def installed(self):
        change = Database.change

        def faulty_change(database, *arguments):
            self._step()
            log = self.folder / "state.sqlite-wal"
            before = log.stat().st_size if log.exists() else 0
            change(database, *arguments)
            self._torn_log = before, log.stat().st_size
            self._step()
            self._torn_log = None

        with (
            mock.patch("os.fsync", self._fsync),
            mock.patch.object(Database, "change", faulty_change),
        ):
            yield

    def arm(self, crash):
        fault = CrashError() if crash else OSError(errno.ENOSPC, "No space left on device")
        self.fuse = [self.random.randint(1, 4), fault]

    def crash(self, close, lose_power):
        """Leaves the files as a crash would, and not as the tidy `close` does."""
        files = {path.name: path.read_bytes() for path in self.folder.iterdir()}
        close()
        for path in self.folder.iterdir():
            path.unlink()
        for name, content in files.items():
            if lose_power:
                content = self._after_power_cut(name, content)
            if content is not None:
                (self.folder / name).write_bytes(content)
        self.fuse = self._torn_log = None

    def _after_power_cut(self, name, content):
        rng = self.random
        if name.endswith(".rows"):
            if name not in self._listed and rng.random() < 0.5:
                return None
            safe = self._synced.get(name, 0)
            return content[:safe] + rng.randbytes(rng.randint(0, max(0, len(content) - safe)))
        if name.endswith("-wal") and self._torn_log:
            return content[: rng.randint(*self._torn_log)]
        if name == "last-commit":  # Never synced.
            return rng.choice([None, b"", content])
        return content

    def _step(self):
        if self.fuse:
            self.fuse[0] -= 1
            if self.fuse[0] == 0:
                fault, self.fuse = self.fuse[1], None
                if not isinstance(fault, CrashError):
                    self._torn_log = None
                raise fault

    def _fsync(self, descriptor):
        self._step()
        status = os.fstat(descriptor)
        if os.path.samestat(status, self.folder.stat()):
            self._listed = {path.name for path in self.folder.iterdir()}
        for path in self.folder.glob("*.rows"):
            if os.path.samestat(status, path.stat()):
                self._synced[path.name] = status.st_size
