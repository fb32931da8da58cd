from collections import defaultdict
from datetime import date, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from chartseal.deid import dates, profiles
from chartseal.deid.fields import allow_list
from chartseal.deid.ids import row_keys
from chartseal.deid.rollup import roll_up
from chartseal.omop.parquet import schemas
from chartseal.workspace import Keys
from chartseal.workspace.policy import Risk

KEYS = Keys({"dates": b"d" * 32, "ids": b"i" * 32}, {})
OFFSETS = st.integers(-365, 365)


def test_offsets_fill_their_range_and_are_never_zero():
    seen = {dates.offset(KEYS, b"%d" % number) for number in range(20_000)}
    assert seen == set(range(-365, 366)) - {0}


@given(
    st.datetimes(min_value=datetime(1900, 1, 1), max_value=datetime(2098, 1, 1)),
    OFFSETS,
    st.sampled_from([4, 7, 10, 19]),
)
def test_a_shift_keeps_the_precision_and_the_time_of_day(moment, days, length):
    time = moment.isoformat(timespec="seconds")[:length]
    shifted = dates.shift(time, days)
    assert (len(shifted), shifted[10:]) == (length, time[10:])
    if length >= 10:
        assert date.fromisoformat(shifted[:10]) - moment.date() == timedelta(days)


@given(st.integers(0, 3000), st.integers(0, 3000), st.integers(0, 3000), OFFSETS.filter(bool))
def test_the_offsets_left_are_those_that_fit_the_window(before, span, after, days):
    start = date(2000, 1, 1)
    first, last, end = (start + timedelta(at) for at in (before, before + span, before + span + after))
    fitting = [
        o for o in range(-365, 366) if o and start <= first + timedelta(days - o) and last + timedelta(days - o) <= end
    ]
    assert dates.offsets_left(first + timedelta(days), last + timedelta(days), (start, end)) == len(fitting)


def test_row_keys_are_distinct_positive_32_bit_integers():
    made = row_keys(KEYS, "DLA-1", "rows", [*range(100_000), 2**31 - 2])
    assert len(set(made)) == len(made)
    assert 0 < min(made) < max(made) < 2**31
    assert made[:10] != sorted(made[:10])


def test_the_allow_list_names_only_cdm_columns_and_none_that_identify():
    for table, columns in allow_list().columns.items():
        assert columns <= set(schemas()[table].names)
        assert not columns & {
            "provider_id",
            "care_site_id",
            "birth_datetime",
            "zip",
            "person_source_value",
            "lot_number",
        }


PEOPLE = st.lists(
    st.tuples(
        st.integers(1900, 2028).map(str) | st.just("missing"),
        st.sampled_from(["female", "male"]),
        st.sampled_from(["US-MA", "US-NY", "US-TX", "DE21", "DE", "missing"]),
        st.sampled_from("abcd"),
    ),
    min_size=1,
    max_size=60,
)


def assigned(people, earlier, year, text_ships):
    values = [dict(zip(("age", "sex", "region"), person, strict=False)) for person in people]
    return profiles.assign(values, [person[3] for person in people], earlier, Risk(k=4, l=2), year, text_ships).people


@given(PEOPLE, PEOPLE, st.integers(2027, 2045), st.booleans())
def test_profiles_meet_k_and_l_and_never_get_finer(first, added, year, text_ships):
    before = assigned(first, [None] * len(first), 2027, False)
    after = assigned(first + added, [each and each.profile for each in before] + [None] * len(added), year, text_ships)
    classes = defaultdict(list)
    for each in filter(None, after):
        classes[tuple(each.labels.values())].append(each.sensitive)
    assert all(len(members) >= 4 and len(set(members)) >= 2 for members in classes.values())
    for old, new in zip(before, after, strict=False):
        assert not (old and new) or all(new.profile[qi][1] >= old.profile[qi][1] for qi in old.profile)


@given(st.integers(1890, 2028), st.integers(2027, 2060), st.integers(0, 3))
def test_an_age_band_is_true_five_years_wide_and_shows_nobody_over_89(born, year, level):
    label = profiles._path("age", str(born), year)[level]
    first, last = profiles._birth_years(label)
    assert (first or 0) <= born <= last
    assert first is None or (last - first >= 4 and year + 1 - first <= 89)
    assert year + 1 - profiles.year_of_birth(label, year, year) <= 89


@given(st.dictionaries(st.text("ab", min_size=1, max_size=4), st.sets(st.integers(0, 9), min_size=1, max_size=5)))
def test_the_roll_up_is_true_sufficient_and_drops_only_what_it_must(carriers):
    """A code's prefixes are its ancestors."""

    def prefixes(code):
        return {code[:length]: length for length in range(1, len(code) + 1)}

    labels = roll_up(carriers, str, prefixes, 4)
    people = defaultdict(set)
    for code, label in labels.items():
        people[label] |= carriers[code]
        assert label is None or label in prefixes(code)
        assert len(carriers[code]) < 4 or label == code
    assert all(len(each) >= 4 for label, each in people.items() if label)
    for code in (code for code, label in labels.items() if label is None):
        for label in prefixes(code):
            movable = [
                each
                for other, each in carriers.items()
                if other.startswith(label) and (len(each) < 4 or other == label)
            ]
            assert len(set().union(*movable)) < 4
