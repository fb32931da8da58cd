"""Look-ups in an indexed vocabulary. Without one, every look-up finds nothing."""

import sqlite3
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple


class Concept(NamedTuple):
    id: int
    vocabulary: str
    code: str
    domain: str
    concept_class: str
    standard: bool
    name: str
    maps_to: tuple[int, ...]
    maps_to_value: tuple[int, ...]
    parents: tuple[int, ...]
    synonyms: tuple[str, ...]


class Vocabulary:
    def __init__(self, index: Path | None) -> None:
        self._db = index and sqlite3.connect(f"{index.as_uri()}?immutable=1", uri=True, check_same_thread=False)
        self.concept = cache(self._concept)
        self.ancestors = cache(self._ancestors)
        self.or_zero = cache(self._or_zero)

    @property
    def present(self) -> bool:
        return self._db is not None

    @property
    def version(self) -> str:
        return next((f"{version} ({size} concepts)" for version, size in self._rows("SELECT * FROM about")), "none")

    def find(self, vocabulary: str, code: str) -> Concept | None:
        query = "SELECT id FROM concept WHERE vocabulary = ? AND code = ? ORDER BY standard DESC, id"
        return next((self.concept(number) for (number,) in self._rows(query, vocabulary, code)), None)

    def crosswalk(self, vocabulary: str, code: str) -> list[Concept]:
        """The targets of a code in SOURCE_TO_CONCEPT_MAP."""
        rows = self._rows("SELECT DISTINCT target FROM crosswalk WHERE vocabulary = ? AND code = ?", vocabulary, code)
        return self.standard(tuple(sorted(target for (target,) in rows)))

    def standard(self, ids: tuple[int, ...]) -> list[Concept]:
        return [concept for concept in map(self.concept, ids) if concept and concept.standard]

    def _or_zero(self, concept_id: int) -> int:
        """A well-known concept, unless the user's vocabulary lacks it and a foreign key would dangle."""
        return concept_id if self._db is None or self.concept(concept_id) else 0

    def _concept(self, concept_id: int) -> Concept | None:
        for _, *fields, standard, name, links, synonyms in self._rows("SELECT * FROM concept WHERE id = ?", concept_id):
            vocabulary, code, domain, concept_class = (field or "" for field in fields)
            maps_to, values, parents = (
                tuple(sorted({int(link[1:]) for link in (links or "").split() if link[0] == kind})) for kind in "mvp"
            )
            names = tuple(sorted(synonyms.split("\x1f"))) if synonyms else ()
            return Concept(
                concept_id,
                vocabulary,
                code,
                domain,
                concept_class,
                bool(standard),
                name or "",
                maps_to,
                values,
                parents,
                names,
            )
        return None

    def _ancestors(self, concept_id: int) -> frozenset[int]:
        found, waiting = {concept_id}, [concept_id]
        while waiting:
            concept = self.concept(waiting.pop())
            new = set(concept.parents if concept else ()) - found
            found |= new
            waiting += new
        return frozenset(found - {concept_id})

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall() if self._db else []
