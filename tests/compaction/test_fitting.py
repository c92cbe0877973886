import pytest

from sidecar.errors import Refusal
from sidecar.history import events as ev
from tests.support.checkers import DIALECTS
from tests.support.core import Host, prose

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


@every_dialect
@pytest.mark.parametrize(
    "add",
    [
        lambda host, text: host.round(text),
        lambda host, text: host.reply(text),
        lambda host, text: host.round("done", thinking=text),
        lambda host, text: host.round(*["done"] * 300),
        lambda host, text: host.user(text, steer=True),
        lambda host, text: host.user(text, synthetic="reminder"),
        lambda host, text: host.user(text, synthetic="project_instructions"),
    ],
)
def test_anything_but_system_text_pins_and_the_task_gives_way(dialect, add):
    host = Host(dialect, 1000, pruning="off")
    host.append(host.say.system("Be careful."), host.say.user("Fix the build."))
    host.pin("Never push.")
    add(host, prose(3000))
    text = host.prepare().text
    assert all(words in text for words in ("Be careful.", "Fix the build.", "Never push."))
    assert host.logged(ev.Reduced) or host.logged(ev.Compacted)


@every_dialect
@pytest.mark.parametrize(
    "remedy",
    [lambda host: host.user("Shorter."), lambda host: host.drop(1), lambda host: host.switch("large", 8000)],
)
def test_a_task_that_cannot_fit_is_refused_and_the_session_goes_on(dialect, remedy):
    host = Host(dialect, 1000)
    host.user(prose(3000))
    with pytest.raises(Refusal) as refused:
        host.prepare()
    assert (refused.value.data.reason, refused.value.data.size) == ("budgetTooSmall", 1000)
    assert refused.value.data.needed > 3000
    remedy(host)
    host.prepare()


def test_text_is_trimmed_to_a_limit_on_bytes():
    host = Host(window=100_000, max_body_bytes=20_000)
    host.user("Fix the build.")
    host.round(prose(10_000))
    assert len(host.prepare(reminder="Mind the time.").text) <= 20_000


def crowded():
    """One large reminder has left no room for the ledger."""
    host = Host(window=4000)
    host.user("Never touch migrations.")
    host.user("Fix the build.")
    for _ in range(10):
        host.round(prose(300))
    host.compact()
    assert "migrations" in host.prepare().text
    assert "migrations" not in host.prepare(reminder=prose(3940)).text
    return host


def test_the_head_gets_its_room_back():
    host = crowded()
    request = host.prepare()
    assert "Never touch migrations." in request.text and request.rewrite.reason == "restore"
    assert host.prepare().rewrite is None


def test_what_is_dropped_while_the_head_is_empty_does_not_come_back():
    host = crowded()
    host.drop(1)
    assert "migrations" not in host.prepare().text


def test_pinned_project_instructions_are_not_trimmed():
    host, rules = Host(window=1000), prose(200, "Rules:")
    host.pin(host.user(rules, synthetic="project_instructions"))
    host.user(prose(2000), synthetic="project_instructions")
    host.user(prose(600, "Task:"))
    assert rules in host.prepare().text
