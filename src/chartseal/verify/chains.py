"""The rules for one chain of events. They take bytes and give findings, and are shared with `trace`."""

from binascii import a2b_base64
from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec

from chartseal.release import STAGES, Event, Manifest, Trust, timestamp
from chartseal.release.ledger import NO_EVENT, SIGNED_BYTES
from chartseal.release.signing import signature_holds
from chartseal.release.unit import UNIT_ID
from chartseal.verify.alike import Alike, Form
from chartseal.verify.documents import key_faults
from chartseal.verify.findings import Findings

_decode = msgspec.json.Decoder(Event).decode
_encode = msgspec.json.Encoder().encode


def link_fault(event: Event, seq: int, prev: bytes, source: str | None) -> str | None:
    """Why an event does not follow a line with the digest `prev` and the output `source`."""
    if event.seq != seq or event.prev != prev.hex():
        return "chain_broken"
    return "chain_input" if source not in (None, event.input_digest) else None


def read_event(line: bytes) -> tuple[Event, bytes] | None:
    """An event, and its raw signature followed by the bytes that it signs; or None if the line is not an event."""
    try:
        event = _decode(line)
        digests = f"{event.prev} {event.output_digest} {event.params_digest} {event.input_digest}"
        raw = bytes.fromhex(digests)
        signature = a2b_base64(event.sig, strict_mode=True)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return (event, signature + raw[:SIGNED_BYTES]) if len(raw) == 128 and raw.hex(" ", 32) == digests else None


def is_canonical(event: Event, line: bytes) -> bool:
    return _encode(event) == line


class ChainRules:
    """With `just_signed`, a chain that is like an earlier one has only its last signature checked."""

    def __init__(
        self, trust: Trust, manifest: Manifest, params: Mapping[str, Mapping[str, Any]], just_signed: bool = False
    ) -> None:
        self._keys = {key.key_id: key for key in trust.keys}
        self._jurisdiction = manifest.jurisdiction
        self._release_time = timestamp(manifest.release_time)
        self._stages = {digest: configuration.get("stage") for digest, configuration in params.items()}
        self._judged: dict[tuple[object, ...], tuple[bytes | None, list[str]]] = {}
        self._unchecked: list[tuple[bytes, list[bytes], bytes, int]] = []
        self._first_checked = len(STAGES) - 1 if just_signed else 0
        self._form: tuple[Form, bytes] | None = None

    @property
    def has_form(self) -> bool:
        return self._form is not None

    def check_alike(self, chains: Mapping[int, bytes]) -> dict[int, Alike]:
        """In place of `check`, for those units' chains that are like one which has passed it."""
        if self._form is None:
            return {}
        form, public = self._form
        fitting = {place: chain for place, chain in chains.items() if len(chain) == form.size}
        if not (found := fitting and form.read(list(fitting.values()))):
            return {}
        first = self._first_checked
        self._unchecked += [(public, each.signed[first:], each.last_line, first) for each in found]
        return dict(zip(fitting, found, strict=True))

    def check(self, lines: Sequence[bytes], task: bool, findings: Findings) -> list[Event]:
        """Returns the chain's events, or none if a line is no event. Call `check_signatures` afterwards."""
        events: list[Event] = []
        prev, source, found = NO_EVENT, None, findings.counts.total()
        withdrawn = b'"stage":"withdraw"' in lines[-1]
        lenient = task or withdrawn
        for seq, line in enumerate(lines):
            if not (read := read_event(line)):
                findings.add("event_malformed", _where(line, seq))
                return []
            event, signed = read
            # Nearly all events share these, so each combination is judged once.
            setting = (event.actor, event.ts, event.stage, event.params_digest, lenient)
            if not (judged := self._judged.get(setting)):
                judged = self._judged[setting] = self._judge(event, lenient)
            public, faults = judged
            if not is_canonical(event, line):
                faults = [*faults, "event_not_canonical"]
            if fault := link_fault(event, seq, prev, source):
                faults = [*faults, fault]
            if public:
                self._unchecked.append((public, [signed], line, event.seq))
            for code in faults:
                findings.add(code, f"{event.unit_id}/{seq}")
            events.append(event)
            prev, source = sha256(line).digest(), event.output_digest
        unit_id, stages = events[0].unit_id, tuple([event.stage for event in events])
        if not UNIT_ID.fullmatch(unit_id):
            findings.add("unit_id", unit_id)
        released = stages[:-1] if withdrawn else stages
        if released[-1:] != ("release",) or "withdraw" in released or not (task or withdrawn or stages == STAGES):
            findings.add("chain_stages", unit_id)
        if public and not (self._form or lenient) and findings.counts.total() == found and _is_plain(events):
            self._form = Form(lines), public
        return events

    def check_signatures(self, findings: Findings) -> None:
        """Of every chain since the last call. One after another they stay in the processor's cache."""
        for public, messages, line, first in self._unchecked:
            for seq, signed in enumerate(messages, first):
                if not signature_holds(public, signed, SIGNED_BYTES):
                    findings.add("event_signature", _where(line, seq))
        self._unchecked.clear()

    def _judge(self, event: Event, lenient: bool) -> tuple[bytes | None, list[str]]:
        """A shipped unit's events are all an enclave's, at the release time. Tasks and withdrawn units have a past."""
        faults = []
        if self._stages.get(event.params_digest) != event.stage:
            faults.append("params_missing")
        time = event_time(event.ts)
        if time is None or not (lenient or event.ts == self._release_time):
            faults.append("event_time")
        key = self._keys.get(event.actor.key_id)
        if key is None:
            return None, [*faults, "key_unknown"]
        roles = {"enclave"}
        if lenient:
            roles |= {"system"} if event.stage in ("release", "withdraw") else {"system", "clinician"}
        if time is not None:
            faults += key_faults(key, roles & {event.actor.kind}, time, self._jurisdiction)
        return key.raw, faults


def _is_plain(events: Sequence[Event]) -> bool:
    """Signed by one key, with signatures of the right length."""
    return {(event.actor, event.sig[86:]) for event in events} == {(events[0].actor, "==")}


def _where(line: bytes, seq: int) -> str:
    return f"{line[-38:-2].decode('ascii', 'replace')}/{seq}"


def event_time(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment if timestamp(moment) == text else None
    except (ValueError, OverflowError):
        return None
