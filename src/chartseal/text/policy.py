"""Turn a document's options into the labels and roles that are replaced. Controls that disagree are an error."""

from collections.abc import Collection
from dataclasses import dataclass

from chartseal.errors import InputError
from chartseal.text.document import ClinicalPrivacyOptions
from chartseal.text.labels import CATEGORY_LABELS, PROFILES, SURROGATES, Finding
from chartseal.text.language import parse_tag
from chartseal.text.normalise import is_strings

METHODS = ("mask", "remove", "replace", "hash", "shift_dates")
ROLES = frozenset({"patient", "clinician"})
_TEN_YEARS = 3653


@dataclass(frozen=True)
class Policy:
    labels: frozenset[str]
    roles: frozenset[str]
    fewer_categories: bool
    language: str | None
    region: str | None

    @property
    def narrowed(self) -> bool:
        return self.fewer_categories or self.roles != ROLES

    def selects(self, finding: Finding) -> bool:
        """A name whose role is unknown is always selected."""
        if finding.detector == "marked" or finding.label == "DIAGNOSIS":
            return True
        if finding.label == "PERSON" and finding.role in ROLES - self.roles:
            return False
        # What the record itself names is an identifier under either profile.
        return finding.label in self.labels or (finding.detector == "known" and not self.fewer_categories)


def resolve(options: ClinicalPrivacyOptions) -> Policy:
    if not isinstance(options, ClinicalPrivacyOptions):
        raise InputError("options takes a ClinicalPrivacyOptions.")
    _one_of("profile", [options.profile], PROFILES)
    _one_of("method", [options.method], METHODS)
    default = PROFILES[options.profile]
    categories = default if options.redact_categories is None else options.redact_categories
    categories = _one_of("redact_categories", categories, CATEGORY_LABELS)
    roles = _one_of("redact_roles", ROLES if options.redact_roles is None else options.redact_roles, ROLES)
    if not categories or not roles:
        raise InputError("redact_categories and redact_roles cannot be empty. Leave them out to use the profile's own.")
    fewer_categories = not default <= categories
    if options.method == "shift_dates":
        days = options.date_shift_days
        if not isinstance(days, int) or isinstance(days, bool) or not 0 < abs(days) <= _TEN_YEARS:
            raise InputError("shift_dates needs date_shift_days: a whole number of days, not 0, within ten years.")
        categories |= {"dates", "date_of_birth"}
    elif options.date_shift_days is not None:
        raise InputError("date_shift_days has no effect unless the method is shift_dates.")
    labels = frozenset(label for category in categories for label in CATEGORY_LABELS[category])
    if not is_strings(options.keep_terms):
        raise InputError("keep_terms takes a list of strings.")
    if clash := labels & _one_of("keep_labels", options.keep_labels, SURROGATES):
        raise InputError(
            f"keep_labels names {', '.join(sorted(clash))}, which a selected category redacts. "
            "Take that category out of redact_categories."
        )
    return Policy(labels, roles, fewer_categories, *_language(options))


def _one_of(option: str, values: Collection[str], allowed: Collection[str]) -> frozenset[str]:
    if not is_strings(values) or not all(value in allowed for value in values):
        raise InputError(f"{option} takes only: {', '.join(sorted(allowed))}.")
    return frozenset(values)


def _language(options: ClinicalPrivacyOptions) -> tuple[str | None, str | None]:
    automatic = str(options.language).lower() in ("auto", "und")
    language, region = (None, None) if automatic else parse_tag(options.language)
    if options.locale is None:
        return language, region
    locale_language, locale_region = parse_tag(options.locale)
    if language not in (None, locale_language) or (region and locale_region and region != locale_region):
        raise InputError("The language and the locale disagree. Give one of them, or make them match.")
    return locale_language, region or locale_region
