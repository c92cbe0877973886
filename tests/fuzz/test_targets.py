"""The fuzz targets keep working without atheris."""

import importlib
import random

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_on_its_seeds_and_their_neighbours(name):
    target, rng = importlib.import_module(f"tests.fuzz.{name}"), random.Random(1)
    for seed in target.seeds():
        target.run(seed)
        target.run(target.mutate(seed, rng))
