"""Record numbers, telephone numbers and internet addresses."""

import re

from chartseal.text.labels import Finding
from chartseal.text.rules.rule import Rule, has_unit, is_whole, labelled

_NUMBER_WORD = r"(?:number|num|no|nr|nummer|numero|id|#)"
# These name an identifier by themselves.
_ID_CUE = (
    r"mrn|ssn|npi|dea|nhs|chi|gmc|nmc|mbi|hicn|csn|fin|urn|uhid|vin|iban|id|identifier|acct|accession|medicare|medicaid"
    r"|passport|kvnr|svnr|lanr|bsnr|pid|piz|ahv|nhc|nass|nuss|cipa?|dni|nie|nif|curp|no\s?col|episodio|colegiado|expediente"
    r"|\w*(?:fall|patienten|versicherten|versicherungs|aufnahme|auftrags|befund|eingangs|einsatz|akten|personal|serien)"
    r"-?(?:nummer|nr|zahl|zeichen|id)"
)
# These do so only before `number`, `no.` or `#`.
_NUMBERED = (
    r"record|rec|mr|chart|case|account|member|policy|group|claim|licen[cs]e|serial|specimen|order|hospital|unit|patient|pt"
    r"|encounter|visit|badge|security|insurance|subscriber|plan|certificate|ref|reference|auth|authorization|employee"
    r"|fall|pat|vers|sv|histo|op|historia"
)
_PHONE_CUE = (
    r"(?:tele)?phone|tel|telefon|telefono|telf?|tfno?|tlfn?o?|fax|telefax|ph|cell|mobile?|movil|handy|funk|pager|pgr|beeper"
    r"|bleep|blp|ext|extension|durchwahl|dect|rufnummer|callback"
)
_LINK = rf"[\s.:#=-]{{0,4}}(?:{_NUMBER_WORD}[\s.:#=]{{0,4}})?(?:(?:is|was|ist|lautet|es)[\s:]{{1,2}})?"
_VALUE = r"(?:[a-z]{1,6}[-/]?){0,2}\d[a-z\d]*(?:[-/._][a-z\d]+)*"
_GROUPS = r"(?: \d{2,8}\b){0,4}"
_DIALLED = r"[+(]{0,2}\d(?:[ ()/.-]{0,3}\d){2,16}"
_EXTENSION = r"(?:,? ?(?:x|ext\.?) ?\d{1,5})?"
_PUBLIC_CODE = re.compile(rb"(?i)(?:rs|nct|nm_?|np_?|isrctn|cosm|enst?g?|pmc|chr|ec|iso)-?\d|[acgt]\d{4,5}[acgt]\b")
_DOSE_SERIES = re.compile(rb"(?:\d*[05]0\D+){2,}\d*[05]0")


def _digits(plain: bytes, start: int, end: int) -> int:
    return len(re.sub(rb"\D", b"", plain[start:end]))


def _is_cued(plain: bytes, start: int, end: int) -> bool:
    return _digits(plain, start, end) >= 3 and end - start >= 4 and not has_unit(plain, end)


def _is_cued_phone(plain: bytes, start: int, end: int) -> bool:
    """`ph 7.35`, `cell 1200/ul` and `ext 120` are readings."""
    found = plain[start:end]
    return _digits(plain, start, end) >= 4 and not (
        re.match(rb"\d{1,2}[./]\d{1,3}\b(?![./-]\d)|\d\.\d+[/-]|\d{1,3}[/-]\d{1,3}$", found) or has_unit(plain, end)
    )


def _is_phone(plain: bytes, start: int, end: int) -> bool:
    return (
        not plain[max(0, start - 1) : start].isdigit()
        and not plain[end : end + 1].isdigit()
        and not has_unit(plain, end)
        and not _DOSE_SERIES.fullmatch(plain, start, end)
    )


def _is_long_phone(plain: bytes, start: int, end: int) -> bool:
    """Nine digits or more that are not a row of clock times, readings or a date."""
    found = plain[start:end]
    return (
        _digits(plain, start, end) >= 9
        and not re.match(
            rb"\d\d[./-]\d\d[./-]\d{2,4}\b(?![.-])|\d\d/\d{4}\b|(?:[012]\d[0134][05]\b\W*){2}|\+\d\.", found
        )
        and is_whole(plain, start, end)
    )


def _read_spanish_phone(plain: bytes, start: int, end: int, language: str) -> list[Finding]:
    return [Finding(start, end, "PHONE")] if language == "es" and _is_phone(plain, start, end) else []


def _is_code(plain: bytes, start: int, end: int) -> bool:
    return not _PUBLIC_CODE.match(plain, start) and is_whole(plain, start, end)


RULES = (
    Rule(r"([\w\x80-\xff][\w\x80-\xff.%+'-]*@[\w\x80-\xff-]+(?:\.[\w\x80-\xff-]+)*\.[a-z][a-z]+)", labelled("EMAIL")),
    Rule(
        r"""\b((?:(?:https?|ftp)://|www\.)[^\s<>"]*[^\s<>".,;:!?)\]']"""
        r"|[a-z\d][a-z\d.-]+\.(?:com|org|edu|gov)\b(?:/[\w/.?=&%-]*\w)?)",
        labelled("URL"),
    ),
    Rule(
        r"\b((?:25[0-5]|2[0-4]\d|1?\d\d)(?:\.(?:25[0-5]|2[0-4]\d|1?\d?\d)){3}"
        r"|[\da-f]{4}(?:::?[\da-f]{1,4}){3,7}|[\da-f]{2}(?::[\da-f]{2}){5})\b",
        labelled("IP_ADDRESS", is_whole),
    ),
    Rule(
        rf"((?:\+?1[-. ])?(?:\(\d{{3}}\)\s?\d{{3}}[-. ]|\d{{3}}[-.]\n?\d{{3}}[-.]|\d{{3}}\s\d{{3}}[- ])"
        rf"\n?\d{{4}}{_EXTENSION})",
        labelled("PHONE", _is_phone),
    ),
    Rule(r"(?:^|[^\w.,/:-]|\D:)((?:\+ ?|\(?0|\(0 )\d(?:[ ()/-]{0,3}\d){7,15})", labelled("PHONE", _is_long_phone)),
    Rule(r"(?:^|[^\w.,/-])([6-9]\d\d(?: \d{3} \d{3}|(?: \d\d){3}))\b", _read_spanish_phone),
    Rule(rf"\b(?:{_PHONE_CUE}){_LINK}({_DIALLED}{_EXTENSION})", labelled("PHONE", _is_cued_phone)),
    Rule(
        rf"\b(?:{_ID_CUE}|(?:{_NUMBERED})\.?[\s-]?{_NUMBER_WORD}|medical\srecord|s/n){_LINK}({_VALUE}{_GROUPS})",
        labelled("ID", _is_cued),
    ),
    Rule(
        r"\b(\d{3,4}-(?:\d\d|\d{4})-\d{3,5}|\d{3}-\d{3}-\d{3}|"
        r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d{4}(?:[ -]\d{4}){3}|756\.\d{4}\.\d{4}\.\d\d"
        r"|(?-i:[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){1}(?: ?\d{4}){2,5}(?: ?\d{1,3})?))\b",
        labelled("ID", _is_phone),
    ),
    Rule(
        r"\b((?:(?:[a-z]{1,5}-){0,2}[a-z]{1,5}-?(?:\d{2,4}-){0,2}\d{5,}|\d{7,})[a-z\d]*(?:-[a-z\d]+)*)\b",
        labelled("ID", _is_code),
    ),
)

WIDE_RULES = (Rule(r"\b([a-z]*\d{4}[a-z\d]*|\d{3}-\d{4})\b", labelled("ID", _is_code)),)
