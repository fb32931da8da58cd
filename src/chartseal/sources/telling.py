"""Which values of a source tell who someone is. Notes are searched for those, so an ordinary word must not be one."""

import re
from functools import lru_cache

from chartseal.text import wordlists

_WORDS = re.compile(r"[^\W\d_]+")
_DIGIT = re.compile(r"\d")
# What clerks type into a name, employer or address field that they cannot fill.
_FILLERS = frozenset(
    """a above address applicable as assigned available baby babyboy babygirl boy child clinic company daughter
    declined department disabled doctor ed employed employer er family father female file general girl given guardian
    home homeless homemaker hospital house husband icu infant inpatient insurance interface lab laboratory listed male
    md minor mother n na newborn no none not null nurse of office on other outpatient parent patient pay pcp pharmacy
    physician practice private provided provider referral referred refused retired same self selfpay son spouse staff
    student system test the twin unassigned unemployed unk unknown unspecified user ward wife
    aunt brother cousin grandfather grandma grandmother grandpa maternal paternal sister uncle
    angabe keine ohne rentner selbstzahler unbekannt desconocido""".split()  # noqa: SIM905
)
_SERVICES = frozenset(
    """analyser analyzer bank care center centre clinic department dept device group hospital lab laboratory labs
    medicine pharmacy practice room service services staff system team technician unit""".split()  # noqa: SIM905
)
_SITES = ("main", "north", "south", "east", "west", "central", "medical", "health", "heart", "emergency", "imaging")


def is_filler(text: str) -> bool:
    """Whether it has no word that could be a name, as in `UNKNOWN`, `Baby Girl` or `No PCP`."""
    return _FILLERS.issuperset(_WORDS.findall(text.lower()))


def is_service(text: str) -> bool:
    """Whether it names something other than a person, as `Blood Bank` does."""
    return not _SERVICES.isdisjoint(_WORDS.findall(text.lower())[1:]) or is_filler(text)


@lru_cache(1024)
def is_organisation(text: str) -> bool:
    """Not a department or a short code such as `LAB`, which notes use as words."""
    ordinary = text.lower() in _SITES or text.lower().encode() in wordlists.words("clinical", "departments")
    return len(text) > 3 and not ordinary and not is_filler(text)


def is_address(text: str) -> bool:
    return len(text) > 2 and (not is_filler(text) or (len(text) > 3 and bool(_DIGIT.search(text))))


def is_number(text: str) -> bool:
    """Four digits or fewer are also a dose or a year, and a value with no digit is a word."""
    return len(text) > 4 if text.isdigit() else len(text) > 3 and bool(_DIGIT.search(text))
