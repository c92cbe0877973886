from hypothesis import given
from hypothesis import strategies as st

from sidecar.history import ranges

ids = st.sets(st.integers(1, 30))


@given(ids, ids)
def test_ranges_behave_as_sets_of_ids(first, second):
    a, b = ranges.of(first), ranges.of(second)
    assert list(ranges.ids(a)) == sorted(first) and ranges.size(a) == len(first)
    assert ranges.union(a, b) == ranges.of(first | second)
    assert ranges.without(a, b) == ranges.of(first - second)
    assert ranges.clipped(a, 10, 20) == ranges.of(each for each in first if 10 <= each <= 20)
    assert ranges.extended(a, 31) == ranges.of(first | {31})
    assert {each for each in range(32) if ranges.holds(a, each)} == first


def test_neighbours_join_and_our_own_ids_are_left_out():
    assert ranges.of([-2, 5, 1, 2, 3]) == ((1, 3), (5, 5))
