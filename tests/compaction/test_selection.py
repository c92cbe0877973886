"""Choosing the lines that fit an allowance."""

from sidecar.compaction.selection import Line, select


def test_the_best_lines_come_in_their_own_order_and_a_long_one_gives_way():
    lines = [Line("low", 0), Line("tie", 1), Line("far too long to fit", 3), Line("TIE", 1), Line("top", 2)]
    assert select(lines, 8, len) == {1: 4, 4: 4}
