"""Every way that FHIR points at a resource (R4 section 2.3.0), reduced to the target's key or one of its aliases."""

import re
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import parse_qs

from chartseal.record import Coded, by_identifier
from chartseal.sources.fhir import model

_LITERAL = re.compile(r"(?:^|/)([A-Z][A-Za-z]+/[^/?]+)(?:/_history/[^/]+)?/?$")
_CONDITIONAL = re.compile(r"(?:^|/)([A-Z][A-Za-z]+)\?(.*)")


@dataclass(frozen=True, repr=False)
class Scope:
    """What a reference can mean where it stands: in a bundle, or inside the resource that contains its target."""

    keys: MutableMapping[str, str] = field(default_factory=dict)
    """The key of each `fullUrl` and each `#id`."""
    medications: MutableMapping[str, Coded] = field(default_factory=dict)
    """Bundles from different systems reuse ids, so a drug in the same bundle comes before any other."""
    patient: str = ""
    """The patient of the containing resource."""

    def resolve(self, reference: model.Reference | None, expected_type: str) -> str:
        if reference is None:
            return ""
        if url := reference.reference:
            return self.keys.get(url) or _target(url, expected_type)
        if reference.identifier and reference.identifier.value:
            type_name = reference.type.rpartition("/")[2] or expected_type
            return by_identifier(type_name, reference.identifier.system, reference.identifier.value)
        return ""

    def resolve_url(self, url: str, expected_type: str) -> str:
        return self.keys.get(url) or _target(url, expected_type)


@lru_cache(4096)
def _target(url: str, expected_type: str) -> str:
    if "?" in url and (conditional := _CONDITIONAL.search(url)):
        query = parse_qs(conditional[2].replace("+", "%2B"))
        if "_id" in query:
            return f"{conditional[1]}/{query['_id'][0]}"
        system, _, value = query.get("identifier", [url])[0].rpartition("|")
        return by_identifier(conditional[1], system, value)
    if literal := _LITERAL.search(url):
        return literal[1]
    # Exports that are split out of bundles keep their urn:uuid references, with the UUID as the target's id.
    return f"{expected_type}/{url.removeprefix('urn:uuid:')}"


def aliases(resource: model.Resource) -> tuple[str, ...]:
    return tuple(
        by_identifier(resource.resource_type, system, identifier.value)
        for identifier in resource.identifier
        if identifier.value
        for system in dict.fromkeys((identifier.system, ""))
    )
