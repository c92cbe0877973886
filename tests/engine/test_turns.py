import pytest

from sidecar.compaction.levels import task_of
from sidecar.errors import Refusal
from sidecar.history import events as ev
from tests.support.checkers import DIALECTS
from tests.support.checkers.builders import BUILDERS
from tests.support.core import Host, prose

IMAGE = BUILDERS["openai-chat"].image_part


@pytest.mark.parametrize(
    ("content", "is_task"),
    [
        ("Now the tests.", True),
        ("<request>Now the tests.</request>", True),
        ("<system-reminder>Be brief.</system-reminder>Now the tests.", True),
        ([{"type": "text", "text": "Like this."}, IMAGE()], True),
        ("<system-reminder>Be brief.</system-reminder>", False),
        ("[Request interrupted by user for tool use]", False),
        ([IMAGE()], False),
        ([{"type": "text", "text": "Attached image(s) from tool result:"}, IMAGE()], False),
        ("", False),
        (" \n", False),
    ],
)
def test_only_the_users_own_message_after_a_result_is_a_new_task(content, is_task):
    host = Host()
    first = host.user("Fix the build.")
    host.round("done")
    (second,) = host.append({"role": "user", "content": content})
    assert task_of(host.history).id == (second if is_task else first)


def test_an_image_alone_after_a_reply_is_a_task():
    host = Host()
    host.user("Fix the build.")
    host.reply("Show me.")
    assert host.append({"role": "user", "content": [IMAGE()]}) == (task_of(host.history).id,)


def test_a_tools_image_between_parallel_results_follows_them():
    host = Host()
    host.user("Look.")
    host.reply(calls=["a", "b"])
    host.append(host.say.result("a", "see the image"), {"role": "user", "content": [IMAGE()]})
    host.result("b", "done")
    assert [message["role"] for message in host.prepare().messages] == ["user", "assistant", "tool", "tool", "user"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_empty_user_message_does_not_leave_the_request_ending_on_a_reply(dialect):
    host = Host(dialect)
    host.user("Fix the build.")
    host.reply("Shall I?")
    host.append(host.say.user("") | {"name": "ada"})
    assert host.prepare().messages[-1].items() >= {"role": "user", "name": "ada"}.items()


def test_system_text_that_joins_the_front_is_a_rewrite():
    host = Host("anthropic")
    host.pin("Never push.")
    host.prepare()
    host.append(host.say.system("Be brief."))
    assert host.prepare().rewrite.from_item == 0


def test_a_refused_append_changes_nothing():
    host = Host()
    before = host.session
    with pytest.raises(Refusal, match=r"messages\[1\].*anthropic"):
        host.append(host.say.user("Fine."), BUILDERS["anthropic"].result("a", "wrong dialect"))
    assert host.session is before and not before.history.entries


@pytest.mark.parametrize("pruning", ["stable", "classic"])
def test_an_import_is_compacted_as_it_arrives(pruning):
    host = Host(window=2000, pruning=pruning)
    turns = [[host.say.user(f"Task {n}"), *host.say.reply(prose(200))] for n in range(200)]
    host.append(*(message for turn in turns for message in turn))
    assert host.history.tokens <= 4 * 2000
    assert {event.record.trigger for event in host.logged(ev.Compacted)} == {"backlog"}
    assert "Task 199" in host.prepare().text
