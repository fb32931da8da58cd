"""A few seeded inputs for each fuzz target, without atheris, so that the targets keep working."""

import pytest

from chartseal.errors import InputError
from fuzz import harness
from fuzz.mutations import PLANTED, Dice


@pytest.mark.parametrize("name", harness.TARGETS)
def test_mutated_samples_raise_nothing_and_leak_nothing(name):
    target = harness.load(name)
    seeds = list(target.seeds())
    for number in range(1 if hasattr(target, "SLOW_SECONDS") else 40):
        dice = Dice(number, seeds)
        harness.examine(target, harness.mutated(target, dice.donor(), dice), timed=False)


def test_a_value_in_a_message_is_a_finding():
    class Quoting:
        def check(data, folder):
            raise InputError(f"cannot read {data}")

    with pytest.raises(harness.LeakError):
        harness.examine(Quoting, PLANTED.upper().encode())
