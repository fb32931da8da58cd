"""Names, numbers and places in a message, from every repetition. They are kept so that notes can be searched."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps

from chartseal.record import Identity
from chartseal.sources import telling
from chartseal.sources.hl7.syntax import ABSENT, SEGMENTS, Segment, components, first, text
from chartseal.sources.hl7.values import clock

_NAMES, _CLINICIANS, _NUMBERS, _CONTACTS, _ADDRESSES, _ORGANISATIONS, _BIRTHS = range(7)

Found = tuple[int, str]
"""A value, and the place in `Identity` of the field that it belongs in."""
Reader = Callable[[str], tuple[Found, ...]]

_PROPER = r"[^\W\d_a-z](?:[^\W\d_]|['’-])+"
_Z_NAME = re.compile(
    rf"(?P<id>(?:\w*\d\w*)?\^)?{_PROPER}(?: {_PROPER})?\^{_PROPER}(?: {_PROPER})?(?:\^(?!HL7|L$|99).*)?"
)
_Z_FULL_NAME = re.compile(rf"(?:Dr|Mrs?|Ms|Prof|Herr|Frau)\.? {_PROPER}(?: {_PROPER})*|{_PROPER}, {_PROPER}(?: \w\.?)?")
_Z_ADDRESS = re.compile(r"(?:\d+\w? [^^]+|[^^]+ \d+\w?)\^[^^]*\^[^^\d]+\^.*")
_Z_CONTACT = re.compile(r"[\w.+-]{1,64}@[\w.-]+\.\w+|(?:\+\d{1,3} ?)?\(?\d{2,5}[) /-]+\d{3,4}[ -]?\d{4}")
_Z_NUMBER = re.compile(r"(?!(?:19|20)\d\d[01]\d[0-3]\d)[A-Z-]{0,6}\d[\d-]{5,}[A-Z]?")
_Z_FIELD_LENGTH = 250


def _each_repetition(read: Callable[[str], Iterator[Found]]) -> Reader:
    @lru_cache(2**12)
    @wraps(read)
    def cached(field: str) -> tuple[Found, ...]:
        return tuple([found for repetition in field.split("~") if repetition for found in read(repetition)])

    return cached


def _words(component: str) -> str:
    return text(component.replace("&", " ")).strip()


def _full_names(family: str, given: str, middle: str) -> Iterator[str]:
    surname, *other_surnames = (text(part).strip() for part in family.split("&"))
    forenames = [name for name in map(_words, (given, middle)) if not telling.is_filler(name) or len(name) == 1]
    # Self and House are surnames when a real forename goes with them.
    for name in (" ".join([*forenames, surname]).strip(), " ".join(other_surnames).strip()):
        if not telling.is_filler(name):
            yield name


@_each_repetition
def _xpn(repetition: str) -> Iterator[Found]:
    parts = components(repetition, 15)
    for name in _full_names(*parts[:3]):
        yield _NAMES, name
    if parts[14] and not telling.is_filler(called_by := _words(parts[14])):
        yield _NAMES, called_by


@_each_repetition
def _xcn(repetition: str) -> Iterator[Found]:
    number, *name = components(repetition, 4)
    if telling.is_number(number):
        yield _NUMBERS, text(number)
    elif not any(name) and len(number) > 3:
        name[0] = number
    for each in _full_names(*name):
        yield _CLINICIANS, each


@_each_repetition
def _ndl(repetition: str) -> Iterator[Found]:
    """The name is in subcomponents of the first component, though senders also write an XCN here."""
    person = repetition.partition("^")[0]
    yield from _xcn(person.replace("&", "^") if "&" in person else repetition)


def _cx(field: str) -> tuple[Found, ...]:
    """Any identifier whose first component is its value. Few repeat, so they are not cached."""
    if "~" in field:
        return tuple([found for repetition in field.split("~") for found in _cx(repetition)])
    number = field if field.isalnum() else text(field.partition("^")[0].partition("&")[0])
    return ((_NUMBERS, number),) if telling.is_number(number) else ()


@_each_repetition
def _own_cx(repetition: str) -> Iterator[Found]:
    """The patient's own numbers count even when they are short."""
    if any(map(str.isdigit, number := first(repetition))) or (len(number) > 5 and not telling.is_filler(number)):
        yield _NUMBERS, number


@_each_repetition
def _eip(repetition: str) -> Iterator[Found]:
    for part in components(repetition, 2):
        yield from _cx(part)


@_each_repetition
def _xtn(repetition: str) -> Iterator[Found]:
    parts = components(repetition, 12)
    for contact in (parts[0], parts[3], " ".join(parts[4:7]), parts[11]):
        if "@" in contact or sum(map(str.isdigit, contact)) > 4:
            yield _CONTACTS, text(contact).strip()


@_each_repetition
def _xad(repetition: str) -> Iterator[Found]:
    street, other, city, _, postcode, _, _, district, county = components(repetition, 9)
    whole, name, number = [*street.split("&"), "", ""][:3]
    for part in map(_words, (whole, name and f"{number} {name}", other, city, postcode, district, county)):
        if part and telling.is_address(part):
            yield _ADDRESSES, part


@_each_repetition
def _xon(repetition: str) -> Iterator[Found]:
    parts = components(repetition, 10)
    if telling.is_organisation(name := text(parts[0]).strip()):
        yield _ORGANISATIONS, name
    yield from (*_cx(parts[2]), *_cx(parts[9]))


@_each_repetition
def _pl(repetition: str) -> Iterator[Found]:
    """Only the facility: wards, rooms and beds have names such as `ICU` and `2`."""
    yield from _xon(components(repetition, 4)[3].partition("&")[0])


@_each_repetition
def _born(repetition: str) -> Iterator[Found]:
    try:
        day = clock(repetition)[:10]
    except ValueError:
        return
    if len(day) == 10:
        yield _BIRTHS, day


@_each_repetition
def _guessed(repetition: str) -> Iterator[Found]:
    """A field of a Z-segment has no declared type, so only what has the shape of an identifier is taken."""
    if len(repetition) > _Z_FIELD_LENGTH:
        return
    lead = repetition.partition("^")[0]
    if _Z_ADDRESS.fullmatch(repetition):
        yield from _xad(repetition)
    elif name := _Z_NAME.fullmatch(repetition):
        code, meaning = repetition.upper().split("^")[:2]
        if name["id"]:
            yield from _xcn(repetition)
        elif not meaning.startswith(code):
            yield from _xpn(repetition)
    elif _Z_FULL_NAME.fullmatch(lead):
        yield _NAMES, lead
    elif _Z_NUMBER.fullmatch(lead):
        yield _NUMBERS, lead
    yield from ((_CONTACTS, contact) for contact in _Z_CONTACT.findall(repetition))


_TYPES: dict[str, Reader] = {
    "XPN": _xpn,
    "PN": _xpn,
    "XCN": _xcn,
    "CN": _xcn,
    "PPN": _xcn,
    "NDL": _ndl,
    "CX": _cx,
    "EI": _cx,
    "EIP": _eip,
    "XTN": _xtn,
    "TN": _xtn,
    "XAD": _xad,
    "AD": _xad,
    "XON": _xon,
    "HD": _xon,
    "PL": _pl,
    "own": _own_cx,
    "born": _born,
}
IDENTIFYING_TYPES = frozenset(_TYPES)

# For each segment, the numbers of its fields by data type.
_LAYOUTS = {
    "MSH": "HD 4 6, XON 22 23",
    "EVN": "XCN 5, HD 7",
    "PID": "own 2 3 4 19 20, CX 18 21, XPN 5 6 9, born 7, XAD 11 12 23, XTN 13 14 40",
    "PD1": "XON 3 14, XCN 4, CX 10",
    "MRG": "own 1 2 4, CX 3 5 6, XPN 7",
    "NK1": "XPN 2 26 30, XAD 4 32 38, XTN 5 6 31 40 41, CX 12 33 37, XON 13, born 16",
    "PV1": "PL 3 6 11 42 43, CX 5 19 50 54, XCN 7 8 9 17 52",
    "PV2": "PL 1, XCN 13, XON 23",
    "GT1": "CX 2 12 19 29, XPN 3 4 16 42 45, XAD 5 17 56, XTN 6 7 18 46, born 8, XON 21 51",
    "IN1": "CX 3 8 10 14 36 46 49 54, XON 4 9 11, XAD 5 19 44 52, XPN 6 16, XTN 7, born 18, XCN 30",
    "IN2": "CX 1 2 6 8 10 25 26 61, XCN 3, XPN 7 9 22 40 49 52, XTN 50 53 58 63 64, XON 69 70",
    "IN3": "CX 2, XCN 3 8 14 25, XPN 15, XTN 16 19",
    "ACC": "XAD 3 11, XCN 7, XPN 9, EI 13",
    "DB1": "CX 3",
    "PDA": "PL 2, XCN 5 8",
    "ROL": "XCN 4, XAD 11, XTN 12, PL 13, XON 14",
    "PRT": "XCN 5, XON 8, PL 9, EI 10 16 19 20 21, XAD 14, XTN 15",
    "PRD": "XPN 2, XAD 3 11, PL 4 12, XTN 5 13, CX 7, XON 10",
    "CTD": "XPN 2, XAD 3, PL 4, XTN 5, CX 7",
    "CON": "EI 4, XPN 24",
    "DG1": "XCN 16",
    "PR1": "XCN 8 11 12, PL 23",
    "IAM": "XPN 14, XCN 18 21 23 25, XON 19 28 29 30",
    "FT1": "PL 16, XCN 20 21 24, EI 23, CX 30 38 39, XON 32 33",
    "BLG": "CX 3",
    "ABS": "XCN 1 5 8",
    "DRG": "XPN 12",
    "AUT": "EI 6, XON 23, XCN 24, XTN 27",
    "RF1": "EI 6 11, XON 19, XCN 20, XTN 23",
    "ORC": "EI 2 3 4, EIP 8, CX 33, XCN 10 11 12 19, PL 13, XTN 14 23, XON 21, XAD 22 24",
    "OBR": "EI 2 3, XCN 10 16 28, XTN 17, CX 18 20 53, EIP 29 54, NDL 32 33 34 35",
    "OBX": "XCN 16 25, EI 18, XON 23, XAD 24",
    "NTE": "XCN 5",
    "SPM": "EIP 2 3, CX 30 31",
    "SAC": "EI 1 2 3 4",
    "TXA": "XCN 5 9 10 11 22 23, EI 12 13 14 15",
    "RXO": "XCN 14 15, XAD 33 35, PL 34, XTN 36",
    "RXE": "XCN 13 14, EI 15, XAD 41 43, PL 42, XTN 45",
    "RXD": "EI 7 18, XCN 10, XAD 31, XTN 34",
    "RXG": "XAD 28 30, PL 29",
    "TQ2": "EI 3 4 5",
    "RXA": "XCN 10, PL 11 27, EI 15, XAD 28",
    "SCH": "EI 1 2 23 24 26 27, XCN 12 16 20, XTN 13 17 21, XAD 14 18, PL 15 19 22",
    "AIP": "XCN 3",
    "AIL": "PL 3",
}
_FIELDS = {
    name: sorted(
        (int(number), _TYPES[kind]) for kind, *numbers in map(str.split, layout.split(",")) for number in numbers
    )
    for name, layout in _LAYOUTS.items()
}


def identity(segments: list[Segment]) -> Identity:
    found: list[Found] = []
    for segment in segments:
        name, length = segment[0], len(segment) - len(ABSENT)
        for number, read in _FIELDS.get(name, ()):
            if number >= length:
                break
            if segment[number]:
                found += read(segment[number])
        if name == "OBX":
            if segment[2] in _TYPES:
                found += _TYPES[segment[2]](segment[5])
        elif name not in SEGMENTS:
            found += [each for field in segment[1:] if field for each in _guessed(field)]
    columns: list[list[str]] = [[], [], [], [], [], [], []]
    for column, value in found:
        columns[column].append(value)
    return Identity(*map(tuple, columns))
