"""Choosing the lines that fit an allowance."""

from sidecar.compaction.selection import Line, select, select_by


def test_the_best_lines_come_in_their_own_order_and_a_long_one_gives_way():
    lines = [Line("low", 0), Line("tie", 1), Line("far too long to fit", 3), Line("TIE", 1), Line("top", 2)]
    assert select(lines, 8, len) == (["tie", "top"], 8)


def test_only_the_lines_that_are_tried_are_written():
    written = []

    def text_at(index):
        written.append(index)
        return f"{index:04}"

    assert select_by(range(5000), text_at, 10, len).lines == ["4998", "4999"]
    assert len(written) == len(set(written)) < 500
