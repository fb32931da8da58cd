"""What every client and server here agrees on: which hosts are this machine, and how long to wait when told to."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Only such traffic may go without TLS. No name is looked up: that is a connection, and its answer can change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds or a date (RFC 9110 section 10.2.3). A date is compared with the server's clock, not with ours."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    then, now = _seconds(value), _seconds(headers.get("date", ""))
    return None if then is None else max(0.0, then - (now or time.time()))


def _seconds(http_date: str) -> int | None:
    parsed = parsedate_tz(http_date)
    return mktime_tz(parsed) if parsed and 1970 <= parsed[0] <= 9999 else None
