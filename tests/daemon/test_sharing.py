"""Several windows on one session, and a second process beside the daemon."""

import sys
from pathlib import Path

import pytest

from tests.support.host import TASK, WINDOW, Chat, model_of, prose, refused, until
from tests.support.wire import Wire


@pytest.fixture
def pair(daemon):
    first = daemon.chat()
    return first, first.seen_from(daemon.window())


def changes(chat, kind):
    return [(each["revision"], each.get("fromItem")) for each in chat.told("session/changed", kind=kind)]


def test_two_windows_see_one_order_of_their_interleaved_appends(pair):
    sent = [
        (chat, message, chat.start("session/append", messages=[message]))
        for number in range(50)
        for side, chat in zip("AB", pair, strict=True)
        for message in [chat.build.user(f"{side} {number}")]
    ]
    results = [(chat.wire.result(request_id), message) for chat, message, request_id in sent]
    first, second = pair
    transcript = first.transcript()
    assert transcript == second.transcript() and len(transcript) == 101
    assert all(transcript[result["itemIds"][0] - 1] == message for result, message in results)
    for side in "AB":
        assert [each["content"] for each in transcript if each["content"][0] == side] == [
            f"{side} {number}" for number in range(50)
        ]
    acknowledged = sorted((result["revision"], result["itemIds"][0]) for result, _ in results)
    assert changes(first, "append")[1:] == changes(second, "append") == acknowledged


def test_requests_start_in_order_without_waiting_for_replies(daemon):
    chat = Chat(daemon.window(), "pipelined")
    chat.start("session/open", dialect="openai-chat", model=model_of(WINDOW))
    chat.start("session/append", messages=[chat.build.user(TASK)])
    prepared, read = chat.start("context/prepare"), chat.start("transcript/read")
    chat.call("session/delete")
    assert chat.wire.result(prepared)["messages"] == chat.wire.result(read)["messages"] == [chat.build.user(TASK)]


def test_an_outdated_view_is_refused_but_a_compaction_outdates_nobody(pair):
    first, second = pair
    outdated = second.status()["revision"]
    first.fill(50)
    current = refused("revisionConflict", second.say, "Mine.", expectedRevision=outdated).data["revision"]
    first.compact()
    first.call("context/report", usage={"prompt_tokens": first.prepare()["usage"]["used"] + 50})
    second.say("Mine.", expectedRevision=current)
    assert first.compactions() == second.compactions() != []


def test_a_repeated_key_returns_its_first_result_also_after_a_restart(own_daemon):
    chat = own_daemon.chat()
    params = {"idempotencyKey": "once", "expectedRevision": chat.status()["revision"]}
    result = chat.append(chat.build.user("Only once."), **params)
    chat.work()
    own_daemon.restart()
    chat = chat.seen_from(own_daemon.window())
    chat.seen_from(own_daemon.window()).call("turn/begin")
    assert chat.append(chat.build.user("Only once."), **params) == result
    assert chat.transcript().count(chat.build.user("Only once.")) == 1


def test_a_lease_keeps_other_windows_out_of_the_turn_but_lets_them_steer_and_look(pair):
    holder, other = pair
    holder.call("turn/begin")
    other.hears("session/changed", kind="turn", turnHeld=True)
    for method, params in {
        "session/append": {"messages": [other.build.user("Mine.")]},
        "context/prepare": {},
        "context/report": {"usage": {"prompt_tokens": 5}},
        "session/drop": {"itemIds": [1]},
        "session/rewind": {"toTurn": 1},
        "turn/begin": {},
        "turn/end": {},
    }.items():
        refused("turnHeld", other.call, method, **params)
    other.say("Use tabs.", info=[{"steer": True}])
    other.call("session/pin", text="Be careful.")
    assert other.status()["turnHeld"]
    assert "Use tabs." in holder.sent()


@pytest.mark.parametrize("how", ["end", "force", "close", "hang up"])
def test_a_lease_ends_and_that_is_announced(pair, how):
    holder, other = pair
    holder.call("turn/begin")
    {
        "end": lambda: holder.call("turn/end"),
        "force": lambda: other.call("turn/end", force=True),
        "close": lambda: holder.call("session/close"),
        "hang up": holder.wire.process.kill,
    }[how]()
    other.hears("session/changed", kind="turn", turnHeld=False)
    other.say("Mine.")


def test_a_lease_can_be_taken_by_force(pair):
    holder, other = pair
    holder.call("turn/begin")
    other.call("turn/begin", force=True)
    refused("turnHeld", holder.prepare)


def test_joining_and_looking_change_nothing_even_while_a_tool_runs(daemon):
    chat = daemon.chat(compactionDetail="minimal")
    chat.fill(85)
    chat.append(*chat.build.reply(calls=[("running", "bash", {"command": "make"})]))
    log = daemon.folder(chat) / "updates.jsonl"
    before = log.read_bytes()
    looker = chat.seen_from(daemon.window(env={"SIDECAR_COMPACTION_DETAIL": "none"}))
    for method in ("session/status", "context/preview", "transcript/read", "segment/list", "recall/tools"):
        looker.call(method)
    assert looker.status()["options"]["compactionDetail"] == "minimal"
    assert looker.found("INC-42") == [1]
    looker.call("session/close")
    assert log.read_bytes() == before
    assert not looker.told("session/changed")


def test_each_session_has_the_environment_of_the_window_that_opened_it(daemon):
    plain, terse = daemon.window(), daemon.window(env={"SIDECAR_COMPACTION_MODE": "summary"})
    chats = [Chat.create(plain), Chat.create(terse)]
    assert [Chat(plain, chat.id).status()["options"]["compactionMode"] for chat in chats] == ["segments", "summary"]
    chats[1].call("session/close")
    assert chats[1].seen_from(plain).status()["options"]["compactionMode"] == "segments"


def test_a_bad_variable_troubles_only_its_own_window(daemon):
    chat = daemon.chat()
    chat.call("session/close")
    bad = Chat(daemon.window(env={"SIDECAR_PRUNING": "sometimes"}), chat.id)
    assert "SIDECAR_PRUNING" in refused("invalidParams", bad.call, "session/open").message
    refused("invalidParams", Chat.create, bad.wire)
    assert TASK in chat.sent()


def test_a_second_process_is_kept_out_until_the_last_window_has_gone(daemon, pair):
    first, second = pair
    with Wire.spawn(daemon.home) as private:
        outsider = Chat(private, first.id)
        for method in ("session/open", "context/prepare", "session/delete"):
            refused("sessionBusy", outsider.call, method)
        assert first.id in [row["sessionId"] for row in private.call("session/list", {})["sessions"]]
        first.call("session/close")
        refused("sessionBusy", outsider.call, "session/open")
        second.wire.close()

        def opens():
            request_id = outsider.start("session/open")
            return "result" in private.wait_for(lambda message: message.get("id") == request_id)

        until(opens)
        assert TASK in outsider.sent()
        refused("sessionBusy", first.call, "session/open")


def test_a_closed_window_hears_no_more(pair):
    first, second = pair
    second.call("session/close")
    first.say("Unheard.")
    second.status()
    assert not second.told("session/changed")


def test_deleting_removes_every_file_and_tells_the_windows(daemon, pair):
    first, second = pair
    first.fill(50)
    revision = first.compact()["revision"]
    first.call("turn/begin")
    second.call("session/delete")
    assert first.hears("session/changed", kind="delete")["revision"] == revision
    assert not daemon.folder(first).exists()
    refused("unknownSession", first.prepare)
    assert second.call("session/open", dialect="anthropic", model=model_of(WINDOW))["created"]
    assert second.say("A new start.") == 1


def test_the_list_is_newest_first_and_filters_by_workspace_and_parent(daemon):
    wire = daemon.window()
    parent, child, other = (Chat.create(wire) for _ in range(3))
    other.call("session/open", workspace="/list/other")
    child.call("session/open", workspace="/list/one", parentId=parent.id)
    child.call("session/close")
    parent.call("session/open", workspace="/list/one", title="The parent")

    def listed(**filters):
        return [(row["sessionId"], row.get("title")) for row in wire.call("session/list", filters)["sessions"]]

    assert listed(workspace="/list/one") == [(parent.id, "The parent"), (child.id, None)]
    assert listed(parentId=parent.id) == [(child.id, None)]


def test_a_long_list_comes_in_pages(own_daemon):
    wire = own_daemon.window()
    created = [Chat.create(wire, task=None).id for _ in range(205)]
    first = wire.call("session/list", {})
    second = wire.call("session/list", {"cursor": first["nextCursor"]})
    assert [row["sessionId"] for row in first["sessions"] + second["sessions"]] == created[::-1]
    assert "nextCursor" not in second


def test_a_watcher_does_not_lend_the_session_its_environment(daemon):
    chat = daemon.chat()
    chat.call("session/close")
    chat.call("session/watch")
    chat.seen_from(daemon.window(env={"SIDECAR_COMPACTION_MODE": "summary"}))
    assert chat.status()["options"]["compactionMode"] == "summary"


@pytest.mark.skipif(sys.platform != "linux", reason="counts another process's threads")
def test_a_flood_of_searches_leaves_threads_for_other_sessions(own_daemon):
    chat = own_daemon.chat(window=10_000_000)
    threads = Path(f"/proc/{own_daemon.process.pid}/task")
    before = len(list(threads.iterdir()))
    chat.start("session/append", messages=[chat.build.user(prose(500))] * 500)
    for request_id in [chat.start("transcript/search", query="goes") for _ in range(60)]:
        assert chat.wire.result(request_id)["hits"]
    assert len(list(threads.iterdir())) - before < 16
