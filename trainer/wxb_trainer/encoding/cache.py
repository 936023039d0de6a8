"""Encoded images, kept between runs in one SQLite file of bounded size.

SQLite's transactions make it safe under several runs at once, and after an interruption. The cache
only saves time, so any trouble with it ends in a note, and the run goes on without it.
"""

import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec
import numpy as np
import xxhash

from wxb.arrays import Bytes, Floats
from wxb.errors import WxbError
from wxb.images import Rule
from wxb_trainer.copies.marks import MARKS, Marks
from wxb_trainer.downloads import cache_folder
from wxb_trainer.progress import note

Entry = tuple[Floats, Marks]

_DEFAULT_MIB = 2048
_SETUP = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
PRAGMA journal_mode = TRUNCATE;
CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, used REAL, entry BLOB);
CREATE INDEX IF NOT EXISTS by_use ON features (used);
"""


class FeatureCache:
    """The features that one encoder gives under one rule. Any thread may use it."""

    def __init__(self, encoder: bytes, rule: Rule) -> None:
        self._scope = msgspec.json.encode([encoder, rule, str(MARKS)])
        self._file, self._limit = cache_folder() / "features.sqlite", _limit()
        self._started, self._lock = time.time(), threading.Lock()
        self._found: list[bytes] = []
        self._fresh: dict[bytes, Entry] = {}
        self._saved = time.monotonic()
        self._database: sqlite3.Connection | None = None
        if self._limit:
            with self._trying():
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):  # Private: it tells something of the pictures.
                    self._file.touch(0o600, exist_ok=False)
                self._database = sqlite3.connect(
                    self._file, timeout=30, isolation_level="IMMEDIATE", check_same_thread=False
                )
                self._database.executescript(_SETUP)

    def key(self, content: bytes | Bytes) -> bytes:
        """For a file's bytes, or an array of pixels."""
        digest = hashlib.sha256(self._scope)
        digest.update(repr(content.shape if isinstance(content, np.ndarray) else "file").encode())
        digest.update(content.tobytes() if isinstance(content, np.ndarray) else content)
        return digest.digest()

    def get(self, key: bytes) -> Entry | None:
        with self._trying():
            query = "SELECT CAST(entry AS BLOB) FROM features WHERE key = ?"
            found = self._database and self._database.execute(query, [key]).fetchall()
            # SQLite does not notice a damaged value, and that would make a wrong model.
            if found and (data := found[0][0] or b"")[:8] == xxhash.xxh3_64_digest(key + data[8:]):
                self._found.append(key)
                features = np.frombuffer(data, np.float32, offset=8 + MARKS.itemsize)
                return features, np.frombuffer(data, MARKS, 1, offset=8)
        return None

    def put(self, entries: Mapping[bytes, Entry]) -> None:
        """They are saved about twice a second, so an interrupted run loses next to nothing."""
        with self._trying():
            self._fresh.update(entries)
            if time.monotonic() > self._saved + 0.5:
                self._save()

    def close(self) -> None:
        with self._trying():
            self._save()
            if self._database:
                self._database.close()
                self._database = None

    def _save(self) -> None:
        found, fresh = self._found, self._fresh
        self._found, self._fresh, self._saved = [], {}, time.monotonic()
        if not (database := self._database):
            return
        with database:
            touched = ((self._started, key) for key in found)
            database.executemany("UPDATE features SET used = ? WHERE key = ?", touched)
            for key, (features, marks) in fresh.items():
                data = marks.tobytes() + features.tobytes()
                if not self._make_room(database, len(data)):
                    break
                row = key, self._started, xxhash.xxh3_64_digest(key + data) + data
                database.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", row)
            self._make_room(database, 0)

    def _make_room(self, database: sqlite3.Connection, size: int) -> bool:
        """Drop the least recently used entries, but none of this run's.

        Otherwise a data set larger than the cache would drop each entry just before its next use.
        """
        used = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        oldest = "SELECT rowid FROM features WHERE used != ? ORDER BY used LIMIT 8"
        while database.execute(used).fetchall()[0][0] + 2 * size > self._limit:
            dropped = database.execute(
                f"DELETE FROM features WHERE rowid IN ({oldest})", [self._started]
            )
            if not dropped.rowcount:
                return False
        return True

    @contextmanager
    def _trying(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError) as error:
                note(f"Going on without the cache of features, {self._file}: {error}.")
                self._database = None
                if type(error) is sqlite3.DatabaseError:  # Damaged. The next run starts afresh.
                    with suppress(OSError):
                        self._file.unlink()


def _limit() -> int:
    text = os.environ.get("WXB_CACHE_MB") or str(_DEFAULT_MIB)
    if not text.isdecimal():
        raise WxbError(
            f"WXB_CACHE_MB is {text!r}, but must be a whole number. 0 keeps no features."
        )
    return int(text) * 2**20
