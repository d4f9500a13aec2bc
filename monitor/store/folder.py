"""One task's folder. A commit syncs the journal, then names its new length in the database."""

import contextlib
import fcntl
import json
import os
import sqlite3
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from monitor.config.task import TaskConfig
from monitor.core.arrays import ArrayKey, Arrays
from monitor.core.join.join import RowChanges
from monitor.core.ledger import Ledger
from monitor.core.snapshot import Checkpoint
from monitor.core.task import Task
from monitor.errors import UserError
from monitor.store.damage import DamagedStateError, NewerStateError
from monitor.store.database import STATE_FORMAT, Database, create_database
from monitor.store.journal import Journal, JournalFile
from monitor.store.paging import FileMemory

STORAGE_ERRORS = (OSError, sqlite3.Error)

_DATABASE = "state.sqlite"
# SQLite takes a damaged or missing write-ahead log for a crash, and quietly opens an older
# state. This file holds the number of the last commit, so that we notice.
_WITNESS = "last-commit"
_HEAD = "head"
_REBUILD = (
    "Restore the folder from a backup, or move it away: the task then starts afresh from what "
    "Kafka retains, without the events that came over HTTP."
)


class Head(BaseModel):
    commit: int = 0
    clock_ms: int = 0
    arrays: int = 0
    journal: list[JournalFile] = []
    ledger: Ledger = Ledger()


@contextlib.contextmanager
def lock_state(state_dir: Path) -> Iterator[None]:
    """Keeps other daemons out. The system drops the lock when the process dies."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        lock = (state_dir / ".lock").open("a")
    except OSError as error:
        raise UserError(
            f"{state_dir}: {error.strerror}; set state_dir to a writable folder"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{state_dir}: another recallwatch is using it; stop that one, or change state_dir"
            ) from None
        yield


class TaskFolder:
    """Opens a task from its folder, and saves it there. Raises UserError if it cannot open."""

    _head: Head
    _journal: Journal

    def __init__(self, path: Path, config: TaskConfig) -> None:
        self.path = path.absolute()
        self._journalled: RowChanges | None = None
        try:
            with contextlib.ExitStack() as cleanup:
                self._database = self._open_database()
                cleanup.callback(self._database.close)
                memory = None
                if config.ids_on_disk:
                    memory = cleanup.enter_context(contextlib.closing(FileMemory(self.path)))
                self.task = self._restore(config, memory)
                cleanup.callback(self.task.close)
                self.close = cleanup.pop_all().close
        except DamagedStateError as error:
            raise UserError(f"{path}: the state is damaged: {error}. {_REBUILD}") from None
        except NewerStateError as error:
            raise UserError(
                f"{path}: the state has format {error}, and this release reads up to "
                f"{STATE_FORMAT}. Run the newer release that wrote it, or move the folder away."
            ) from None
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        except STORAGE_ERRORS as error:
            raise UserError(f"{path}: cannot be opened: {error}") from None

    @property
    def disk_bytes(self) -> int:
        return sum(file.length for file in self._journal.files) + self._arrays_bytes

    def write_ahead(self, changes: RowChanges, clock_ms: int) -> None:
        """Journals rows for the next commit to take in. After an error, it must be tried again."""
        self._journal.append(changes, clock_ms)

    def commit(self, checkpoint: Checkpoint) -> None:
        """Raises one of STORAGE_ERRORS, after which the same checkpoint must be tried again."""
        for changes in checkpoint.rows:
            if changes is not self._journalled:
                self._journal.append(changes, checkpoint.clock_ms)
                self._journalled = changes
        self._journal.expire(checkpoint.clock_ms)
        arrays = checkpoint.arrays
        changed = {key: array for key, array in arrays.items() if array is not self._saved.get(key)}
        removed = self._saved.keys() - arrays.keys()
        is_same = (self._head.journal, self._head.ledger) == (
            self._journal.files,
            checkpoint.ledger,
        )
        if is_same and not changed and not removed:
            return  # Only the clock has moved, and it will again after a restart.
        head = Head(
            commit=self._head.commit + 1,
            clock_ms=checkpoint.clock_ms,
            arrays=len(arrays),
            journal=self._journal.files,
            ledger=checkpoint.ledger,
        )
        written = ((_name_of(key), array.tobytes()) for key, array in changed.items())
        self._database.change(
            chain(written, [(_HEAD, head.model_dump_json().encode())]), map(_name_of, removed)
        )
        with open(self.path / _WITNESS, "wb", opener=_without_truncating) as witness:
            witness.write(head.commit.to_bytes(8, "little"))
        if head.journal[:1] != self._head.journal[:1]:
            self._journal.delete_unlisted()
        self._head, self._journalled = head, None
        self._remember(arrays)

    def _open_database(self) -> Database:
        path = self.path / _DATABASE
        if not path.exists():
            if (self.path / _WITNESS).exists() or any(self.path.glob("*.rows")):
                raise DamagedStateError(f"{_DATABASE} is missing")
            self.path.mkdir(exist_ok=True)
            create_database(path)
        return Database(path)

    def _restore(self, config: TaskConfig, memory: FileMemory | None) -> Task:
        items = self._database.load()
        self._head = head = Head.model_validate_json(items.pop(_HEAD, b"{}"))
        witness = self.path / _WITNESS
        last_commit = int.from_bytes(witness.read_bytes(), "little") if witness.exists() else 0
        if head.commit < last_commit or head.arrays != len(items):
            raise DamagedStateError(f"{_DATABASE} has lost part of what was committed")
        arrays = {_key_of(name): np.frombuffer(value, np.uint8) for name, value in items.items()}
        self._remember(arrays)
        self._journal = Journal(self.path, head.journal, config.horizon_ms)
        task = Task(
            config, Checkpoint(head.clock_ms, head.ledger, arrays, self._journal.replay()), memory
        )
        self._journal.delete_unlisted()
        return task

    def _remember(self, arrays: Arrays) -> None:
        self._saved = arrays
        self._arrays_bytes = sum(array.nbytes for array in arrays.values())


def _without_truncating(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o666)


def _name_of(key: ArrayKey) -> str:
    return json.dumps(key)


def _key_of(name: str) -> ArrayKey:
    kind, owner, number = json.loads(name)
    return kind, owner, number
