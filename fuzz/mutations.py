"""Changes that keep most of a format's structure, so that an input reaches the code behind the parser."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

PLANTED = "Quillfeather"
"""A made-up name. It goes into inputs, and must never come out in a message."""

_TEXTS = (
    *(
        "",
        " ",
        '""',
        "0",
        "-1",
        "1e99",
        "1e400",
        "1E-400",
        "1e+05",
        "NaN",
        "Infinity",
        "9" * 19,
        "9" * 5000,
        "²",
        "٣",
        "1,200",
    ),
    *("0000", "1850", "2098-12-31", "9999-12-31", "2021-02-30", "2021-03", "2021-03-14T24:00:00Z", "01/02/2024"),
    *("0001-01-01T00:00:00+14:00", "20210314", "202103142400", "00010101000000+1400", "20210314093060", "20211314"),
    *(
        "#",
        "|",
        "/",
        "?",
        "%",
        "Patient/",
        "Patient?identifier=",
        "urn:uuid:",
        "../x",
        "\\",
        "\0",
        "\n",
        "\ud800",
        "İß",
    ),
    *("{\\rtf1 \\u-9?\\'zz}", "<html><p>", "<ClinicalDocument>", "text/plain; charset=utf-7", "=1+1", "A" * 64),
    *(PLANTED, PLANTED, f"{PLANTED}/1", f"{PLANTED} " * 30),
)
_RUNS = ("a", "1", " ", "A ", "Aa", "1,", "a.", "^", "~", "&", "\\", "/A", "#", "<", "[", "{", '"', "\n")
_RUN_LENGTH = 20_000
_JSON_VALUES = (None, True, 0, -1, 1.5, 1e308, 10**30, [], {}, [None], [[]], [{}])


class Dice(random.Random):
    def __init__(self, seed: int, donors: Sequence[bytes]) -> None:
        super().__init__(seed)
        self._donors = donors

    def donor(self) -> bytes:
        """Another sample, to take parts from."""
        return self.choice(self._donors)

    def text(self) -> str:
        """A value at the edge of some type, or a long run, on which a pattern that backtracks takes seconds."""
        return self.choice(_RUNS) * _RUN_LENGTH + "!" if self.random() < 0.03 else self.choice(_TEXTS)

    def bytes(self) -> bytes:
        return self.text().encode(errors="surrogatepass")


def raw(data: bytes, dice: Dice) -> bytes:
    start = dice.randrange(len(data) + 1)
    end = start + dice.choice((0, 1, 1, 2, 8, len(data)))
    return data[:start] + dice.choice((b"", dice.randbytes(1), dice.randbytes(4), dice.bytes())) + data[end:]


def separated(data: bytes, dice: Dice, marks: Sequence[bytes], words: Sequence[bytes] = ()) -> bytes:
    """Text that `marks` divide, the outermost first. One piece is dropped, doubled, moved or replaced."""

    def changed(whole: bytes, donor: bytes, mark: bytes, *inner: bytes) -> bytes:
        pieces, others = whole.split(mark), donor.split(mark)
        if dice.random() < 0.2 and len(inner) < len(marks) - 1:
            pieces += [b""] * dice.randrange(1, 20)
        at = dice.randrange(len(pieces))
        alike = [other for other in others if other[:3] == pieces[at][:3]] or others[at : at + 1] or others
        if inner and dice.random() < (0.8 if mark == marks[0] else 0.4):
            pieces[at] = changed(pieces[at], dice.choice(alike), *inner)
        else:
            value = dice.choice(words) if words and dice.random() < 0.6 else dice.bytes()
            if dice.random() < 0.25:  # Most fields of most samples are empty, so one at a time would take too long.
                return mark.join(piece if piece and dice.random() < 0.8 else value for piece in pieces)
            own, other = pieces[at], dice.choice(others)
            options = ([], [own, own], [own, other], [dice.choice(alike)], [value], [value], [value], [own + value])
            pieces[at : at + 1] = dice.choice(options)
        return mark.join(pieces)

    return changed(data, dice.donor(), *marks)


def json_document(data: bytes, dice: Dice) -> bytes:
    """One value is removed, wrapped, replaced by an odd one, or taken from a donor."""
    try:
        root, donor = [json.loads(data)], [json.loads(dice.choice(dice.donor().splitlines()))]
        places, gifts = list(_places(root)), list(_places(donor))
    except (ValueError, IndexError, RecursionError):
        return raw(data, dice)
    (parent, key), (giver, name) = dice.choice(places), dice.choice(gifts)
    old, choice = parent[key], dice.random()
    if choice < 0.1 and parent is not root:
        del parent[key]
    elif choice < 0.3 and isinstance(old, dict):
        old[dice.choice((str(name), str(name), PLANTED))] = giver[name]
    elif choice < 0.45:
        parent[key] = dice.choice([holder[own] for holder, own in gifts if own == key] or [giver[name]])
    elif choice < 0.6:
        parent[key] = dice.choice((*_JSON_VALUES, [old], [old, old], {str(key): old}))
    else:
        parent, key = dice.choice([(p, k) for p, k in places if not isinstance(p[k], dict | list)] or places)
        numeric = isinstance(parent[key], int | float)
        parent[key] = dice.choice((0, -1, 1e308, 1e-320, 2**31, 10**400)) if numeric else dice.text()
    return json.dumps(root[0]).encode()


def json_lines(data: bytes, dice: Dice) -> bytes:
    lines = data.splitlines() or [b""]
    at = dice.randrange(len(lines))
    lines[at] = json_document(lines[at], dice)
    return b"".join(line + b"\n" for line in lines)


def markup(data: bytes, dice: Dice) -> bytes:
    """XML or HTML: an attribute or a text is replaced, or an element is dropped, doubled or nested deeply."""
    if dice.random() < 0.6 and (values := list(re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]+', data))):
        found = dice.choice(values)
        new = dice.choice((dice.bytes(), dice.choice(values)[0]))
    elif elements := list(re.finditer(rb"(?s)(?=(<([\w:]+)[^<>]*?(?:/>|>.{0,999}?</\2>)))", data[:20_000])):
        element = dice.choice(elements)
        depth, whole, name = dice.choice((1, 50, 3000)), element[1], element[2]
        new = dice.choice((b"", whole * 2, dice.choice(elements)[1], b"<%s>" % name * depth + b"</%s>" % name * depth))
        return data[: element.start(1)] + new + data[element.end(1) :]
    else:
        return raw(data, dice)
    return data[: found.start()] + new + data[found.end() :]


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
