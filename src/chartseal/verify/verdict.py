"""The result of `verify`: the findings, and the six conformance conditions with what each rests on."""

from typing import Literal

import msgspec

from chartseal.release import Manifest
from chartseal.verify.findings import CONDITIONS, Finding, Findings, condition_of, printable

Status = Literal["met", "not_met", "expert_opinion", "not_applicable", "not_checked"]
Basis = Literal["recomputed", "asserted"]


class Condition(msgspec.Struct, frozen=True):
    name: str
    status: Status
    basis: Basis
    detail: str


class Measured(msgspec.Struct):
    """Counted from the release's files, never taken from its manifest."""

    units: int = 0
    purged: int = 0
    withdrawn: int = 0
    tasks: int = 0
    notes: int = 0
    events: int = 0
    people: int = 0
    classes: int = 0
    k: int = 0
    l: int = 0  # noqa: E741


class Verdict(msgspec.Struct, frozen=True):
    """`intact` means that nothing is wrong, except perhaps that the release is a draft."""

    ok: bool
    intact: bool
    verdict: Literal["conforms", "conforms_by_expert_opinion", "draft", "fails"]
    conditions: tuple[Condition, ...]
    findings: tuple[Finding, ...]
    finding_counts: dict[str, int]
    notices: tuple[str, ...]
    measured: Measured
    release: str

    def text(self) -> str:
        lines = [self.release] if self.release else []
        for number, condition in enumerate(self.conditions, 1):
            if condition.status != "not_checked":
                status = condition.status.replace("_", " ")
                lines.append(f"  {number} {condition.name:<13}{status:<15}{condition.basis:<11}{condition.detail}")
        lines += [f"Note: {notice}" for notice in self.notices]
        lines += [f"{finding.code}: {finding.where}: {finding.message}" for finding in self.findings]
        if hidden := sum(self.finding_counts.values()) - len(self.findings):
            lines.append(f"...and {hidden:,} more of these kinds.")
        return "\n".join([*lines, _LAST_LINES[self.verdict]])


_LAST_LINES = {
    "conforms": "Verified: the release conforms.",
    "conforms_by_expert_opinion": "Verified, by expert opinion: the risk bound rests on it. Read the opinion.",
    "draft": "Not deliverable: the release is intact, but it is a draft.",
    "fails": "FAILED: do not use this release.",
}


def stopped(findings: Findings) -> Verdict:
    """Nothing more could be checked, or believed."""
    conditions = tuple(Condition(name, "not_checked", "asserted", "") for name in CONDITIONS)
    return Verdict(False, False, "fails", conditions, tuple(findings.shown), dict(findings.counts), (), Measured(), "")


def judge(manifest: Manifest, findings: Findings, measured: Measured, languages: set[str]) -> Verdict:
    """`languages` holds the audits that the shipped text relies on."""
    failed = {condition_of(code) for code in findings.counts}
    by_opinion = manifest.expert_opinion is not None and (
        manifest.conformance.risk == "expert_opinion" or (misses_bound(manifest, measured) and not measured.purged)
    )
    delivery = manifest.evaluation is not None and not manifest.unit_count
    risk = f"k={measured.k}, l={measured.l} over {measured.people:,} people"
    if delivery:
        risk = "measured on the release that the seeds came from"
    audits = ", ".join(sorted(languages))
    rows: list[tuple[Status, Basis, str]] = [
        ("met", "asserted", f"enclave key registered to {manifest.jurisdiction}; where it ran is the signer's word"),
        ("met", "asserted", f"bounds recomputed from the signer's counts: {audits}")
        if languages or manifest.draft
        else ("not_applicable", "recomputed", "no text is shipped"),
        (
            "expert_opinion" if by_opinion else "met",
            "asserted" if by_opinion or measured.purged or delivery else "recomputed",
            f"{risk}; the licence demands k={manifest.risk.k}, l={manifest.risk.l}",
        ),
        ("not_applicable", "recomputed", "no rows are shipped")
        if delivery
        else ("met", "recomputed", f"domains reported: {len(manifest.vocabulary_coverage)}"),
        ("met", "recomputed", f"{measured.tasks:,} tasks")
        if measured.tasks or manifest.evaluation
        else ("not_applicable", "recomputed", "no tasks are shipped"),
        ("met", "recomputed", f"{measured.events:,} signed events, {measured.units:,} units"),
    ]
    conditions = tuple(
        Condition(name, "not_met", "recomputed", "see the findings")
        if name in failed
        else Condition(name, status, basis, printable(detail))
        for name, (status, basis, detail) in zip(CONDITIONS, rows, strict=True)
    )
    intact = findings.counts.keys() <= {"draft"}
    kind = "Delivery" if delivery else "Release"
    title = f"{kind} {manifest.number} from {manifest.controller} under licence {manifest.licence.reference}"
    return Verdict(
        ok=not failed,
        intact=intact,
        verdict=("draft" if intact else "fails")
        if failed
        else "conforms_by_expert_opinion"
        if by_opinion
        else "conforms",
        conditions=conditions,
        findings=tuple(findings.shown),
        finding_counts=dict(findings.counts),
        notices=tuple(map(printable, _notices(manifest, measured, findings))),
        measured=measured,
        release=printable(title),
    )


def misses_bound(manifest: Manifest, measured: Measured) -> bool:
    return measured.people > 0 and (measured.k < manifest.risk.k or measured.l < manifest.risk.l)


def _notices(manifest: Manifest, measured: Measured, findings: Findings) -> list[str]:
    notices = []
    if measured.purged:
        notices.append(f"{measured.purged:,} revoked units have been purged.")
        if misses_bound(manifest, measured):
            notices.append("The purge left a class under k or l. The next release meets both again.")
    elif "unit_missing" in findings.counts:
        notices.append("If this release has been purged, give the revocation list with --revocations.")
    if manifest.synthetic:
        notices.append("The data is synthetic.")
    if manifest.unsafe:
        notices.append(f"Built with settings that weaken a guarantee: {', '.join(manifest.unsafe)}.")
    return notices
