"""Postal addresses and named hospitals. Five digits are a postcode only beside a street, a state or a heading."""

import re

from chartseal.text import wordlists
from chartseal.text.rules.rule import Rule, has_unit, labelled

_WORD = r"(?-i:[A-Z][A-Za-z'.-]+)"
_TOWN = rf"{_WORD}(?: {_WORD}){{0,2}}"
_STATE = (
    r"(?-i:A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|P[AR]|RI|S[CD]|T[NX]|UT|V[AT]"
    r"|W[AIVY])"
)
_US_SUFFIX = (
    r"(?:street|avenue|road|boulevard|lane|parkway|highway|terrace|crescent|blvd|pkwy|hwy|ave|rd"
    r"|(?-i:St|Dr|Ln|Ct|Pl|Cir|Way|Drive|Court|Place|Circle|Trail|Close|Square))\b"
)
_FLAT = r"(?:\.?,? (?:(?:apt|apartment|suite|ste|unit|flat)\.? ?#?|#)[a-z]?\d{0,5}[a-z]?\b)?"
_US_STREET = (
    rf"\d{{1,6}}[a-z]? (?:[NSEW]\.? )?(?:(?:(?-i:[A-Z][A-Za-z'-]+)|\d+(?:st|nd|rd|th))\s){{1,3}}{_US_SUFFIX}"
    rf"(?: (?-i:[NS][EW]))?{_FLAT}"
)
_HOUSE = r"\d{1,4}(?: ?[a-h]\b)?(?:[-/]\d{1,3}){0,2}"
_DE_SUFFIX = r"(?:stras?se|str\.?|gasse|allee|platz|weg|damm|ufer|chaussee)"
_DE_STREET = rf"(?:(?-i:[A-Z][a-z]+er) {_DE_SUFFIX}|[a-z]{{2}}[a-z-]+{_DE_SUFFIX}) ?{_HOUSE}"
_DE_TOWN = (
    r"(?:(?:bad|sankt|st\.|neu|alt) )?[a-z][a-z-]+"
    r"(?: (?:am|an der|im|in der|ob der|bei|a\. ?d\.) (?-i:[A-Z][a-z]+)| \((?-i:[A-Z][A-Za-z]+)\))?"
)
_DE_POSTAL = rf"(?:,\s{{0,2}}|\s{{1,2}})(?:in )?(?:[dach]{{1,2}}-)?\d{{4,5}} {_DE_TOWN}"
_ES_STREET = (
    r"(?:c/\.?|(?:calle|avenida|avda|av|paseo|plaza|pza|carretera|ctra|camino|ronda|travesia|carrer)\b[./]?) ?"
    rf"(?:(?:del?|la|las|los|el) )*{_WORD}(?: (?:del?|la|las|los|y|{_WORD})){{0,6}},? (?:no\.? ?)?(?:\d{{1,4}}\b|s/n)"
)
_GENERIC = re.compile(rb"outside|local|referring|receiving|another|previous|prior|recent|brief|day|acute|psychiatric")
_TOPIC = re.compile(rb"(?i)\s(?:course|day|stay|medic|admission|discharge|follow|problem|visit|summary|anxiety|bed)")
_HEADING = r"\b(?:anschrift|adresse|wohnanschrift|wohnort|wohnhaft(?: in)?|address|domicilio|direccion)"


def _is_street(plain: bytes, start: int, end: int) -> bool:
    """`Zugangsweg 2` and `Arbeitsplatz 3` end like streets."""
    name = plain[start:end].lower()
    clinical = (
        b"zugangs",
        b"arbeits",
        b"atem",
        b"harn",
        b"gallen",
        b"heim",
        b"pflege",
        b"therapie",
        b"reha",
        b"hinweg",
    )
    return not name.startswith(clinical) and not has_unit(plain, end)


def _is_us_street(plain: bytes, start: int, end: int) -> bool:
    """In `at 1400 Called Dr Lee`, the last word is no street."""
    return not (plain.endswith((b" Dr", b" St"), start, end) and plain[end : end + 3].lstrip(b". ")[:1].isupper())


def _is_hospital(plain: bytes, start: int, end: int) -> bool:
    first = plain[start:end].split()[0].lower()
    return first not in wordlists.function_words() and not _GENERIC.fullmatch(first) and not _TOPIC.match(plain, end)


_street, _hospital = labelled("STREET_ADDRESS", _is_street), labelled("ORGANIZATION", _is_hospital)

RULES = (
    Rule(
        rf"\b({_US_STREET}(?:\.?,?\s{_TOWN},? {_STATE}\b(?: \d{{5}}(?:-\d{{4}})?)?)?)",
        labelled("STREET_ADDRESS", _is_us_street),
    ),
    Rule(rf"\b({_WORD},? {_STATE},? {{1,2}}\d{{5}}(?:-\d{{4}})?)\b", _street),
    Rule(r"\b((?:p\.? ?o\.? box|postfach|apartado(?: de correos)?) \d[\d ]{0,8}\d)", _street),
    Rule(rf"\b({_DE_STREET}(?:{_DE_POSTAL})?)", _street),
    Rule(rf"{_HEADING}\s?:?\s{{1,3}}([a-z][a-z\d.' -]{{1,50}} ?{_HOUSE}{_DE_POSTAL})", labelled("STREET_ADDRESS")),
    Rule(rf"\b({_ES_STREET})", _street),
    Rule(
        r"\b((?-i:[A-Z][A-Za-z'-]+ (?:Hospitals?|Medical Cent(?:er|re)|Infirmary)))\b",
        lambda plain, start, end, language: _hospital(plain, start, end, language) if language == "en" else [],
    ),
    Rule(
        r"\b(?:zip(?: ?code)?|post(?:al)? ?code|plz|codigo postal|c\.?p)[.:\s]{1,3}(\d{4,5}(?:-\d{4})?)\b",
        labelled("ZIPCODE"),
    ),
    Rule(
        r"\b((?-i:[A-PR-UWYZ][A-HK-Y]?\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d))\b",
        labelled("ZIPCODE", _is_street),
    ),
)
