"""One window: what it is handed, what it is told and what it can read back."""

from pathlib import Path

import pytest

from tests.support.checkers import DIALECTS, extends
from tests.support.host import TASK, WINDOW, Chat, Summarizer, model_of, prose, refused, text_of


@pytest.fixture
def compacted(daemon):
    """Item 3 holds ZEBRA-7731, and has left the request."""
    chat = daemon.chat()
    chat.work(text=f"{prose(200)}\nThe build of ZEBRA-7731 is green.\r\n")
    chat.fill(40)
    chat.compact()
    return chat


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_long_append_is_counted_and_checked_as_its_messages_are_one_by_one(daemon, dialect):
    at_once, singly = (daemon.chat(dialect=dialect, window=200_000) for _ in range(2))
    say, messages = at_once.build, []
    for number in range(30):
        call = f"call_{number}", "read", {"path": f"é/{number}.py"}
        output = prose(number**2 * 6) + ("次", " ", "\ufdd0")[number % 3]
        messages += [*say.reply(" \n" * number, [call]), say.result(call[0], output)]
    assert refused("invalidParams", at_once.append, *messages, {"role": "robot"}).data["index"] == len(messages)
    at_once.append(*messages)
    for message in messages:
        singly.append(message)
    assert at_once.prepare()["usage"] == singly.prepare()["usage"]
    assert at_once.sent() == singly.sent()


def test_a_huge_message_is_stored_and_read_back_whole(daemon):
    chat, text = daemon.chat(), 'a "quoted" line\\ of é 次 😀\n' * 300_000 + "The end is ZEBRA-7731."
    item_id = chat.work(text=text)
    assert chat.transcript()[-1]["content"].startswith(text)
    assert "ZEBRA-7731" in chat.sent()
    assert chat.found("ZEBRA-7731") == [item_id]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_long_tool_loop_is_compacted_inside_its_turn(daemon, dialect):
    chat = daemon.chat(dialect=dialect)
    previous = chat.prepare()
    for _ in range(60):
        chat.work(800)
        request = chat.prepare()
        assert "rewrite" in request or extends(dialect, previous["messages"], request["messages"])
        assert TASK in text_of(request["messages"])
        previous = request
    records = chat.compactions(status="completed")
    assert len(records) == chat.status()["compactions"] > 1
    assert all(each["before"] >= WINDOW * 0.8 and each["after"] <= WINDOW * 0.55 for each in records)


def test_a_restart_changes_no_request(own_daemon):
    chats = [own_daemon.chat(dialect=dialect, pruning="stable") for dialect in DIALECTS]
    for chat in chats:
        chat.call("session/pin", text="Never push to main.")
        for _ in range(30):
            chat.work(1500)
            chat.prepare(system="Be brief.")
    before = [chat.prepare() for chat in chats]
    own_daemon.restart()
    assert [chat.seen_from(own_daemon.window()).prepare() for chat in chats] == before


@pytest.mark.parametrize(
    ("mode", "named"), [("summary", []), ("transcript", ["updates.jsonl"]), ("segments", ["compaction/INDEX.md"])]
)
def test_the_mode_sets_the_paths_that_follow_the_summary(daemon, mode, named):
    chat = daemon.chat(compactionMode=mode)
    chat.fill(85)
    sent, folder = chat.sent(), daemon.folder(chat)
    assert [path for path in ("updates.jsonl", "compaction/INDEX.md") if str(folder / path) in sent] == named
    assert all((folder / path).is_file() for path in named)
    assert len(chat.segments()) == (mode == "segments")
    assert "Part" in chat.call("recall/call", name="recall_read", arguments={"item": 3})["text"]


def test_what_left_the_request_is_found_and_read_back(compacted):
    assert "is green" not in compacted.sent()
    assert compacted.found("ZEBRA-7731") == [3]
    assert "is green.\r\n" in compacted.transcript()[2]["content"]
    [segment] = compacted.segments()
    text = compacted.call("segment/read", number=segment["number"])["text"]
    assert "ZEBRA-7731 is green" in text
    assert text.encode() == Path(segment["path"]).read_bytes()
    names = [tool["function"]["name"] for tool in compacted.call("recall/tools")["tools"]]
    assert "recall_search" in names
    assert "is green" in compacted.call("recall/call", name="recall_search", arguments='{"query": "zebra"}')["text"]


def test_a_plain_lsp_client_reads_back_through_commands_and_documents(compacted):
    def command(name, **params):
        arguments = [{"sessionId": compacted.id} | params]
        return compacted.wire.call("workspace/executeCommand", {"command": name, "arguments": arguments})

    def document(uri):
        return compacted.wire.call("workspace/textDocumentContent", {"uri": uri})["text"]

    assert command("sidecar.transcript.search", query="ZEBRA-7731")["hits"][0]["itemId"] == 3
    [segment] = command("sidecar.segment.list")["segments"]
    assert "is green" in document(segment["uri"])
    assert "is green" in document(f"sidecar://session/{compacted.id}/items/3-3.md")
    assert Path(segment["path"]).name in document(f"sidecar://session/{compacted.id}/index.md")
    compacted.fill(50)
    assert command("sidecar.context.compact")["status"] == "completed"
    refused("unknownSession", document, "sidecar://session/nobody/index.md")
    refused("invalidParams", document, "sidecar://elsewhere")


def test_a_compaction_is_announced_with_its_cause_and_its_sizes(daemon):
    chat = daemon.chat()
    chat.prepare()
    chat.fill(85)
    before = chat.told("session/usage")[-1]["used"]
    request = chat.prepare()
    started, done = chat.compactions()
    assert (started["status"], done["status"]) == ("in_progress", "completed")
    assert started["compactionId"] == done["compactionId"]
    assert (done["trigger"], done["strategy"], done["sourceIds"][0][0]) == ("automatic", "extractive", 2)
    assert (done["before"], done["after"]) == (before, request["usage"]["used"])
    assert chat.told("session/usage")[-1]["used"] == chat.status()["usage"]["used"] == done["after"]
    assert chat.told("session/changed")[-1]["revision"] == request["revision"]
    assert request["rewrite"]["reason"] == "compaction"
    assert "rewrite" not in chat.prepare()


def test_status_says_what_fills_the_window(compacted):
    compacted.prepare(system=prose(500))
    status = compacted.status()
    assert {"system", "summary", "user", "tool_result"} <= status["byKind"].keys()
    assert sum(status["byKind"].values()) == pytest.approx(status["usage"]["used"], abs=10)
    assert list(status["byTool"]) == ["read_file"]
    assert (status["turns"], status["compactions"], len(status["summaries"])) == (1, 1, 1)


def test_a_preview_shows_the_request_and_changes_nothing(daemon):
    chat = daemon.chat()
    chat.fill(85)
    chat.append(*chat.build.reply(calls=[("open", "bash", {"command": "make"})]))
    before = chat.status()
    assert chat.checked(chat.call("context/preview"))["usage"]["used"] > WINDOW * 0.85
    assert chat.status() == before
    assert chat.prepare()["messages"] == chat.call("context/preview")["messages"]


def test_a_reminder_goes_last_and_only_once(daemon):
    chat = daemon.chat()
    chat.work()
    assert "Two files are open." in text_of(chat.prepare(reminder="Two files are open.")["messages"][-1])
    after = chat.prepare()
    assert "Two files" not in text_of([after, chat.transcript()])
    assert "rewrite" not in after


def test_expected_tokens_make_room_ahead(daemon):
    chat = daemon.chat()
    chat.fill(60)
    chat.prepare(expectTokens=1000)
    assert not chat.compactions()
    assert chat.prepare(expectTokens=7000)["usage"]["used"] + 7000 <= WINDOW * 0.8
    assert [each["trigger"] for each in chat.compactions(status="completed")] == ["event"]


def test_options_are_stored_and_null_returns_one_to_its_default(daemon):
    chat = daemon.chat(compactionDetail="minimal", keepRecent=5)
    chat.call("session/open", options={"keepRecent": None})
    options = chat.status()["options"]
    assert (options["compactionDetail"], options["keepRecent"]) == ("minimal", 2)


def test_the_environment_outranks_a_session_option(daemon):
    wire = daemon.window(env={"SIDECAR_COMPACTION_MODE": "summary", "SIDECAR_TRIGGER_PERCENT": "60"})
    chat = Chat.create(wire, compactionMode="segments")
    chat.fill(62)
    chat.prepare()
    assert (chat.status()["compactions"], chat.segments()) == (1, [])


def test_the_session_goes_on_once_a_request_can_fit(daemon):
    chat = daemon.chat(window=4000)
    error = refused("budgetTooSmall", chat.prepare, system=prose(5000))
    assert error.data["needed"] > error.data["size"] == 4000
    assert TASK in chat.sent()
    chat.say(prose(5000))
    refused("budgetTooSmall", chat.prepare)
    chat.say("Never mind that.")
    assert "Never mind that." in chat.sent()
    chat.say(prose(5000))
    chat.call("session/open", model=model_of(WINDOW))
    assert prose(5000) in chat.sent()


def test_what_cannot_shrink_is_told_once_and_compaction_does_not_thrash(daemon):
    chat = daemon.chat(window=32_000)
    for turn in range(10):
        chat.prepare(system=prose(27_000))
        chat.append(*chat.build.reply("Done."), chat.build.user(f"Now step {turn}."))
    assert not chat.compactions()
    assert len(chat.warnings()) == len([each for each in chat.told("session/usage") if "warning" in each]) == 1


def test_a_huge_result_becomes_an_excerpt_and_reads_back_whole(daemon):
    chat = daemon.chat()
    item_id = chat.work(300_000)
    chat.prepare()
    [trim] = chat.compactions(strategy="trim", status="completed")
    assert trim["sourceIds"] == [[item_id, item_id]]
    assert trim["before"] > 300_000 > WINDOW >= trim["after"]
    assert chat.transcript()[-1]["content"].endswith(prose(300_000).strip())


def test_broken_unicode_is_replaced(daemon):
    chat = daemon.chat(model := Summarizer())
    chat.work(text="half \ud83d an emoji")
    assert "half \ufffd an emoji" in chat.sent()
    assert chat.found("emoji") == [3]
    chat.fill(40)
    chat.compact()
    assert "half \ufffd an emoji" in text_of(model.call(1))


def test_the_daemons_log_holds_no_conversation_text(compacted, daemon):
    refused("invalidParams", compacted.append, {"role": "ZEBRA-7731"})
    assert "ZEBRA" not in (daemon.home / "daemon.log").read_text()


def test_a_pin_is_in_every_request_until_it_is_unpinned(compacted):
    compacted.call("session/pin", itemId=3)
    compacted.call("session/pin", text="Never push to main.")
    compacted.fill(85)
    assert all(text in compacted.sent() for text in ("ZEBRA-7731 is green", "Never push to main."))
    compacted.call("session/unpin", text="Never push to main.")
    assert "Never push to main." not in compacted.sent()
    assert [pin["itemId"] for pin in compacted.status()["pins"]] == [3]
