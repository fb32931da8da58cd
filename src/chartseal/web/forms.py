"""Forms and their drafts. What is typed is saved as it is typed, and a refusal hands the form back as it was.

Each load of a page saves under a new tab id, so no save overwrites another's. It replaces the draft that it was
loaded from only if that draft has not changed since.
"""

import secrets
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, NamedTuple, Protocol

import msgspec
from flask import request
from werkzeug.datastructures import MultiDict

from chartseal.errors import BusyError, ChartsealError, InputError, RefusedError
from chartseal.evaluation import drafts
from chartseal.evaluation.drafts import Draft
from chartseal.evaluation.store import ConflictError, FormError, NotFoundError, Store
from chartseal.web import database
from chartseal.web.sessions import TooManyTriesError
from chartseal.workspace import Workspace

Fields = MultiDict[str, str]

_STATUSES = (
    (FormError, 422),
    (NotFoundError, 404),
    (ConflictError, 409),
    (BusyError, 409),
    (TooManyTriesError, 429),
    (RefusedError, 403),
    (InputError, 400),
    (ChartsealError, 503),
)
_NOT_WORK = {"csrf_token", "tab", "parent", "do"}


class _Body(msgspec.Struct):
    format: Literal[1]
    fields: list[tuple[str, str]]


class Shelf(Protocol):
    """One person's drafts of one thing, the newest first."""

    def all(self) -> list[Draft]: ...
    def save(self, form: "Form") -> None: ...
    def discard(self, tab: str) -> None: ...


class TaskShelf(NamedTuple):
    """Drafts of a task or a sheet lie in the evaluation's store, which erases them if the patient withdraws."""

    store: Store
    handle: str
    subject: str

    def all(self) -> list[Draft]:
        return drafts.of(self.store, self.handle, self.subject)

    def save(self, form: "Form") -> None:
        drafts.save(self.store, self.handle, self.subject, form.body, form.tab, form.version)

    def discard(self, tab: str) -> None:
        drafts.discard(self.store, self.handle, self.subject, tab)


class NoteShelf(NamedTuple):
    """Drafts of a note's marks, which are offsets and hold none of its text."""

    workspace: Workspace
    handle: str
    subject: str

    def all(self) -> list[Draft]:
        query = "SELECT subject, tab, saved_at, body FROM drafts WHERE handle = ? AND subject = ? ORDER BY rowid DESC"
        with database.reading(self.workspace) as db:
            return [Draft(*row) for row in db.execute(query, (self.handle, self.subject))]

    def save(self, form: "Form") -> None:
        tab, body = form.tab, form.body
        if len(body) > drafts.MAX_CHARACTERS:
            raise InputError(f"A draft holds at most {drafts.MAX_CHARACTERS:,} characters.")
        with database.writing(self.workspace) as db:
            db.execute(
                "REPLACE INTO drafts VALUES (?, ?, ?, ?, ?)", (self.handle, self.subject, tab, database.now(), body)
            )

    def discard(self, tab: str) -> None:
        with database.writing(self.workspace) as db:
            query = "DELETE FROM drafts WHERE handle = ? AND subject = ? AND tab = ?"
            db.execute(query, (self.handle, self.subject, tab))


@dataclass
class Form:
    """`faults` is by field, and `refusal` concerns the whole. `others` are this person's drafts from other tabs."""

    fields: Fields
    tab: str = field(default_factory=lambda: secrets.token_hex(8))
    parent: str = ""
    restored: str = ""
    others: list[Draft] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    refusal: str = ""
    status: int = 200

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "")

    @classmethod
    def resumed(cls, shelf: Shelf, blank: Fields) -> "Form":
        """The newest draft that was made of this `version`, or the one that the address names, or else `blank`."""
        kept = [draft for draft in shelf.all() if fields_of(draft).get("version") == blank.get("version")]
        kept.sort(key=lambda draft: draft.tab != request.args.get("draft"))
        if not kept:
            return cls(blank)
        others = [draft for draft in kept if draft.body != kept[0].body]
        return cls(fields_of(kept[0]), parent=_name(kept[0]), restored=kept[0].saved_at, others=others)

    @classmethod
    def posted(cls) -> "Form":
        """A browser sends each line break as CRLF, though its own offsets count one character."""
        sent = request.form
        pairs = [(name, value.replace("\r\n", "\n")) for name, value in sent.items(multi=True) if name not in _NOT_WORK]
        return cls(Fields(pairs), sent.get("tab", "")[:32], sent.get("parent", ""))

    def save(self, shelf: Shelf) -> None:
        shelf.save(self)
        for draft in shelf.all() if self.parent else ():
            if _name(draft) == self.parent and draft.tab != self.tab:
                shelf.discard(draft.tab)

    def refuse(self, error: ChartsealError) -> None:
        self.status = status_of(error)
        if isinstance(error, FormError):
            self.faults = error.faults
        else:
            self.refusal = str(error)

    def marks(self, prefix: str) -> dict[str, bool]:
        """The yes-or-no fields whose names start with `prefix`, by the rest of their names."""
        return {
            name.removeprefix(prefix): value == "yes"
            for name, value in self.fields.items()
            if name.startswith(prefix) and value in ("yes", "no")
        }

    @property
    def body(self) -> str:
        return msgspec.json.encode(_Body(1, list(self.fields.items(multi=True)))).decode()

    @property
    def version(self) -> int:
        return self.fields.get("version", -1, type=int)


def fields_of(draft: Draft) -> Fields:
    return Fields(msgspec.json.decode(draft.body, type=_Body).fields)


def status_of(error: ChartsealError) -> int:
    return next(status for kind, status in _STATUSES if isinstance(error, kind))


def _name(draft: Draft) -> str:
    return f"{draft.tab}:{sha256(draft.body.encode()).hexdigest()[:16]}"
