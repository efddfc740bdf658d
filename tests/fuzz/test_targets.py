"""A quick, seeded taste of the fuzzing, which also keeps its targets from rotting."""

from random import Random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_no_damaged_input_raises(name):
    target, seeds = TARGETS[name]
    random = Random(name)
    for _ in range(300):
        data = bytearray(random.choice(seeds))
        for _ in range(random.randrange(4)):
            data[random.randrange(len(data))] = random.randrange(256)
        target(bytes(data))
