from tests.support.host import text_of


def test_a_compaction_that_was_undone_shows_nowhere_after_a_restart(daemon):
    chat = daemon.chat(window=200_000)
    first, *_ = [chat.work(800) for _ in range(10)]
    whole = chat.sent()
    assert chat.call("context/report", error={"status": 400})["retry"]
    assert "conversation-summary" in chat.sent()
    said = chat.say("Are you there?")
    chat.prepare()
    daemon.restart()
    chat = chat.seen_from(daemon.window())
    chat.append(*chat.build.reply("Yes."))
    assert text_of(chat.prepare()["messages"][:-2]) == whole
    assert chat.segments() == [] and chat.status()["compactions"] == 0
    for item in (first, said):
        explained = chat.call("session/explain", itemId=item)
        assert explained["place"] == "request" and not explained.get("steps"), explained
    chat.call("session/rewind", beforeItem=said + 1)
    assert text_of(chat.prepare()["messages"][:-1]) == whole
    assert chat.call("session/timeline")["samples"]
