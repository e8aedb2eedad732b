from pathlib import Path

import pytest
from fuzz.targets import TARGETS, seeds

FOUND = Path(__file__).with_name("found")  # where `make fuzz` leaves each input that fails


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_and_all_that_the_fuzzer_found_pass(name):
    inputs = seeds(TARGETS[name]) + [path.read_bytes() for path in sorted(FOUND.glob(f"{name}-*"))]
    assert len(inputs) >= 4
    for data in inputs:
        TARGETS[name](data)
