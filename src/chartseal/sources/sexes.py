"""The administrative sex, as HL7's tables and hospitals' own columns spell it. Anything else is unknown."""

import unicodedata
from functools import lru_cache

from chartseal.record import Sex

_SPELLINGS: dict[Sex, str] = {
    "female": "f w female woman weiblich frau femenino mujer",
    "male": "m male man männlich maennlich mann masculino hombre varón",
    # HL7v2's A is ambiguous, and CDA's UN undifferentiated.
    "other": "o a d un other divers diverse otro",
}
_SEXES = {spelling: sex for sex, spellings in _SPELLINGS.items() for spelling in spellings.split()}


@lru_cache(64)
def read(written: str) -> Sex:
    return _SEXES.get(unicodedata.normalize("NFKC", written).lower().strip(". "), "")
