"""Named, checksummed values in SQLite, changed together or not at all."""

import contextlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from crc32c import crc32c

from monitor.store.damage import DamagedStateError, NewerStateError
from monitor.store.journal import sync_folder

# Covers the database, the journal, and the hash of ids.
STATE_FORMAT = 1


def create_database(path: Path) -> None:
    """Builds it under another name, so that an empty or half-made file always means damage."""
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        connection.executescript(
            f"""
            PRAGMA user_version = {STATE_FORMAT};
            CREATE TABLE items (name TEXT PRIMARY KEY, value BLOB NOT NULL, checksum INT NOT NULL);
            """
        )
    draft.rename(path)
    sync_folder(path.parent)
    sync_folder(path.parent.parent)


def _checksum(name: str, value: bytes) -> int:
    return crc32c(value, crc32c(name.encode()))


class Database:
    """For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        path.open("r+b").close()  # So that a want of permission is not taken for damage.
        self._connection = sqlite3.connect(path, check_same_thread=False)

    def load(self) -> dict[str, bytes]:
        """Must come first."""
        execute = self._connection.execute
        try:
            # With one user there is no need for SQLite's shared-memory file.
            execute("PRAGMA locking_mode = EXCLUSIVE")
            (version,) = execute("PRAGMA user_version").fetchone()
            if version > STATE_FORMAT:
                raise NewerStateError(version)
            if version != STATE_FORMAT or execute("PRAGMA integrity_check").fetchone() != ("ok",):
                raise DamagedStateError(f"{self._name} is empty or corrupt")
            rows = execute("SELECT name, value, checksum FROM items").fetchall()
            execute("PRAGMA journal_mode = WAL")
            execute("PRAGMA synchronous = FULL")
            self._connection.executescript("DELETE FROM items WHERE 0")  # Fails on a bad header.
        except (sqlite3.DatabaseError, UnicodeError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_IOERR", "SQLITE_FULL")):
                raise
            raise DamagedStateError(f"{self._name} cannot be used: {error}") from None
        for name, value, checksum in rows:
            is_typed = isinstance(name, str) and isinstance(value, bytes)
            if not is_typed or _checksum(name, value) != checksum:
                raise DamagedStateError(f"{self._name} fails a checksum")
        return {name: value for name, value, _ in rows}

    def change(self, written: Iterable[tuple[str, bytes]], removed: Iterable[str]) -> None:
        """Returns once the change is on disk."""
        with self._connection as connection:
            connection.executemany("DELETE FROM items WHERE name = ?", ((n,) for n in removed))
            connection.executemany(
                "INSERT OR REPLACE INTO items VALUES (?, ?, ?)",
                ((name, value, _checksum(name, value)) for name, value in written),
            )

    def close(self) -> None:
        self._connection.close()
