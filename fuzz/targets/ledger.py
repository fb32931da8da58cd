"""Batches of events for the ledger endpoint, under a trusted key's signature."""

from collections.abc import Iterator
from pathlib import Path

from chartseal.build.ledger.store import Store, stored_events
from chartseal.release import Chainer
from chartseal.verify.chains import read_event
from fuzz import mutations
from tests.release import sample


def seeds() -> Iterator[bytes]:
    for unit, _ in sample.make_units(2, 1):
        yield (chain := sample.make_chain(unit.unit_id, b"", stages=("extract", "release")))
        yield Chainer(sample.SIGNER, sample.TIME).withdraw(chain, sample.DIGESTS["withdraw"])


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    if dice.random() < 0.2:
        return mutations.separated(data, dice, (b"\n", b","))
    return mutations.json_lines(data, dice).replace(b'": ', b'":').replace(b', "', b',"')


def check(data: bytes, folder: Path) -> None:
    store, signature = Store(folder / "store", sample.write_trust(folder)), sample.SIGNER.sshsig(data)
    store.append(data, signature)
    assert store.append(data, signature).stored == 0
    assert all(read_event(line[:-1]) for line in stored_events(folder / "store"))
