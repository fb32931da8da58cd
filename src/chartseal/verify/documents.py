"""The signed documents: checksums, manifest and revocation lists. Each is believed only through the caller's keys."""

import io
import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from chartseal.errors import InputError, RefusedError
from chartseal.release import Manifest, Release, Revocations, Trust, TrustedKey, layout, params_digest, parse
from chartseal.release.signing import sshsig_key
from chartseal.verify.findings import MESSAGES, Findings

_MAX_SIGNATURE_BYTES = 4096
_CHECKSUM = re.compile(r"([0-9a-f]{64}) [ *](?!/)([^\n\0]{1,255})\n")


def key_faults(key: TrustedKey, roles: Iterable[str], time: datetime, jurisdiction: str) -> list[str]:
    """Why a trusted key may not sign this. Clinicians see only released data, so they may work anywhere."""
    faults = {
        "key_role": key.role not in roles,
        "key_validity": not key.valid_at(time),
        "key_jurisdiction": key.role != "clinician" and key.jurisdiction != jurisdiction,
    }
    return [code for code, faulty in faults.items() if faulty]


def check_signer(key: TrustedKey, name: str, manifest: Manifest, findings: Findings) -> None:
    for code in key_faults(key, ("enclave", "system"), manifest.release_time, manifest.jurisdiction):
        findings.add(code, name + layout.SIGNATURE)


def read(release: Release, name: str, limit: int, findings: Findings) -> bytes | None:
    try:
        return release.read(name, limit)
    except FileNotFoundError:
        findings.add("file_missing", name)
    except (InputError, OSError) as error:
        findings.add("file_unreadable", name, reason(error))
    return None


def reason(error: InputError | OSError) -> str:
    return error.strerror or "" if isinstance(error, OSError) else str(error).rstrip(".")


def read_checksums(release: Release, trust: Trust, findings: Findings) -> tuple[dict[str, str], TrustedKey] | None:
    signed = _read_signed(release, layout.CHECKSUMS, layout.MAX_LIST_BYTES, trust, "checksums_signature", findings)
    if signed is None:
        return None
    listed: dict[str, str] = {}
    for line in io.TextIOWrapper(io.BytesIO(signed[0]), "utf-8", "replace", newline="\n"):
        found = _CHECKSUM.fullmatch(line)
        if not found or (name := found[2]) in listed or "/../" in f"/{name}/" or len(listed) == layout.MAX_FILES:
            findings.add("checksums_malformed", layout.CHECKSUMS, f"line {len(listed) + 1}")
            return None
        listed[name] = found[1]
    return listed, signed[1]


def read_manifest(release: Release, trust: Trust, findings: Findings) -> Manifest | None:
    signed = _read_signed(release, layout.MANIFEST, layout.MAX_DOCUMENT_BYTES, trust, "manifest_signature", findings)
    if signed is None:
        return None
    try:
        manifest = parse(signed[0], Manifest, layout.MANIFEST)
    except InputError as error:
        findings.add("manifest_malformed", layout.MANIFEST, f"{reason(error)}; a newer format needs a newer chartseal")
        return None
    check_signer(signed[1], layout.MANIFEST, manifest, findings)
    return manifest


def read_params(release: Release, findings: Findings) -> dict[str, dict[str, Any]]:
    """Each configuration, by its digest."""
    data = read(release, layout.PARAMS, layout.MAX_DOCUMENT_BYTES, findings)
    try:
        params = {} if data is None else parse(data, dict[str, dict[str, Any]], layout.PARAMS)
        for digest, configuration in params.items():
            if params_digest(configuration).hex() != digest:
                findings.add("params_digest", f"{layout.PARAMS}#{digest}")
    except (InputError, RecursionError):
        findings.add("params_malformed", layout.PARAMS)
        return {}
    return params


def load_revocations(path: Path | str, trust: Trust, manifest: Manifest) -> Revocations:
    """A list that the caller was sent, with its signature beside it."""
    path = Path(path).resolve()
    folder = Release(path.parent)
    return _revocations(folder, path.name, trust, manifest)


def shipped_revocations(release: Release, trust: Trust, manifest: Manifest, findings: Findings) -> Revocations | None:
    if manifest.revocations is None:
        return None
    try:
        return _revocations(release, manifest.revocations.file, trust, manifest)
    except (InputError, RefusedError, OSError) as error:
        findings.add("revocations_invalid", manifest.revocations.file, error)
        return None


def _revocations(folder: Release, name: str, trust: Trust, manifest: Manifest) -> Revocations:
    document = folder.read(name)
    public = sshsig_key(document, folder.read(name + layout.SIGNATURE, _MAX_SIGNATURE_BYTES))
    if public is None:
        raise RefusedError(f"{name}: the signature does not match the list. Ask the controller to send both again.")
    key = trust.holding(public)
    if key is None:
        raise RefusedError(f"{name}: {MESSAGES['key_unknown']}. Ask the controller for the current trust file.")
    listed = parse(document, Revocations, name)
    for code in key_faults(key, ("enclave", "system"), listed.issued_at, manifest.jurisdiction):
        raise RefusedError(f"{name}: {MESSAGES[code]}.")
    if listed.licence != manifest.licence.reference or manifest.controller not in (
        listed.controller,
        *listed.former_names,
    ):
        raise RefusedError(f"{name}: the list is for another controller or licence than this release.")
    return listed


def _read_signed(
    release: Release, name: str, limit: int, trust: Trust, code: str, findings: Findings
) -> tuple[bytes, TrustedKey] | None:
    document = read(release, name, limit, findings)
    signature = read(release, name + layout.SIGNATURE, _MAX_SIGNATURE_BYTES, findings)
    if document is None or signature is None:
        return None
    public = sshsig_key(document, signature)
    key = trust.holding(public) if public else None
    if key is None:
        findings.add("key_unknown" if public else code, name + layout.SIGNATURE)
        return None
    return document, key
