"""Which mentions of a name in one document are one person, so that each person gets one surrogate."""

import re
from functools import cached_property

from chartseal.text.labels import Finding
from chartseal.text.normalise import Normalised
from chartseal.text.rules.names import is_announced
from chartseal.text.sweep import name_parts

_SPELLED_OUT = re.compile(rb"(?<=[aou])e|(?<=s)s")


class People:
    """The names of one document. It holds them, so it lives no longer than the document."""

    def __init__(self, note: Normalised, findings: list[Finding]) -> None:
        self._note = note
        names = (finding for finding in findings if finding.label == "PERSON")
        self._parts = {name: [part.lower() for part in name_parts(note.plain, name)] for name in names}
        self._words = {part for parts in self._parts.values() for part in parts}
        self._in_full_names = {part for parts in self._parts.values() if len(parts) > 1 for part in parts}
        self.given: set[bytes] = set()
        for name, parts in self._parts.items():
            last_first = b"," in note.plain[name.start : name.end]
            self.given.update(map(self.spelling, parts[1:] if last_first else parts[:-1][:1]))
        self._fullest: dict[frozenset[str], frozenset[str]] = {}

    def spelling(self, word: bytes) -> bytes:
        """`mueller` is the `müller` of the same note."""
        short = _SPELLED_OUT.sub(b"", word)
        return short if short in self._words else word

    def is_genitive(self, name: Finding) -> bool:
        """`Annas` is Anna's, and `Frau Müllers` Frau Müller's, but `Herr Peters` is no Peter."""
        if len(parts := self._parts[name]) != 1 or not parts[0].endswith(b"s") or parts[0] in self._in_full_names:
            return False
        stem = self.spelling(parts[0][:-1])
        return stem in self._words and not (stem in self.given and is_announced(self._note.plain, name.start))

    def person(self, name: Finding) -> frozenset[str]:
        """`Ms Beispiel` is the `Anna Beispiel` of the same note, unless the note has two of that name."""
        if (words := self._name(name)) not in self._fullest:
            fuller = [other for other in min((self._names_by_word[word] for word in words), key=len) if words <= other]
            fullest = max(fuller, key=len)
            self._fullest[words] = fullest if all(other <= fullest for other in fuller) else words
        return self._fullest[words]

    def _name(self, name: Finding) -> frozenset[str]:
        # Folding gives several letters of another script one byte.
        if not (parts := self._parts[name]) or not self._note.plain[name.start : name.end].isascii():
            return frozenset(self._note.text[name.start : name.end].casefold().split() or [""])
        return frozenset(self.spelling(part[:-1] if self.is_genitive(name) else part).decode() for part in parts)

    @cached_property
    def _names_by_word(self) -> dict[str, list[frozenset[str]]]:
        index: dict[str, list[frozenset[str]]] = {}
        for words in set(map(self._name, self._parts)):
            for word in words:
                index.setdefault(word, []).append(words)
        return index
