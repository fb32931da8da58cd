"""People and their shared rows, each counted once. SQLite's temporary database spills to disk, so memory stays flat."""

import sqlite3
from collections.abc import Iterable

from chartseal.verify.findings import Findings
from chartseal.verify.rows import Tally
from chartseal.verify.verdict import Measured

Sighting = tuple[str, bytes, str | None, str, bytes]
"""A person as one unit shows them: id, profile, sensitive value, split, and the digest of their `person` row."""


class Census:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32768;
            CREATE TABLE people (person, profile, sensitive, split, row,
                                 PRIMARY KEY (person, profile, sensitive, split, row)) WITHOUT ROWID;
            CREATE TABLE shared (name, digest, PRIMARY KEY (name, digest)) WITHOUT ROWID;
        """)

    def close(self) -> None:
        self._database.close()

    def add(self, people: Iterable[Sighting], shared_rows: Iterable[tuple[str, bytes]]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO people VALUES (?, ?, coalesce(?, 0), ?, ?)", people)
        self._database.executemany("INSERT OR IGNORE INTO shared VALUES (?, ?)", shared_rows)

    def tally(self, table: str) -> Tally:
        tally = Tally()
        cursor = self._database.execute("SELECT digest FROM shared WHERE name = ?", [table])
        while rows := cursor.fetchmany(65_536):
            tally = tally.plus(Tally.of(b"".join(digest for (digest,) in rows)))
        return tally

    def measure(self, measured: Measured, findings: Findings) -> None:
        """Fill in k and l, over people. An unknown sensitive value is kept as 0, since a key cannot be null."""
        query = self._database.execute
        for person, profiles, values, splits in query("""
            SELECT person, count(DISTINCT profile), count(DISTINCT sensitive), count(DISTINCT split)
            FROM people GROUP BY person HAVING count(*) > 1
        """):
            if max(profiles, values) > 1:
                findings.add("person_inconsistent", f"person {person}")
            if splits > 1:
                findings.add("person_split", f"person {person}")
        for (person,) in query(
            "SELECT min(person) FROM people WHERE length(row) GROUP BY row HAVING count(DISTINCT person) > 1"
        ):
            findings.add("person_duplicated", f"person {person}")
        measured.classes, measured.people, measured.k, measured.l = query("""
            SELECT count(*), coalesce(sum(size), 0), coalesce(min(size), 0), coalesce(min(known), 0) FROM (
                SELECT count(DISTINCT person) AS size, count(DISTINCT nullif(sensitive, 0)) AS known
                FROM people GROUP BY profile)
        """).fetchone()
