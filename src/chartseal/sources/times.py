"""Times as `chartseal.record` holds them: the wall clock, without its UTC offset, as precise as the source."""

import re
from datetime import datetime
from functools import lru_cache

_ISO = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?[.\d]*(?:Z|[+-][:\d]+)?)?)?)?", re.ASCII)
_PLAUSIBLE_YEARS = range(1850, 2099)


@lru_cache(1024)
def wall_clock(text: str) -> str:
    """Read an ISO 8601 time or raise `ValueError`. A placeholder such as 9999-12-31 is an unknown time."""
    if not text:
        return ""
    match = _ISO.fullmatch(text)
    if not match:
        raise ValueError
    year, month, day, hour, minute, second = match.groups()
    if int(year) not in _PLAUSIBLE_YEARS:
        return ""
    if hour:
        text = f"{text[:10]}T{hour}:{minute}:{'59' if second == '60' else second or '00'}"
    datetime.fromisoformat(text if day else f"{year}-{month or '01'}-01")
    return text
