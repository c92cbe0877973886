"""Hosts that pass their whole array to `context/prepare`, against the real process."""

import copy
import itertools
import subprocess

import pytest

from tests.support.checkers import DIALECTS, check, extends
from tests.support.checkers.builders import BUILDERS
from tests.support.places import SIDECAR, isolated_environment
from tests.support.wire import CONNECT, Refused, Wire

CHAT = BUILDERS["openai-chat"]
NAMES = (f"array-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    home = tmp_path_factory.mktemp("arrays")
    with Wire.spawn(home, CONNECT) as first, Wire.spawn(home, CONNECT) as second:
        yield first, second
    subprocess.run([SIDECAR, "stop"], env=isolated_environment(home), check=True, capture_output=True)


class Host:
    def __init__(self, wire, dialect="openai-chat", window=6000, name=None):
        self.wire, self.dialect, self.name = wire, dialect, name or next(NAMES)
        model = {"name": "test", "contextWindow": window, "maxOutputTokens": 0}
        self.call("session/open", dialect=dialect, model=model, options={"pruning": "off"})

    def call(self, method, **params):
        return self.wire.call(method, {"sessionId": self.name, **params})

    def prepare(self, messages, **params):
        result = self.call("context/prepare", messages=messages, **params)
        check(self.dialect, result["messages"], result.get("system"))
        return result

    def transcript(self):
        return self.call("transcript/read")["messages"]

    def compactions(self):
        return self.call("session/status")["compactions"]


def work(number, dialect="openai-chat"):
    build, call = BUILDERS[dialect], f"call_{number}"
    reply = build.reply(f"Step {number}.", calls=[(call, "read", {"path": f"f{number}.py"})])
    return [*reply, build.result(call, f"line {number} of some text " * 60)]


def talk(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("hands_back", [False, True])
def test_each_message_is_stored_once_across_compactions(windows, dialect, hands_back):
    host = Host(windows[0], dialect)
    array = everything = [BUILDERS[dialect].user("Fix the parser.")]
    previous = []
    for number in range(30):
        result = host.prepare(array)
        assert "rewrite" in result or extends(dialect, previous, result["messages"])
        assert host.prepare(array)["revision"] == result["revision"]
        previous = result["messages"]
        array = [*(previous if hands_back else array), *work(number, dialect)]
        everything = [*everything, *work(number, dialect)]
    host.prepare(array)
    assert host.transcript() == everything
    assert host.compactions() >= 2


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_reminder_that_is_handed_back_is_not_stored(windows, dialect):
    host = Host(windows[0], dialect)
    array = everything = [BUILDERS[dialect].user("Fix the parser.")]
    for number in range(4):
        array = [*host.prepare(array, reminder=f"Step {number} of 4.")["messages"], *work(number, dialect)]
        everything = [*everything, *work(number, dialect)]
    host.prepare(array)
    assert host.transcript() == everything


def test_a_reply_from_before_a_restart_is_recognised(home):
    array = everything = talk("Fix the parser.")
    for first in (0, 15):
        with Wire.spawn(home) as wire:
            host = Host(wire, name="restarted")
            for number in range(first, first + 15):
                array = [*host.prepare(array)["messages"], *work(number)]
                everything = [*everything, *work(number)]
            assert host.transcript() == everything[:-2]
            assert host.compactions()


@pytest.mark.parametrize(
    "changed", [talk("one", "1", "two, but better"), talk("one", "1"), talk("uno", "1", "two", "2", "three"), []]
)
def test_an_edit_or_a_shorter_array_can_be_undone(windows, changed):
    host, array = Host(windows[0]), talk("one", "1", "two", "2", "three")
    revision = host.prepare(array)["revision"]
    result = host.call("context/prepare", messages=changed)
    assert result["messages"] == host.transcript() == changed
    assert result["rewrite"]["reason"] == "edit"
    assert host.call("session/status")["turns"] == (len(changed) + 1) // 2
    host.call("session/rewind", toRevision=revision)
    assert host.transcript() == array


def test_an_edit_under_a_summary_leaves_nothing_of_the_old_text(windows):
    host = Host(windows[0])
    array = [*talk("Paint it crimson.", "Yes.", "Go on."), *(m for number in range(20) for m in work(number))]
    assert "crimson" in str(host.prepare(array)) and host.compactions()
    array[0] = CHAT.user("Paint it teal.")
    request = str(host.prepare(array))
    assert "teal" in request and "crimson" not in request
    assert host.transcript() == array


def test_changing_the_last_message_on_every_step_compacts_no_more_often(windows):
    plain, changing = Host(windows[0]), Host(windows[0])
    array = talk("Fix the parser.")
    for number in range(30):
        array = [*array, *work(number)]
        plain.prepare(array)
        changing.prepare([*array[:-1], array[-1] | {"content": array[-1]["content"] + " now"}])
    done = [
        each["sessionId"] for each in windows[0].notifications("session/compaction") if each["status"] == "completed"
    ]
    assert done.count(changing.name) == done.count(plain.name) > 0


def test_new_system_text_keeps_the_summaries(windows):
    host = Host(windows[0])
    array = [*talk("Fix the parser."), *(message for number in range(20) for message in work(number))]
    before = host.prepare([CHAT.system("It is Monday."), *array])["messages"]
    after = host.prepare([CHAT.system("It is Tuesday."), *array])
    assert after["messages"] == [CHAT.system("It is Tuesday."), *before[1:]]
    assert after["rewrite"] == {"reason": "system", "fromItem": 0}
    assert "rewrite" not in host.prepare([CHAT.system("It is Tuesday."), *array, *work(20)])


def test_moved_markers_and_other_spellings_are_no_edit(windows):
    host, array = Host(windows[0], "anthropic"), []
    for number in range(8):
        array += talk(f"question {number}", f"answer {number}")
        sent = [dict(reversed(message.items())) for message in copy.deepcopy(array[:-1])]
        sent[-1]["content"] = [{"type": "text", "text": sent[-1]["content"], "cache_control": {"type": "ephemeral"}}]
        result = host.prepare(sent)
        assert "rewrite" not in result
        assert [index for index, each in enumerate(result["messages"]) if "cache_control" in str(each)] == [
            len(sent) - 1
        ]
    assert len(host.transcript()) == 15


@pytest.mark.parametrize("change", ["append", "rewind"])
def test_a_stale_window_undoes_nothing(windows, change):
    host, array = Host(windows[0]), talk("one", "1", "two")
    other = Host(windows[1], name=host.name)
    host.prepare(array)
    params = {"append": {"messages": talk("", "2")[1:]}, "rewind": {"toTurn": 2}}
    revision = other.call(f"session/{change}", **params[change])["revision"]
    expected, mine = other.transcript(), [*array, *talk("", "mine")[1:], CHAT.user("three")]
    with pytest.raises(Refused) as refused:
        host.prepare(mine)
    assert refused.value.reason == "revisionConflict"
    assert other.transcript() == expected
    assert host.prepare(mine, expectedRevision=revision)["messages"] == mine


def test_an_array_that_still_holds_a_redacted_text_does_not_bring_it_back(windows):
    host, array = Host(windows[0]), talk("one", "1", "two hunter2", "2", "three")
    host.prepare(array[:3])
    Host(windows[1], name=host.name).call("session/redact", text="hunter2")
    assert host.prepare(array)["messages"] == talk("one", "1", "two [redacted]", "2", "three")


def test_a_window_that_has_caught_up_goes_on(windows):
    host = Host(windows[0])
    other = Host(windows[1], name=host.name)
    host.prepare(talk("one"))
    other.prepare(talk("one", "1", "two"))
    assert host.prepare(talk("one", "1", "two", "2", "three"))["messages"] == talk("one", "1", "two", "2", "three")


@pytest.mark.parametrize("bad", [5, {"role": "wizard"}, {"role": "user", "content": [{"type": "tool_result"}]}])
def test_a_bad_message_is_named_by_its_index_and_changes_nothing(windows, bad):
    host = Host(windows[0])
    host.prepare([CHAT.system("Be brief."), *talk("one", "1", "two")])
    with pytest.raises(Refused) as refused:
        host.prepare([CHAT.system("Be long."), *talk("one", "2"), bad])
    assert (refused.value.reason, refused.value.data["index"]) == ("invalidParams", 3)
    assert host.transcript() == [CHAT.system("Be brief."), *talk("one", "1", "two")]


def test_a_system_message_behind_project_instructions_stays(windows):
    rules = CHAT.user("# AGENTS.md instructions for /project")
    host, array = Host(windows[0]), [CHAT.system("Be brief."), rules, CHAT.system("Ask first."), *talk("one")]
    host.prepare(array)
    array += talk("", "1", "two")[1:]
    assert host.prepare(array)["messages"] == host.transcript() == array


def test_a_window_can_catch_up_from_a_transcript_whose_system_text_was_replaced(windows):
    host = Host(windows[0])
    host.prepare([CHAT.system("It is Monday."), *talk("one")])
    host.prepare([CHAT.system("It is Tuesday."), *talk("one", "1", "two")])
    other = Host(windows[1], name=host.name)
    array = [CHAT.system("It is Friday."), *other.transcript()[1:], *talk("", "2", "three")[1:]]
    assert other.prepare(array)["messages"] == [array[0], *talk("one", "1", "two", "2", "three")]


def test_new_system_text_does_not_hide_another_windows_edit(windows):
    host, array = Host(windows[0]), talk("one", "1", "two")
    host.prepare(array)
    revision = host.prepare([CHAT.system("Be brief."), *array])["revision"]
    Host(windows[1], name=host.name).prepare([CHAT.system("Be brief."), *array[:1]], expectedRevision=revision)
    with pytest.raises(Refused, match="would undo"):
        host.prepare([CHAT.system("Be brief."), *array, *work(1)])


def test_our_markers_move_on_when_they_are_handed_back(windows):
    host, array = Host(windows[0], "anthropic"), talk("Fix the parser.")
    system = [{"type": "text", "text": "Be brief."}]
    for number in range(4):
        result = host.prepare(array, system=system)
        assert "cache_control" in str(result["messages"][-1]) and "rewrite" not in result
        array, system = [*result["messages"], *work(number, "anthropic")], result["system"]


def test_leading_messages_that_come_back_as_system_are_sent_once(windows):
    host = Host(windows[0], "anthropic")
    result = host.prepare([CHAT.system("Be brief."), *talk("one")])
    again = host.prepare([*result["messages"], *work(1, "anthropic")], system=result["system"])
    assert again["system"] == result["system"] and "rewrite" not in again


def test_taking_a_steer_out_of_our_reply_keeps_the_result_before_it(windows):
    host, (call, result) = Host(windows[0]), work(1)
    messages = [*talk("one"), call, CHAT.user("Hurry."), result]
    host.call("session/append", messages=messages, info=[None, None, {"steer": True}, None])
    reply = host.prepare(messages)["messages"]
    assert host.prepare(reply[:-1])["messages"] == [*talk("one"), call, result]


@pytest.mark.parametrize("hands_back", [False, True])
def test_the_connection_that_forked_goes_on_in_the_fork(windows, hands_back):
    host, array = Host(windows[0]), [*talk("Fix the parser."), *(m for number in range(20) for m in work(number))]
    reply = host.prepare(array)["messages"]
    fork = Host(windows[0], name=host.call("session/fork")["sessionId"])
    fork.prepare([*(reply if hands_back else array)[:-2], *work(99)])
    assert fork.transcript() == [*array[:-2], *work(99)]


def test_a_connection_that_closed_the_session_is_not_taken_for_another(windows):
    host = Host(windows[0])
    host.prepare(talk("one", "1", "two"))
    host.call("session/close")
    Host(windows[0])  # Opening a session sweeps out those that nobody uses.
    assert Host(windows[0], name=host.name).prepare(talk("uno"))["messages"] == talk("uno")


def test_an_edit_under_a_summary_keeps_later_drops_and_pins(windows):
    host = Host(windows[0])
    array = [*talk("Paint it crimson.", "Yes.", "Go on."), *(m for number in range(20) for m in work(number))]
    host.prepare(array)
    host.call("session/drop", itemIds=[1])
    host.call("session/pin", text="Use a wide brush.")
    request = str(host.prepare([*array[:2], CHAT.user("Stop.")]))
    assert "crimson" not in request and "wide brush" in request


@pytest.mark.parametrize(
    ("dialect", "respell"),
    [
        ("anthropic", lambda result: result["content"][0].update(content=[{"type": "text", "text": "x"}])),
        ("anthropic", lambda result: result["content"][0].update(is_error=False, cache_control=None)),
        ("openai-chat", lambda result: result.update(content=[{"type": "text", "text": "x"}])),
        ("openai-responses", lambda result: result.update(output=[{"type": "input_text", "text": "x"}])),
    ],
)
def test_a_result_in_another_spelling_is_the_same_message(windows, dialect, respell):
    host, build = Host(windows[0], dialect), BUILDERS[dialect]
    array = [build.user("Go."), *build.reply(calls=[("c", "read", {})]), build.result("c", "x")]
    respelled = copy.deepcopy(array)
    respell(respelled[-1])
    first = host.prepare(respelled)
    again = host.prepare(array)
    assert (again["revision"], again.get("rewrite")) == (first["revision"], None)


@pytest.mark.parametrize(("last_client", "is_accepted"), [("one", True), ("another", False), (None, False)])
def test_a_client_may_edit_its_last_message_on_a_new_connection(home, last_client, is_accepted):
    """Each connection has a daemon of its own, so the identity outlives that too."""

    def prepare(client_id, *texts):
        with Wire.spawn(home, capabilities={"experimental": {"sidecar": {"clientId": client_id}}}) as wire:
            messages = (host := Host(wire, name="s")).prepare(talk(*texts))["messages"]
            host.call("session/pin", text=f"Its own further change {len(texts)}")
            host.call("session/unpin", text=f"Its own further change {len(texts)}")
            return messages

    prepare("one", "a")
    prepare("one", "a", "b", "c")
    if is_accepted:
        assert prepare(last_client, "a", "b", "edited") == talk("a", "b", "edited")
    else:
        with pytest.raises(Refused, match="another connection"):
            prepare(last_client, "a", "b", "edited")


def test_matching_and_quoting_change_nothing(windows):
    host, array = Host(windows[0]), talk("Mend the build.")
    for number in range(20):
        array += work(number)
    request, question = host.prepare(array), CHAT.user("Which file was that?")
    assert host.call("context/match", messages=[*array, question]) == {
        "relation": "quotes",
        "shared": len(array),
        "sameSystem": True,
    }
    assert host.call("context/quote", messages=[*array, question])["messages"] == [*request["messages"], question]
    assert host.call("context/match", messages=[*array[:5], question]) == {
        "relation": "branches",
        "shared": 5,
        "missing": len(array) - 5,
        "sameSystem": True,
    }
    only_the_opening = host.call("context/match", messages=[*array[:3], question])
    assert only_the_opening["relation"] == "restarts", "as after some agents' own compaction"
    assert host.call("context/quote", messages=[*array[:3], question])["messages"] == [*array[:3], question]
    assert (host.call("session/status")["revision"], host.transcript()) == (request["revision"], array)
