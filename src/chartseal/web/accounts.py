"""Accounts and their roles. Only the vault's owner makes or changes them: no page can grant a role."""

import secrets
import unicodedata
from collections.abc import Iterable
from sqlite3 import Connection
from typing import Literal

import msgspec
from nacl.exceptions import InvalidkeyError
from nacl.pwhash import argon2id

from chartseal.errors import InputError
from chartseal.evaluation.clinicians import HANDLE
from chartseal.web import database
from chartseal.workspace import Workspace

Role = Literal["clinician", "marker", "reviewer", "coordinator"]

ROLES: dict[Role, str] = {
    "clinician": "authors, attacks, adjudicates and grades; sees scrubbed text only",
    "marker": "marks identifiers for the recall audit; sees identified notes",
    "reviewer": "clears or corrects notes that need review; sees identified notes",
    "coordinator": "follows progress and agreement, scores audits and reads the log; sees no identified note",
}
# NIST SP 800-63B-4 section 3.1.1.2, for a password that is the only factor.
MIN_PASSWORD, MAX_PASSWORD = 15, 1000

_LEGIBLE = "abcdefghjkmnpqrstuvwxyz23456789"


class Account(msgspec.Struct, frozen=True):
    """`handle` is the name to sign in with, and a clinician's handle in the evaluation's register."""

    handle: str
    roles: tuple[Role, ...]
    must_change: bool
    disabled: bool


def name_of(text: str) -> str:
    if not HANDLE.fullmatch(name := text.strip().casefold()):
        raise InputError("A name is up to 100 letters, digits and . @ + - _")
    return name


def new_password() -> str:
    """99 bits, in groups that can be read aloud."""
    return "-".join("".join(secrets.choice(_LEGIBLE) for _ in range(5)) for _ in range(4))


def check_new(workspace: Workspace, handle: str, password: str) -> None:
    """Raises what `add` would, so that nothing else need be done for an account that cannot be made."""
    _check_password(password, name_of(handle))
    with database.reading(workspace) as db:
        _check_unused(db, handle)


def add(workspace: Workspace, handle: str, roles: Iterable[str], password: str, *, must_change: bool = True) -> Account:
    handle, held = name_of(handle), " ".join(check_roles(roles))
    hashed = _hashed(password, handle)
    with database.writing(workspace) as db:
        _check_unused(db, handle)
        db.execute("INSERT INTO accounts VALUES (?, ?, ?, ?, 0)", (handle, held, hashed, must_change))
        database.log(db, handle, "account added", held)
        return _known(db, handle)


def set_roles(workspace: Workspace, handle: str, roles: Iterable[str]) -> Account:
    held = " ".join(check_roles(roles))
    with database.writing(workspace) as db:
        handle = _known(db, handle).handle
        db.execute("UPDATE accounts SET roles = ? WHERE handle = ?", (held, handle))
        database.log(db, handle, "roles changed", held)
        return _known(db, handle)


def set_password(workspace: Workspace, handle: str, password: str, *, must_change: bool, address: str = "") -> Account:
    """Ends the account's sessions, and any wait after failed sign-ins."""
    hashed = _hashed(password, name_of(handle))
    with database.writing(workspace) as db:
        handle = _known(db, handle).handle
        db.execute("UPDATE accounts SET password = ?, must_change = ? WHERE handle = ?", (hashed, must_change, handle))
        db.execute("DELETE FROM sessions WHERE handle = ?", (handle,))
        db.execute("DELETE FROM tries WHERE name = ?", (keyed_name(workspace, handle),))
        database.log(db, handle, "password changed", address=address)
        return _known(db, handle)


def set_disabled(workspace: Workspace, handle: str, disabled: bool) -> Account:
    """An account is never deleted, so that a name in the log always means one person."""
    with database.writing(workspace) as db:
        handle = _known(db, handle).handle
        db.execute("UPDATE accounts SET disabled = ? WHERE handle = ?", (disabled, handle))
        db.execute("DELETE FROM sessions WHERE handle = ?", (handle,))
        database.log(db, handle, "account disabled" if disabled else "account enabled")
        return _known(db, handle)


def get(workspace: Workspace, handle: str) -> Account:
    with database.reading(workspace) as db:
        return _known(db, handle)


def listed(workspace: Workspace) -> list[Account]:
    with database.reading(workspace) as db:
        return [_known(db, handle) for (handle,) in db.execute("SELECT handle FROM accounts ORDER BY 1").fetchall()]


def find(db: Connection, handle: str) -> Account | None:
    query = "SELECT handle, roles, must_change, disabled FROM accounts WHERE handle = ?"
    row = db.execute(query, (handle.strip().casefold(),)).fetchone()
    return row and Account(row[0], tuple(row[1].split()), bool(row[2]), bool(row[3]))


def check_roles(roles: Iterable[str]) -> tuple[Role, ...]:
    asked = {role.strip().casefold() for role in roles}
    if not asked or asked - ROLES.keys():
        raise InputError(f"Give one or more of these roles: {', '.join(ROLES)}.")
    if {"clinician", "coordinator"} <= asked:
        raise InputError("A coordinator sees controls and models' scores, so cannot also grade blind as a clinician.")
    return tuple(role for role in ROLES if role in asked)


def password_matches(hashed: str | None, password: str) -> bool:
    """An unknown account takes as long as a known one, so that the time does not show which names exist."""
    if hashed is None:
        argon2id.str(_encoded(password))
        return False
    try:
        return argon2id.verify(hashed.encode(), _encoded(password))
    except InvalidkeyError:
        return False


def keyed_name(workspace: Workspace, name: str) -> bytes:
    return workspace.keys.mac("sessions", "name", name.strip().casefold())


def _check_password(password: str, handle: str) -> None:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise InputError(f"A password has {MIN_PASSWORD} to {MAX_PASSWORD:,} characters. A few words will do.")
    if len(set(password.casefold().replace(handle, ""))) < 6:
        raise InputError("That password is too easy to guess. Use a few unrelated words.")


def _hashed(password: str, handle: str) -> str:
    _check_password(password, handle)
    return argon2id.str(_encoded(password)).decode()


def _check_unused(db: Connection, handle: str) -> None:
    if find(db, handle):
        raise InputError("That account exists. Change it with `chartseal accounts roles` or `accounts password`.")


def _encoded(password: str) -> bytes:
    """Keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFC", password).encode(errors="surrogatepass")


def _known(db: Connection, handle: str) -> Account:
    if account := find(db, handle):
        return account
    raise InputError("There is no such account. `chartseal accounts list` shows them.")
