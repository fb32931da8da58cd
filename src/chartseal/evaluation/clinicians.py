"""The register of clinicians. Names and licence numbers stay in the vault; a delivery shows pseudonyms."""

import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec.structs import replace

from chartseal.errors import InputError, RefusedError
from chartseal.evaluation.store import FormError, NotFoundError, Store, dumps
from chartseal.release.tasks import Credential

GENERAL = "general"
"""The specialty of a seed that any clinician may author."""

HANDLE = re.compile(r"[\w.@+-]{1,100}")
"""It is also the name that they sign in with."""

_MAX_TEXT = 200


class Clinician(msgspec.Struct, frozen=True, kw_only=True):
    """`issuer` is the licensing body. No `languages` means any. The last three fields are set by the register."""

    handle: str
    name: str
    licence: str
    issuer: str
    specialties: tuple[str, ...]
    languages: tuple[str, ...] = ()
    expires: date | None = None
    simulated: bool = False
    pseudonym: str = ""
    retired: bool = False
    paused: bool = False

    def __repr__(self) -> str:
        return f"<Clinician {self.pseudonym}>"

    def reads(self, language: str) -> bool:
        return not self.languages or primary_language(language) in ("und", *self.languages)

    def practises(self, specialty: str) -> bool:
        return specialty in (GENERAL, *self.specialties)


def label(text: str) -> str:
    """One spelling for a specialty or another stratum, however it was typed."""
    return " ".join(text.replace("_", " ").casefold().split())


def primary_language(tag: str) -> str:
    return tag.strip().lower().replace("_", "-").partition("-")[0]


def register(store: Store, *clinicians: Clinician) -> list[Clinician]:
    """Add all or none. Registering a handle again updates it, but its licence cannot become another's."""
    with store.writing() as db:
        return [_register(store, db, _tidy(clinician)) for clinician in clinicians]


def read(path: Path | str) -> list[Clinician]:
    """A table with a row for each clinician. Several specialties or languages are separated by `,`, `;` or `|`."""
    from chartseal.tables import LINE, DateColumn, read_table

    aliases = {
        "licence": ["licence", "license"],
        "specialties": ["specialties", "specialty"],
        "languages": ["languages", "language"],
    }
    columns = ("handle", "name", "licence", "issuer", "specialties")
    table = read_table(path, columns, optional=("languages", "expires"), aliases=aliases, lines=True).combine_chunks()
    dates = DateColumn(f"{path}, column 'expires'", utc=False, option="dates as YYYY-MM-DD")
    found: dict[str, Clinician] = {}
    for batch in table.to_batches():
        for row, expires in zip(batch.to_pylist(), dates.parse(batch["expires"], batch[LINE]).to_pylist(), strict=True):
            lists = {name: tuple(re.split("[,;|]", row[name])) for name in ("specialties", "languages")}
            fields: dict[str, Any] = {name: row[name] for name in columns} | lists
            try:
                clinician = _tidy(Clinician(**fields, expires=expires and expires.date()))
                if found.setdefault(clinician.handle, clinician) != clinician:
                    raise FormError({"handle": "An earlier row has it too."})
            except FormError as error:
                raise InputError(f"{path}, line {row[LINE]}: {error}") from None
    return list(found.values())


def retire(store: Store, handle: str) -> None:
    """Their finished work stands, and what they held goes to others. Registering them again undoes it."""
    with store.writing() as db:
        handle = find(db, handle).handle
        db.execute("UPDATE clinicians SET retired = 1 WHERE handle = ?", (handle,))
        db.execute("UPDATE assignments SET state = 'lapsed' WHERE handle = ? AND state = 'open'", (handle,))


def get(store: Store, handle: str) -> Clinician:
    with store.reading() as db:
        return find(db, handle)


def listed(store: Store) -> list[Clinician]:
    with store.reading() as db:
        return everyone(db)


def everyone(db: Connection) -> list[Clinician]:
    return [_read(*row) for row in db.execute("SELECT details, retired, paused_at FROM clinicians ORDER BY handle")]


def find(db: Connection, handle: str) -> Clinician:
    query = "SELECT details, retired, paused_at FROM clinicians WHERE handle = ?"
    if not (row := db.execute(query, (handle.strip().casefold(),)).fetchone()):
        raise NotFoundError("No clinician has that handle. Register them with `chartseal eval register`.")
    return _read(*row)


def may_work(store: Store, clinician: Clinician) -> bool:
    return not clinician.retired and (clinician.expires or date.max) >= store.clock().date()


def licensed(store: Store, db: Connection, handle: str) -> Clinician:
    """The clinician, if they may work today."""
    clinician = find(db, handle)
    if not may_work(store, clinician):
        cause = "has been retired" if clinician.retired else "has a licence that has expired"
        raise RefusedError(f"This clinician {cause}. A coordinator can register them again.")
    return clinician


def credentials(db: Connection) -> dict[str, Credential]:
    """What a delivery may say of each clinician, by pseudonym."""
    digests = dict(db.execute("SELECT handle, licence_digest FROM clinicians"))
    return {
        each.pseudonym: Credential(
            "simulated" if each.simulated else "clinician", each.specialties, each.issuer, digests[each.handle]
        )
        for each in everyone(db)
    }


def _register(store: Store, db: Connection, clinician: Clinician) -> Clinician:
    if clinician.simulated and not store.workspace.policy.synthetic:
        raise RefusedError("Simulated raters can be registered only in a workspace of synthetic data.")
    licence = "\0".join(re.sub(r"[\W_]", "", part.casefold()) for part in (clinician.issuer, clinician.licence))
    digest = store.workspace.keys.mac("evaluation", "licence", licence).hex()
    query = "SELECT 1 FROM clinicians WHERE licence_digest = ? AND handle != ?"
    if db.execute(query, (digest, clinician.handle)).fetchone():
        raise FormError({"licence": "This licence is registered under another handle, and one person has one."})
    query = "SELECT licence_digest, details FROM clinicians WHERE handle = ?"
    old = db.execute(query, (clinician.handle,)).fetchone()
    changed = old and (digest, clinician.simulated) != (old[0], _read(old[1], 0, None).simulated)
    if changed and _has_worked(db, clinician.handle):
        raise FormError({"licence": "Work has been signed under this handle's licence. Use a new handle."})
    pseudonym = "rater-" + store.workspace.keys.mac("evaluation", "pseudonym", licence)[:5].hex()
    db.execute(
        "INSERT INTO clinicians (handle, pseudonym, licence_digest, details) VALUES (?1, ?2, ?3, ?4) "
        "ON CONFLICT (handle) DO UPDATE SET pseudonym = ?2, licence_digest = ?3, details = ?4, retired = 0",
        (clinician.handle, pseudonym, digest, dumps(replace(clinician, pseudonym=pseudonym))),
    )
    return find(db, clinician.handle)


def _has_worked(db: Connection, handle: str) -> bool:
    query = "SELECT 1 FROM assignments WHERE handle = ?1 UNION ALL SELECT 1 FROM steps WHERE handle = ?1 LIMIT 1"
    return db.execute(query, (handle,)).fetchone() is not None


def _tidy(clinician: Clinician) -> Clinician:
    if isinstance(clinician.specialties, str) or isinstance(clinician.languages, str):
        raise FormError({"specialties": "Give specialties and languages as tuples, not as one string."})
    tidy = replace(
        clinician,
        handle=clinician.handle.strip().casefold(),
        name=clinician.name.strip(),
        licence=clinician.licence.strip(),
        issuer=clinician.issuer.strip(),
        specialties=_distinct(map(label, clinician.specialties)),
        languages=_distinct(map(primary_language, clinician.languages)),
    )
    texts = {
        "name": tidy.name,
        "licence": tidy.licence,
        "issuer": tidy.issuer,
        "specialties": "".join(tidy.specialties),
    }
    faults = {
        field: f"Give this, in up to {_MAX_TEXT} characters on one line."
        for field, text in texts.items()
        if not (re.search(r"[^\W_]", text) and text.isprintable() and len(text) <= _MAX_TEXT)
    }
    if not HANDLE.fullmatch(tidy.handle):
        faults["handle"] = "Use up to 100 letters, digits and . @ + - _"
    if not all(re.fullmatch("[a-z]{2,3}", language) for language in tidy.languages):
        faults["languages"] = "Use language codes, such as en or de."
    if faults:
        raise FormError(faults)
    return tidy


def _distinct(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(values) - {""}))


def _read(details: str, retired: int, paused_at: str | None) -> Clinician:
    return replace(msgspec.json.decode(details, type=Clinician), retired=bool(retired), paused=paused_at is not None)
