"""How near `verify` comes to the rate that its signature checks alone allow.

usage: python benchmarks/verify.py RELEASE TRUST.json [ROUNDS]

Both sides run in this process, in turn, and are timed in CPU-seconds. The least time of each is kept.
"""

import sys
import time
from pathlib import Path

from nacl.bindings import crypto_sign_open

from chartseal.parallel import collect_rarely
from chartseal.release import Trust, layout
from chartseal.verify import verify
from chartseal.verify.chains import read_event


def signatures_alone(release: Path, trust: Trust) -> float:
    """The time inside PyNaCl, with every event already read and decoded."""
    keys, spent = {key.key_id: key.raw for key in trust.keys}, 0.0
    with (release / layout.EVENTS).open("rb") as ledger:
        while lines := ledger.readlines(1 << 22):
            read = filter(None, map(read_event, lines))
            signed = [(message, keys[event.actor.key_id]) for event, message in read]
            start = time.process_time()
            for message, key in signed:
                crypto_sign_open(message, key)
            spent += time.process_time() - start
    return spent


def main(release: Path, trust: Trust, rounds: int) -> None:
    collect_rarely()  # As the command does.
    floor = whole = float("inf")
    for _ in range(rounds):
        floor = min(floor, signatures_alone(release, trust))
        start = time.process_time()
        verdict = verify(release, trust, workers=1)
        whole = min(whole, time.process_time() - start)
        assert verdict.intact, verdict.text()
    measured = verdict.measured
    print(f"{measured.units:,} units, {measured.events:,} events")
    print(f"signatures alone {floor:.2f} CPU-s, verify {whole:.2f} CPU-s: {floor / whole:.0%} of the rate")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Trust.load(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 3)
