"""Diagnoses, procedures and allergies. Every update of a visit lists them again, so each is known by its code."""

from collections.abc import Callable

from msgspec.structs import replace

from chartseal.record import Coded, Dropped, Fact, Item, Kind
from chartseal.sources.hl7.admissions import Scene
from chartseal.sources.hl7.syntax import Segment, first
from chartseal.sources.hl7.values import coded, time

_NO_ALLERGY = frozenset(("NKA", "NKDA", "NKFA", "NO KNOWN ALLERGIES", "NO KNOWN DRUG ALLERGIES"))


def diagnosis(dg1: Segment, scene: Scene) -> Item:
    code, own = coded(dg1[3], first(dg1[2]), dg1[4]), time(dg1, 5)
    within = scene.encounter or f"{scene.patient}|{(own or scene.sent)[:10]}"
    fact = _fact(f"Condition/{within}#", "condition", code, own or scene.start, dg1[21] == "D", scene)
    # Admitting and working diagnoses (table 0052) give way to a final one with the same code, whenever it came.
    if isinstance(fact, Fact) and not fact.void and first(dg1[6]) in ("A", "W"):
        return replace(fact, version=f" {fact.version}", provisional=True)
    return fact


def procedure(pr1: Segment, scene: Scene) -> Item:
    code, own = coded(pr1[3], first(pr1[2]), pr1[4]), time(pr1, 5)
    prefix = f"Procedure/{scene.encounter or scene.patient}#{own}|"
    return _fact(prefix, "procedure", code, own or scene.start, pr1[20] == "D", scene)


def allergy(segment: Segment, scene: Scene) -> Item:
    code = coded(segment[3])
    if any(not _NO_ALLERGY.isdisjoint((each.code.upper(), each.display.upper())) for each in code):
        return Dropped("AllergyIntolerance", "it says that there is none")
    start = time(segment, 6) if segment[0] == "AL1" else time(segment, 11) or time(segment, 13)
    deleted = segment[0] == "IAM" and (first(segment[6]) == "D" or first(segment[17]) == "E")
    if scene.filed_under:
        # Allergies are copied from the patient's chart, so they do not move with a visit.
        scene = replace(scene, patient=scene.filed_under, encounter="")
    return _fact(f"AllergyIntolerance/{scene.patient}#", "allergy", code, start, deleted, replace(scene, void=""))


def _fact(prefix: str, kind: Kind, code: Coded, start: str, deleted: bool, scene: Scene) -> Item:
    """One that is listed with a visit that is only planned counts once a message about the real visit lists it."""
    if not code:
        return Dropped(prefix.partition("/")[0], "it is empty")
    key, void = prefix + (code[0].code or code[0].display), "entered in error" if deleted else scene.void
    version = f"  {scene.version}" if void == "only planned" else scene.version
    return Fact(key, version, void, None, scene.patient, scene.encounter, kind, code, start or scene.sent)


READERS: dict[str, Callable[[Segment, Scene], Item]] = {
    "DG1": diagnosis,
    "PR1": procedure,
    "AL1": allergy,
    "IAM": allergy,
}
