"""The backstop for names that k people share and that identify someone all the same, as a doctor's name does."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from chartseal.corpus.codes import Coded

if TYPE_CHECKING:
    from chartseal.text import Span

MAX_NAME_LENGTH = 200

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
# The same, also cut where the case changes, as ids are glued into names: openChartP0012.
_PIECE = re.compile(r"\d+|[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
# The recogniser knows these in prose, but not in dr_baker_inbox or callDrBaker.
_TITLED = re.compile(
    r"(?:(?<![^\W\d_])(?i:dr|prof|mrs)|(?<=[a-z])(?:Dr|Prof|Mrs))(?:[\W_]+|(?<=[a-z])(?=[A-Z]))[^\W\d_]{2}"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_HARMLESS = {"AGE", "OCCUPATION", "FAMILY", "LOCATION", "ORGANIZATION"}
_LONG_NUMBER = re.compile(r"(?:\d[ ./-]?){6}")
_DIGITS = re.compile(r"\d{6}")
# The lexicon takes these for surnames, but in a hospital's log they are a role, a tab, a tooth and an X-ray.
_HOSPITAL_WORDS = {"porter", "pfleger", "reiter", "zahn", "ray"}
_PEOPLE = ("user_id", "patient_id")


class Screen:
    """Call it with names to learn which must be withheld. `flagged` keeps them, with the reason for each."""

    def __init__(self, columns: Mapping[str, Coded], allowed: Collection[str]) -> None:
        self.flagged: dict[str, str] = {}
        self._ids = {field: column.values for field, column in columns.items() if field.endswith("_id")}
        self._allowed = frozenset(allowed)

    def __call__(self, names: Collection[str]) -> Collection[str]:
        names = sorted(set(names) - self._allowed - {""})
        self.flagged |= {name: "free text" for name in names if len(name) > MAX_NAME_LENGTH or _CONTROL.search(name)}
        for check in (self._holding_ids, _patterned, _naming, _recognised):
            if unflagged := [name for name in names if name not in self.flagged]:
                self.flagged |= dict(check(unflagged))
        return self.flagged.keys()

    def _holding_ids(self, names: list[str]) -> Iterator[tuple[str, str]]:
        holders: dict[str, list[str]] = {}
        for name in names:
            tokens = list(_PIECE.finditer(name))
            for part in {name[a.start() : b.end()].lower() for i, a in enumerate(tokens) for b in tokens[i:]}:
                holders.setdefault(part, []).append(name)
        # An id such as "ER" or "ICU" is also a word, and so tells nothing.
        numbered = [part for part in holders if len(part) >= 4 and re.search(r"\d", part)]
        personal = [part for part in holders if len(part) >= 5 or re.fullmatch(r"[^\W\d_]+\W?\d+", part)]
        for field, spelt in self._ids.items():
            ids, telling = pc.utf8_lower(spelt), numbered + personal * (field in _PEOPLE)
            for found in ids.filter(pc.is_in(ids, pa.array(telling, pa.string()))).to_pylist():
                yield from ((name, f"holds a {field}") for name in holders[found])


def _patterned(names: list[str]) -> Iterator[tuple[str, str]]:
    for label, pattern in (("PERSON", _TITLED), ("ID", _DIGITS)):
        yield from ((name, f"looks like {label}") for name in names if pattern.search(name))


def _naming(names: list[str]) -> Iterator[tuple[str, str]]:
    """The tagger needs a sentence around a lone surname, as in inbox_okafor. The lexicon does not."""
    from chartseal.text.normalise import WORD, fold
    from chartseal.text.protect import is_eponym
    from chartseal.text.vocabulary import is_name

    for name in names:
        composed = unicodedata.normalize("NFC", name)
        # Unsplit too, for McDonald.
        for words in (_PIECE.findall(composed), _TOKEN.findall(composed)):
            plain = fold(" ".join(word for word in words if word.lower() not in _HOSPITAL_WORDS))
            if any(is_name(word[0]) and not is_eponym(plain, *word.span()) for word in WORD.finditer(plain)):
                yield name, "looks like PERSON"


def _recognised(names: list[str]) -> Iterator[tuple[str, str]]:
    from chartseal.text import ClinicalPrivacyDocument, ClinicalPrivacyOptions, load_processor

    options = ClinicalPrivacyOptions(profile="release")
    documents = [ClinicalPrivacyDocument(str(number), name, options) for number, name in enumerate(names)]
    for name, result in zip(names, load_processor().process_batch(documents), strict=True):
        if not result.complete:
            yield name, "the recogniser failed on it"
        yield from ((name, f"looks like {span.label}") for span in result.spans if _identifies(name, span))


def _identifies(name: str, span: "Span") -> bool:
    """The tagger learnt from prose, and out of context takes many a code for a name. So it must be sure."""
    text = name[span.start : span.end]
    if _LONG_NUMBER.search(text):
        return True
    if span.detector != "model":
        return span.label != "ID" and span.label not in _HARMLESS
    words = _TOKEN.findall(text)
    if span.label != "PERSON" or not all(word.isalpha() for word in words):
        return False
    capitalised = sum(word.istitle() for word in words)
    return span.score >= 0.9 if capitalised > 1 else span.score >= 0.99 and (capitalised == 1 or len(words) > 1)
