"""The numbers are the design's, so these tests set none of them."""

import pytest

from sidecar.history import events as ev
from tests.support.checkers import DIALECTS
from tests.support.core import Host, prose

STUB = "[Tool result omitted — too old]"


def aged(text, turns, *, full, dialect="openai-chat"):
    """The result of the first turn, this many turns later, in a window that is over or under half full."""
    host = Host(dialect, 20_000, pruning="classic")
    host.append(host.say.system(prose(10_000 if full else 100)))
    host.user("Turn 0")
    (result,) = host.round(text)
    for n in range(turns):
        host.prepare()
        host.user(f"Turn {n + 1}")
    host.prepare()
    return host, host.draft().entry(result).items[0].text


def characters(count):
    return f"  {prose(count)}"[: count - 2] + "\n\n"


@pytest.mark.parametrize(("length", "turns", "full"), [(9000, 2, True), (4000, 9, True), (9000, 9, False)])
def test_recent_or_short_results_and_those_in_a_half_empty_window_are_untouched(length, turns, full):
    assert aged(characters(length), turns, full=full)[1] == characters(length)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_long_result_older_than_three_turns_keeps_1500_characters_at_each_end(dialect):
    text = characters(4001)
    host, sent = aged(text, 3, full=True, dialect=dialect)
    assert sent == f"{text[:1500]}\n[… 1,001 characters trimmed; recall_read item 4 has them.]\n{text[-1500:]}"
    assert host.last.rewrite.reason == "soft_trim"


@pytest.mark.parametrize("full", [False, True])
def test_a_result_ten_turns_old_is_cleared(full):
    host, sent = aged(characters(500), 10, full=full)
    assert sent == STUB and host.last.rewrite.reason == "hard_clear"
    (record,) = host.logged(ev.Reduced)
    assert record.source_ids == ((4, 4),) and record.before > record.after


def test_a_pinned_result_is_never_cleared():
    host = Host(pruning="classic")
    host.user("Turn 0")
    host.pin(*host.round("The port is 8123."))
    host.append(*(host.say.user(f"Turn {n}") for n in range(12)))
    assert host.prepare().messages[2]["content"] == "The port is 8123."
