"""A workspace on disk. `policy.toml` and `trust.json` can be shown to anyone; `vault/` is for its owner alone."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from msgspec.structs import replace

from chartseal import atomic
from chartseal.errors import InputError
from chartseal.release import Trust, TrustedKey
from chartseal.release.signing import Role
from chartseal.workspace import database, keys, policy
from chartseal.workspace.keys import PASSPHRASE_VARIABLE, Keys
from chartseal.workspace.policy import Policy

DEFAULT_LICENCE = "DLA-1"


class Workspace:
    """Opens an existing workspace. `policy_file` selects the policy of another licence."""

    def __init__(self, path: Path | str, *, passphrase: str | None = None, policy_file: Path | None = None) -> None:
        self.path = Path(path).absolute()
        self.vault = self.path / "vault"
        self.trust_file = self.path / "trust.json"
        self.policy_file = policy_file or self.path / "policy.toml"
        self._key_file = self.vault / "keys.json"
        self.passphrase = passphrase or os.environ.get(PASSPHRASE_VARIABLE)
        if not self._key_file.exists():
            raise InputError(f"{path} is not a workspace. Make one with `chartseal init`.")
        if os.name == "posix" and self.vault.stat().st_mode & 0o077:
            raise InputError(f"{self.vault} is open to other users. Run `chmod 700` on it.")

    @classmethod
    def create(
        cls,
        path: Path | str,
        controller: str,
        jurisdiction: str,
        licence: str = DEFAULT_LICENCE,
        *,
        passphrase: str | None = None,
        synthetic: bool = False,
    ) -> "Workspace":
        path = Path(path)
        text = policy.template(controller, jurisdiction.upper(), licence, datetime.now(UTC).date(), synthetic)
        settled = policy.parse(text, "The new policy")
        if atomic.is_taken(path):
            raise InputError(f"{path} is not empty, and keys are never overwritten. Choose a new folder.")
        path.mkdir(parents=True, exist_ok=True)
        (path / "vault").mkdir(0o700)
        (path / "policy.toml").write_text(text, encoding="utf-8")
        new = Keys.generate()
        (path / "trust.json").write_bytes(Trust(_public(new, settled.jurisdiction)).dump())
        keys.save(path / "vault" / "keys.json", new, passphrase)
        return cls(path, passphrase=passphrase)

    @classmethod
    def of(cls, workspace: "Workspace | Path | str") -> "Workspace":
        return workspace if isinstance(workspace, Workspace) else cls(workspace)

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"

    @cached_property
    def policy(self) -> Policy:
        return policy.load(self.policy_file)

    @cached_property
    def keys(self) -> Keys:
        return keys.load(self._key_file, self.passphrase)

    @property
    def trust(self) -> Trust:
        return Trust.load(self.trust_file)

    @property
    def needs_passphrase(self) -> bool:
        return not self.passphrase and keys.is_locked(self._key_file)

    def check_trusted(self, role: Role, time: datetime) -> None:
        """Nothing is signed that a holder of `trust.json` would refuse."""
        key_id, jurisdiction = self.keys.signer(role).key_id, self.policy.jurisdiction
        if not any(k.key_id == key_id and k.jurisdiction == jurisdiction and k.valid_at(time) for k in self.trust.keys):
            raise InputError(
                f"{self.trust_file} does not register this vault's {role} key to {jurisdiction} at the time of "
                "signing. Restore that file or the policy's jurisdiction, or run `chartseal keys rotate`."
            )

    def registry(self) -> AbstractContextManager[sqlite3.Connection]:
        schema = files(__package__).joinpath("registry.sql").read_text("utf-8")
        return database.connect(self.vault / "registry.sqlite", [schema])

    @contextmanager
    def exclusive(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Held by whatever changes people, units or keys. A second command waits; a killed one lets go."""
        import filelock

        lock = filelock.FileLock(self.vault / "lock", mode=0o600)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            on_wait()
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def rotate_signing_keys(self) -> Trust:
        """Old public keys stay in `trust.json` with an end date, so that earlier releases still verify."""
        with self.exclusive():
            now = datetime.now(UTC).replace(microsecond=0)
            old = keys.load(self._key_file, self.passphrase)
            new = replace(old, signing=keys.new_signing_keys())
            ours = {old.signer(role).key_id for role in old.signing}
            listed = self.trust.keys + _public(new, self.policy.jurisdiction)
            # Trust first and end dates last: whenever this is cut short, the keys in the vault are trusted.
            atomic.write(self.trust_file, Trust(listed).dump(), public=True)
            keys.save(self._key_file, new, self.passphrase if keys.is_locked(self._key_file) else None)
            with self.registry() as db:
                (latest,) = db.execute("SELECT max(time) FROM releases").fetchone()
            until = max(now, datetime.fromisoformat(latest)) if latest else now
            trust = Trust(tuple(replace(key, valid_until=until) if key.key_id in ours else key for key in listed))
            atomic.write(self.trust_file, trust.dump(), public=True)
            self.keys = new
            return trust

    def change_passphrase(self, passphrase: str | None) -> None:
        with self.exclusive():
            keys.save(self._key_file, keys.load(self._key_file, self.passphrase), passphrase)
            self.passphrase = passphrase


def _public(private: Keys, jurisdiction: str) -> tuple[TrustedKey, ...]:
    return tuple(TrustedKey.of(private.signer(role), jurisdiction) for role in private.signing)
