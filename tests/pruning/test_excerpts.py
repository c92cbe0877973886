import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.history.items import Call
from sidecar.pruning.excerpts import excerpt, fair_cap, short_arguments


@pytest.mark.parametrize("keep", range(4))
def test_clipping_leaves_no_half_character(keep):
    short = excerpt("🙂" * 500, keep, 7)
    assert short.encode().decode().count("🙂") == 2 * keep and "item 7 " in short


@pytest.mark.parametrize("arguments", ['{"path":  "a.py", "lines": [1, 2]}', "not json", ""])
def test_arguments_with_nothing_to_lose_stay_as_they_were_written(arguments):
    assert short_arguments(Call("a", "read", arguments), 0, 7) == arguments


def test_long_lists_in_arguments_are_shortened_too():
    short = json.loads(short_arguments(Call("a", "edit", json.dumps({"edits": ["x" * 50] * 100})), 20, 7))
    assert len(short["edits"]) == 4 and "97 more" in short["edits"][-1]


@given(st.lists(st.integers(0, 100), min_size=1), st.integers(0, 500))
def test_the_fair_cap_is_the_largest_that_fits(sizes, total):
    cap = fair_cap(sizes, total)
    assert sum(min(size, cap) for size in sizes) <= total
    assert cap == max(sizes) or sum(min(size, cap + 1) for size in sizes) > total
