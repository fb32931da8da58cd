"""Where a person lives, no finer than NUTS-2 or a US state. Only values on a fixed list can come out."""

import re
from collections.abc import Sequence
from functools import cache

import iso3166

from chartseal.errors import InputError

MISSING = "missing"

# The Census Bureau's regions.
_US = {
    "Northeast": "CT Connecticut, ME Maine, MA Massachusetts, NH New Hampshire, RI Rhode Island, VT Vermont, "
    "NJ New Jersey, NY New York, PA Pennsylvania",
    "Midwest": "IL Illinois, IN Indiana, MI Michigan, OH Ohio, WI Wisconsin, IA Iowa, KS Kansas, MN Minnesota, "
    "MO Missouri, NE Nebraska, ND North Dakota, SD South Dakota",
    "South": "DE Delaware, DC District of Columbia, FL Florida, GA Georgia, MD Maryland, NC North Carolina, "
    "SC South Carolina, VA Virginia, WV West Virginia, AL Alabama, KY Kentucky, MS Mississippi, TN Tennessee, "
    "AR Arkansas, LA Louisiana, OK Oklahoma, TX Texas",
    "West": "AZ Arizona, CO Colorado, ID Idaho, MT Montana, NV Nevada, NM New Mexico, UT Utah, WY Wyoming, AK Alaska, "
    "CA California, HI Hawaii, OR Oregon, WA Washington",
    "Territories": "PR Puerto Rico, GU Guam, VI Virgin Islands, AS American Samoa, MP Northern Mariana Islands",
}
_US_REGIONS = {f"US-{state[:2]}": f"US-{region}" for region, states in _US.items() for state in states.split(", ")}
_US_STATES = {
    name.upper(): f"US-{state[:2]}"
    for states in _US.values()
    for state in states.split(", ")
    for name in (state[:2], state[3:], f"US-{state[:2]}")
}
_COUNTRY_NAMES = {
    "UNITED STATES": "US",
    "U.S.": "US",
    "U.S.A.": "US",
    "UK": "GB",
    "UNITED KINGDOM": "GB",
    "D": "DE",
    "DEUTSCHLAND": "DE",
    "ÖSTERREICH": "AT",
    "SCHWEIZ": "CH",
    "ESPAÑA": "ES",
    "NEDERLAND": "NL",
    "ITALIA": "IT",
}
# Countries that use both orders, such as Canada, or that put the year first, are left out.
_DAY_FIRST = dict.fromkeys(("US", "PR", "GU", "VI", "AS", "MP"), False) | dict.fromkeys(
    "AR AT AU BE BR CH CL CO CY CZ DE DK ES FI FR GB GR IE IL IN IT LU MT MX NL NO NZ PL PT RO SG SK".split(),  # noqa: SIM905
    True,
)
_NUTS_COUNTRIES = {"EL": "GR", "UK": "GB"}
_NUTS3 = re.compile(r"[A-Z]{2}[0-9A-Z]{3}")


def region(country: str, state: str, postcode: str, jurisdiction: str, postcode_tables: Sequence[str]) -> str:
    """An address that names no country is in the controller's."""
    code = _country(country, jurisdiction)
    if not code or not (country.strip() or state or postcode):
        return MISSING
    if code == "US":
        return _US_STATES.get(state.strip().upper(), code)
    table, plain = _nuts2(tuple(postcode_tables)), _plain(postcode)
    # Where postcodes end in letters, as Dutch ones do, Eurostat may list only the digits.
    return table.get((code, plain)) or table.get((code, re.sub(r"[A-Z]+$", "", plain))) or code


def day_first(country: str, jurisdiction: str) -> bool | None:
    """Whether 03/04/2020 is in April, where the controller's country and the patient's have one settled custom."""
    customs = {_DAY_FIRST.get(code) for code in (jurisdiction, _country(country, jurisdiction))}
    return customs.pop() if len(customs) == 1 else None


def path(value: str) -> list[str]:
    """A region and those that hold it: `DE21`, `DE2`, `DE`, `*`."""
    country = _NUTS_COUNTRIES.get(value[:2], value[:2])
    if value in _US_REGIONS:
        return [value, _US_REGIONS[value], country, "*"]
    return [value, value[:3], country, "*"] if len(value) == 4 else [value, value, value, "*"]


def _country(name: str, jurisdiction: str) -> str:
    name = name.strip().upper()
    known = iso3166.countries.get(_COUNTRY_NAMES.get(name, name) or jurisdiction, None)
    return str(known.alpha2) if known else ""


@cache
def _nuts2(paths: tuple[str, ...]) -> dict[tuple[str, str], str]:
    table: dict[tuple[str, str], str] = {}
    for name in paths:
        from chartseal.tables import read_table

        for row in read_table(name, ["nuts3", "code"]).to_pylist():
            nuts3 = _plain(row["nuts3"])
            if not _NUTS3.fullmatch(nuts3):
                raise InputError(f"{name}: the NUTS3 column holds something other than codes such as DE212.")
            table.setdefault((_NUTS_COUNTRIES.get(nuts3[:2], nuts3[:2]), _plain(row["code"])), nuts3[:4])
    return table


def _plain(code: str) -> str:
    """Eurostat wraps its cells in single quotes, and addresses add spaces or a prefix such as `D-`."""
    return re.sub(r"^[A-Z]{1,2}-|[\W_]", "", code.strip().upper())
