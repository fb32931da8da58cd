"""Made-up values for the `replace` method. They are drawn at random, so they say nothing of what they replace."""

import random
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from chartseal.text import wordlists
from chartseal.text.labels import Finding
from chartseal.text.normalise import WORD, Normalised, fold
from chartseal.text.people import People

if TYPE_CHECKING:
    from faker import Faker

_PROVIDERS = {
    "EMAIL": "safe_email",
    "URL": "url",
    "IP_ADDRESS": "ipv4_private",
    "USERNAME": "user_name",
    "STREET_ADDRESS": "street_address",
    "CITY": "city",
    "LOCATION": "city",
    "ORGANIZATION": "company",
    "OCCUPATION": "job",
}
_DRAWS = 30
_fakers = threading.local()
_random = random.SystemRandom()


class Replacer:
    """One document's mapping. Each word of a name has one stand-in, so `Anna Beispiel` and `Ms Beispiel` agree."""

    def __init__(
        self, note: Normalised, findings: list[Finding], people: People, language: str, region: str | None
    ) -> None:
        self._note, self._people, self._faker = note, people, _faker(language, region)
        self._chosen: dict[tuple[str, bytes], str | None] = {}
        self._real = {word for start, end, *_ in findings for word in WORD.findall(note.plain[start:end].lower())}
        self._used: set[str] = set()
        self._by_initial: dict[bytes, list[bytes]] = {}
        for given in people.given:
            self._by_initial.setdefault(given[:1], []).append(given)

    def replace(self, finding: Finding, start: int, end: int) -> str | None:
        """For one line of a finding. None where a made-up value would mislead, as a date, age or diagnosis would."""
        label, plain = finding.label, self._note.plain[start:end]
        if label == "PERSON":
            return self._name(self._note.text[start:end], plain, self._people.is_genitive(finding))
        if label in ("ID", "PHONE", "ZIPCODE"):
            squeezed = re.sub(rb"[\W_]", b"", plain.lower())
            if not squeezed or not plain.isascii():
                return None
            drawn = iter(self._draw(label, squeezed, lambda: "".join(map(_alike, squeezed.decode()))) or "")
            return re.sub(r"[^\W_]", lambda _: next(drawn, "0"), plain.decode())
        if label in _PROVIDERS:
            return self._draw(label, plain.lower(), getattr(self._faker, _PROVIDERS[label]))
        return None

    def _name(self, text: str, plain: bytes, genitive: bool) -> str | None:
        pieces, done = [], 0
        for match in WORD.finditer(plain):
            word, old, gap = match[0].lower(), text[match.start() : match.end()], text[done : match.start()]
            more = match.end() < len(plain)
            if more and word in wordlists.words("names", "titles"):
                continue
            if word == b"s" and plain.endswith(b"'", 0, match.start()):
                new: str | None = old
            elif more and old.islower() and word in wordlists.particles() and plain[match.end()] == ord(" "):
                pieces.append(gap)
                done = match.end() + 1
                continue
            elif genitive and word.endswith(b"s"):
                new = (stem := self._word(word[:-1])) and f"{stem}s"
            else:
                new = self._word(word)
            if new is None:
                return None
            pieces += [gap, new.upper() if old.isupper() else new.lower() if old.islower() else new]
            done = match.end()
        return re.sub(r"\d", "", "".join(pieces)) or None

    def _word(self, word: bytes) -> str | None:
        if len(word) > 1:
            word = self._people.spelling(word)
            draw = self._faker.first_name if word in self._people.given else self._faker.last_name
            return self._draw("PERSON", word, draw)
        if len(meant := self._by_initial.get(word, [])) == 1 and len(meant[0]) > 1:
            return (given := self._word(meant[0])) and given[0]
        return self._draw("PERSON", word, lambda: _alike("a"))

    def _draw(self, label: str, original: bytes, draw: Callable[[], str]) -> str | None:
        """A value that is no one else's stand-in and shares no word with the note's real identifiers."""
        if (label, original) not in self._chosen:
            self._chosen[label, original] = None
            for _ in range(_DRAWS):
                value = " ".join(draw().split())
                plain = fold(value).lower()
                if value not in self._used and plain != original and self._real.isdisjoint(_long_words(plain)):
                    self._used.add(value)
                    self._chosen[label, original] = value
                    break
        return self._chosen[label, original]


def _long_words(plain: bytes) -> list[bytes]:
    return [word for word in WORD.findall(plain) if word not in (b"com", b"org", b"net", b"example", b"www", b"https")]


def _alike(character: str) -> str:
    return _random.choice("0123456789" if character.isdigit() else "ABCDEFGHJKLMNPRSTVW")


def _faker(language: str, region: str | None) -> "Faker":
    from faker import Faker
    from faker.config import AVAILABLE_LOCALES

    wanted = (f"{language}_{region}", "en_US" if language == "en" else f"{language}_{language.upper()}")
    spoken = (locale for locale in AVAILABLE_LOCALES if locale.startswith(f"{language}_"))
    locale = next((locale for locale in wanted if locale in AVAILABLE_LOCALES), next(spoken, "en_US"))
    if locale not in vars(_fakers):
        vars(_fakers)[locale] = Faker(locale, use_weighting=False)
    faker: Faker = vars(_fakers)[locale]
    faker.seed_instance(_random.getrandbits(128))
    return faker
