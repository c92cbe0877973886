"""What editors show: the list of sessions, what fills the window, what a compaction kept, and the request as text."""

import pytest

from tests.support.checkers import DIALECTS
from tests.support.host import TASK, Summarizer, prose, refused


def run(chat, tool, arguments, output, text=None):
    call = f"call_{chat.status()['items']}", tool, arguments
    return chat.append(*chat.build.reply(text, calls=[call]), chat.build.result(call[0], output))["itemIds"][-1]


def test_an_onlooker_hears_of_every_session_without_opening_any(daemon):
    onlooker = daemon.window()
    onlooker.call("session/watchList")
    chat = daemon.chat(task="<system-reminder>Rules</system-reminder>\nFix\nthe key sk-12345678.")
    chat.call("session/open", agent="codex")
    chat.call("session/rename", title=" Mine ")
    chat.call("session/redact", text="sk-12345678")
    fork = chat.call("session/fork")["sessionId"]
    chat.call("session/delete")
    onlooker.notification("session/listed", lambda notice: notice["kind"] == "delete")
    heard = {(each["sessionId"], each["kind"]): each.get("row") for each in onlooker.notifications("session/listed")}
    assert "firstPrompt" not in heard[chat.id, "create"] and heard[chat.id, "delete"] is None
    assert heard[chat.id, "append"]["firstPrompt"] == "Fix the key sk-12345678."
    assert heard[chat.id, "redact"]["firstPrompt"] == "Fix the key [redacted]."
    assert heard[fork, "create"].items() >= {"title": "Mine", "agent": "codex", "forkedFrom": chat.id}.items()


def test_a_blank_pin_is_refused(daemon):
    refused("invalidParams", daemon.chat().call, "session/pin", text=" \n")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_overview_names_the_largest_items_files_and_commands(daemon, dialect):
    chat = daemon.chat(dialect=dialect)
    reads = [run(chat, "read_file", {"path": "big.py"}, prose(tokens)) for tokens in (600, 900)]
    run(chat, "read_file", {"path": "small.py"}, prose(100))
    tests = run(chat, "bash", {"command": "make test"}, prose(1200))
    chat.call("session/pin", itemId=reads[1])
    now = chat.call("context/overview")
    assert [each["name"] for each in now["items"][:3]] == ["bash make test", "read_file big.py", "read_file big.py"]
    big, small = now["files"]
    assert (big["name"], big["itemIds"][:2], big["pinned"], small["name"]) == ("big.py", reads[::-1], True, "small.py")
    assert 0 < big["tokens"] - now["items"][1]["tokens"] - now["items"][2]["tokens"] < 50, "the calls count too"
    assert [(each["name"], each["itemIds"][0]) for each in now["commands"]] == [("make test", tests)]
    assert now["byKind"] == chat.status()["byKind"] and now["trigger"] == pytest.approx(16_000, rel=0.05)


def test_a_file_that_the_shell_prints_counts_as_read(daemon):
    chat = daemon.chat()
    chat.call("session/open", workspace="/srv")
    run(chat, "exec_command", {"cmd": "nl -ba a.py | sed -n '1,90p'", "workdir": "/srv"}, prose(900))
    last = run(chat, "bash", {"command": "cat a.py"}, prose(600))
    run(chat, "bash", {"command": "make"}, prose(300))
    now = chat.call("context/overview")
    assert [[each["name"] for each in now[kind]] for kind in ("files", "commands")] == [["/srv/a.py"], ["make"]]
    run(chat, "bash", {"command": "cat absent.py"}, "Exit code 1")
    for number in range(6):
        run(chat, "bash", {"command": f"make part{number}"}, prose(1200))
    chat.call("context/compact")
    memories = chat.call("compaction/handover")["memories"]
    assert [(each["text"], each["itemId"]) for each in memories if each["text"].endswith(("a.py", "absent.py"))] == [
        ("/srv/a.py", last)
    ]


def test_a_handover_says_what_was_kept_and_what_left(daemon):
    chat = daemon.chat(Summarizer("The agent uses polling because the socket library leaks handles."))
    refused("invalidParams", chat.call, "compaction/handover")
    run(chat, "read_file", {"path": "a.py"}, prose(900), "I use polling because the socket library leaks handles.")
    run(chat, "read_file", {"path": "b.py"}, prose(900), "I chose tabs, like every Makefile.")
    chat.append(*chat.build.reply("The touched diffs are all small."))
    chat.say("Now write the documentation.")
    chat.fill(60)
    revision = chat.status()["revision"]
    done = chat.call("context/compact")
    (row,) = chat.call("compaction/list")["compactions"]
    assert (row["number"], row["summarizer"], row["trigger"], row["after"]) == (1, "client", "manual", done["after"])
    memories = chat.call("compaction/handover")["memories"]
    fates = {each["text"]: each["fate"] for each in memories if each["kind"] != "file"}
    assert fates == {
        "Now write the documentation.": "kept",
        TASK: "kept",
        "I use polling because the socket library leaks handles.": "mentioned",
        "I chose tabs, like every Makefile.": "left",
    }
    assert {each["fate"] for each in memories if each["kind"] == "file"} <= {"mentioned", "left"}
    assert chat.call("segment/list")["segments"][0]["topic"] == TASK
    chat.call("session/rewind", toRevision=revision)
    assert chat.call("compaction/list")["compactions"] == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_request_reads_as_text(daemon, dialect):
    chat = daemon.chat(dialect=dialect)
    chat.fill(60)
    chat.call("context/compact")
    chat.say('Print "two"\nlines.')
    chat.prepare(system="Be brief.", tools=chat.call("recall/tools")["tools"])
    text = chat.wire.call("workspace/textDocumentContent", {"uri": f"sidecar://session/{chat.id}/request.md"})["text"]
    places = [text.index(each) for each in ("Be brief.", "name: recall_search", "## Summary", 'Print "two"\nlines.')]
    assert places == sorted(places)


def test_an_agent_that_begins_its_array_anew_has_compacted_by_itself(daemon):
    chat = daemon.chat(task=None)
    chat.call("session/open", options={"passthrough": True})
    build, rule, wish = chat.build, "Never touch the billing tables.", "Please use tabs in every file."
    array = [build.user(rule), *build.reply("Noted."), build.user(wish), *build.reply(prose(300)), build.user("Go.")]
    chat.call("context/prepare", messages=array)
    chat.call("context/prepare", messages=[build.user(f"The story so far. {wish}")])
    (row,) = chat.call("compaction/list")["compactions"]
    assert row["byAgent"] and row["before"] > 300 > row["after"] > 0
    assert chat.status().items() >= {"compactions": 1, "agentCompactions": 1}.items()
    fates = {each["text"]: each["fate"] for each in chat.call("compaction/handover")["memories"]}
    assert (fates[rule], fates[wish]) == ("left", "kept")
