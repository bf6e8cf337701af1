"""The evidence store: SQLite, with one durable commit per build and run."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel

from bisector.errors import Mistake
from bisector.evidence.record import FORMAT, Chain, Investigation, Spec, Stored
from bisector.model.events import Event
from bisector.system import folders, locks
from bisector.system.digest import digest
from bisector.system.fingerprint import ABSENT, changed_files

_TABLES = (
    """investigations (
        id TEXT PRIMARY KEY, created TEXT NOT NULL, spec TEXT NOT NULL, conditions TEXT NOT NULL,
        verdict TEXT, status TEXT)""",
    """events (
        number INTEGER PRIMARY KEY, investigation TEXT NOT NULL, data TEXT NOT NULL,
        failed_source TEXT, discarded TEXT)""",
    "files (sha256 TEXT PRIMARY KEY, content BLOB NOT NULL)",
)
_COUNTED = """
    NOT ifnull(json_extract(data, '$.run.control'), 0)
    AND json_extract(verdict, '$.controls.proof') IS NOT 'unused'
    AND (json_extract(verdict, '$.controls.proof') IS NOT 'alone'
         OR json_extract(data, '$.run.subject') LIKE '% @alone')"""
"""Leaves out the runs that a control made, or showed to have used other code."""
_INDEXES = ("investigation", "failed_source")


def to_json(model: BaseModel) -> str:
    """Through `json`, which unlike pydantic keeps the undecodable bytes of a path or a patch."""
    return json.dumps(model.model_dump())


def new_id(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(4)}"


def _may_be_alike(one: Spec, other: Spec) -> bool:
    """Of equal conditions. A failure is not forgotten because its surroundings are unknown."""
    if one.surroundings is None or other.surroundings is None:
        return one.case.timeout == other.case.timeout
    if one.is_observed != other.is_observed:  # The two releases recorded different things.
        names = ("timeout", "repository", "metric", "repairs", "versions")
        return all(one.surroundings.get(name) == other.surroundings.get(name) for name in names)
    return one.surroundings == other.surroundings


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or folders.state()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = self.folder / "evidence.sqlite"
        with self._explaining_errors():
            self._db = sqlite3.connect(self._file, timeout=60, isolation_level=None)
            # Not WAL, which does not work on the network home folders of clusters.
            self._db.execute("PRAGMA journal_mode = PERSIST")
            self._db.execute("PRAGMA synchronous = FULL")
        version = self._query("PRAGMA user_version")[0][0]
        if version > FORMAT:
            raise Mistake(f"{self._file} has the newer format {version}. Upgrade bisect-kernel.")
        if version == 0:
            with self._transaction() as db:
                for table in _TABLES:
                    db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                for column in _INDEXES:
                    db.execute(f"CREATE INDEX IF NOT EXISTS by_{column} ON events ({column})")
                db.execute(f"PRAGMA user_version = {FORMAT}")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise Mistake(
                f"cannot use the evidence in {self._file}: {error}. Free some space or mend the "
                "folder, and `bisect-kernel resume`; or set BISECT_KERNEL_HOME to another."
            ) from None

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError):
            raise Mistake(
                f"{name} in {self._file} is damaged, or a later release wrote it. "
                "Upgrade bisect-kernel, or ask that question again."
            ) from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explaining_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._explaining_errors():
            return self._db.execute(sql, values).fetchall()

    def keep(self, content: bytes) -> str:
        sha256 = hashlib.sha256(content).hexdigest()
        self._query("INSERT OR IGNORE INTO files VALUES (?, ?)", sha256, content)
        return sha256

    def file(self, sha256: str) -> bytes:
        return bytes(self._query("SELECT content FROM files WHERE sha256 = ?", sha256)[0][0])

    def draft(self, spec: Spec, name: str | None = None) -> Investigation:
        """A new investigation, not yet stored."""
        created = datetime.now(UTC).isoformat(timespec="seconds")
        return Investigation(id=name or new_id(spec.kind), created=created, spec=spec)

    def put(self, investigation: Investigation) -> None:
        """Store a whole investigation, in place of any with its ID."""
        name, spec = investigation.id, investigation.spec
        verdict = investigation.verdict and json.dumps(investigation.verdict)
        with self._transaction() as db:
            db.execute("DELETE FROM events WHERE investigation = ?", (name,))
            db.execute(
                "INSERT OR REPLACE INTO investigations VALUES (?, ?, ?, ?, ?, NULL)",
                (name, investigation.created, to_json(spec), digest(spec.conditions), verdict),
            )
            for stored in investigation.events:
                self._insert(name, stored)

    def add(self, name: str, event: Event) -> None:
        self._insert(name, Stored.model_validate({type(event).__name__.lower(): event}))

    def _insert(self, name: str, stored: Stored) -> None:
        failed_source = (
            stored.run.source if stored.run and stored.run.reading.surely_failed else None
        )
        # A failure in an extra mode counts against a fix only where that mode is asked for.
        if failed_source and stored.run and stored.run.mode:
            failed_source += stored.run.mode
        self._query(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?)",
            *(name, to_json(stored), failed_source, stored.discarded),
        )

    def conclude(self, name: str, verdict: Mapping[str, object] | None) -> None:
        text = verdict and json.dumps(verdict)
        self._query("UPDATE investigations SET verdict = ?, status = NULL WHERE id = ?", text, name)

    def set_status(self, name: str, status: str) -> None:
        self._query("UPDATE investigations SET status = ? WHERE id = ?", status, name)

    def status(self, name: str) -> str:
        return self._query("SELECT status FROM investigations WHERE id = ?", name)[0][0] or ""

    def discard(self, name: str, positions: Iterable[int], why: str) -> None:
        """`positions` index the investigation's events. Its verdict no longer stands."""
        with self._transaction() as db:
            rows = self._query("SELECT number FROM events WHERE investigation = ? ORDER BY 1", name)
            updates = [(why, rows[position][0]) for position in positions]
            db.executemany("UPDATE events SET discarded = ? WHERE number = ?", updates)
            self.conclude(name, None)

    def failures_elsewhere(
        self, investigation: Investigation, source: str, *, discarded: bool = False
    ) -> dict[str, int]:
        """By other investigation: how often this source failed under the same conditions."""
        spec = investigation.spec
        rows = self._query(
            f"""SELECT id, count(*) FROM events JOIN investigations ON id = investigation
               WHERE failed_source IN (SELECT value FROM json_each(?)) AND {_COUNTED}
               AND (discarded IS NOT NULL) = ? AND id != ? AND conditions = ? GROUP BY id""",
            json.dumps([source + mode for mode in ("", *spec.case.also)]),
            discarded,
            investigation.id,
            digest(spec.conditions),
        )
        alike = [row for row in rows if _may_be_alike(spec, self.spec(row[0]))]
        return {name: count for name, count in alike if self._has_same_inputs(name)}

    def _has_same_inputs(self, name: str) -> bool:
        """Whether the outside files that it read are unchanged. An absent one may be a worker's."""
        return set(changed_files(self.load(name).inputs).values()) <= {ABSENT}

    def failing_rate(self, spec: Spec) -> tuple[int, int]:
        """Failures and runs of the earlier failing one-commit checks under these conditions."""
        found = self._query(
            f"""SELECT count(failed_source), count(json_extract(data, '$.run')), id FROM events
               JOIN investigations ON id = investigation WHERE conditions = ? AND discarded IS NULL
               AND id LIKE 'check-%' AND json_array_length(spec, '$.commits') = 1 AND {_COUNTED}
               GROUP BY id HAVING count(failed_source)""",
            digest(spec.conditions),
        )
        rows = [row for row in found if self.spec(row[2]).surroundings == spec.surroundings]
        rows = [row for row in rows if self._has_same_inputs(row[2])]
        return sum(row[0] for row in rows), sum(row[1] for row in rows)

    def spec(self, name: str) -> Spec:
        text = self._query("SELECT spec FROM investigations WHERE id = ?", name)[0][0]
        with self._reading(name):
            return Spec.model_validate(json.loads(text))

    def set_chain(self, name: str, chain: Chain) -> None:
        spec = to_json(self.spec(name).model_copy(update={"chain": chain}))
        self._query("UPDATE investigations SET spec = ? WHERE id = ?", spec, name)

    def followers(self, first: str) -> list[str]:
        """The later stages of its chain, oldest first."""
        query = "SELECT id FROM investigations WHERE json_extract(spec, '$.follows') = ?"
        return [row[0] for row in self._query(f"{query} ORDER BY rowid", first)]

    def first_of(self, name: str) -> str:
        """The first stage of its chain; itself, if that is not here."""
        first = self.spec(name).follows
        return first if first and first in self.ids() else name

    def ids(self) -> list[str]:
        """Oldest first."""
        return [row[0] for row in self._query("SELECT id FROM investigations ORDER BY rowid")]

    def resolve(self, name: str | None) -> str:
        """`name` is an ID, a part of one, a command for its latest, or None for the latest.

        A chain's ID gives its first stage's.
        """
        query = "SELECT id, json_extract(spec, '$.chain.recipe') FROM investigations ORDER BY rowid"
        ids = {
            f"{kind}-{its.partition('-')[2]}": its
            for its, recipe in self._query(query)
            for kind in filter(None, (its.partition("-")[0], recipe))
        }
        if not ids:
            raise Mistake("there is no investigation yet. Begin one with check, start or validate.")
        of_its_kind = [its for i, its in ids.items() if name in (None, i, i.partition("-")[0])]
        found = of_its_kind[-1:] or list({its for i, its in ids.items() if name and name in i})
        if len(found) != 1:
            problem = "several investigations match" if found else "there is no investigation"
            raise Mistake(f"{problem} {name!r}. `bisect-kernel status` lists them.")
        first = self.first_of(found[0])
        return first if first.partition("-")[0] == name else found[0]

    def load(self, name: str) -> Investigation:
        query = "SELECT created, spec, verdict FROM investigations WHERE id = ?"
        created, spec, verdict = self._query(query, name)[0]
        query = "SELECT data, discarded FROM events WHERE investigation = ? ORDER BY number"
        rows = self._query(query, name)
        with self._reading(name):
            events = [json.loads(data) | {"discarded": why} for data, why in rows]
            return Investigation.model_validate(
                {"id": name, "created": created, "spec": json.loads(spec), "events": events}
                | {"verdict": verdict and json.loads(verdict)}
            )

    def logs(self, name: str) -> Path:
        return self.folder / "logs" / name

    def claim(self, name: str) -> IO[bytes]:
        """Only one process at a time may change an investigation."""
        if held := locks.try_lock(self.logs(name) / "running"):
            return held
        raise Mistake(f"{name} is running. Wait for it, or interrupt it first.")

    def claim_chain(self, first: str) -> IO[bytes]:
        if held := locks.try_lock(self.logs(first) / "chain"):
            return held
        raise Mistake(f"{first} is running. Wait for it, or interrupt it first.")

    def is_running(self, name: str) -> bool:
        """Itself, or the chain that it begins."""
        held = [locks.try_lock(self.logs(name) / its, shared=True) for its in ("running", "chain")]
        for lock in filter(None, held):
            lock.close()
        return not all(held)
