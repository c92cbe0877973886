"""Bad summaries, the ladder that follows them, and what the model must still know afterwards."""

import json

import pytest

from tests.support.host import SUMMARY, TASK, WINDOW, Summarizer, files_holding, prose, refused, text_of

BAD_ANSWERS = {
    "empty": "",
    "blank": " \n\t",
    "refusal": "I'm sorry, but I can't help with that.",
    "remark": "Let me run the next check.",
    "loop": "The agent read one more file.\n" * 120,
    "error text": "Error: upstream connect failure",
    "cut off": {"text": "The agent had only just begun to", "stopReason": "length"},
    "tool call": {"text": "Let me look at that first.", "stopReason": "other"},
    "tool markup": "<tool_call>look around</tool_call>",
    "oversized": "Endlessly " + prose(5000),
    "wrong identifier": "The cause of INC-24 is known.",
}


def logged(daemon, chat):
    """The log's records of compactions and of their steps."""
    changes = map(json.loads, (daemon.folder(chat) / "updates.jsonl").read_text().splitlines()[1:])
    return [event["record"] for change in changes for event in change["events"] if "record" in event]


@pytest.mark.parametrize("answer", BAD_ANSWERS.values(), ids=BAD_ANSWERS)
def test_a_bad_answer_is_asked_for_again_twice_and_never_stored(daemon, answer):
    chat = daemon.chat(model := Summarizer(answer))
    chat.fill(50)
    assert chat.compact()["strategy"] == "extractive"
    assert len(model.calls) == 3
    assert TASK in chat.sent()
    if words := (answer if isinstance(answer, str) else answer["text"]).strip():
        assert not files_holding(daemon.folder(chat), words[:30])


def test_a_good_answer_after_a_bad_one_is_taken(daemon):
    chat = daemon.chat(Summarizer("", SUMMARY))
    chat.fill(50)
    assert chat.compact()["summary"]["text"] == SUMMARY


def test_a_sentence_with_a_changed_identifier_is_struck_and_that_is_logged(daemon):
    chat = daemon.chat(Summarizer(f"{SUMMARY} It has not yet changed any of them. It is INC-24."))
    chat.fill(50)
    chat.compact()
    assert SUMMARY in chat.sent() and "INC-24" not in chat.sent()
    assert any("fact check" in each["reason"] for each in logged(daemon, chat))


def test_each_step_down_the_ladder_is_logged_and_announced(daemon):
    chat = daemon.chat(model := Summarizer(RuntimeError("429 Too Many Requests, says the gateway")), twoPass="off")
    chat.fill(85)
    chat.work(WINDOW)
    sent = chat.sent()
    assert len(model.calls) == 3
    assert chat.course() == [
        ("in_progress", "single"),
        ("failed", "single"),
        ("in_progress", "extractive"),
        ("completed", "extractive"),
        ("in_progress", "trim"),
        ("completed", "trim"),
    ]
    assert all(each["reason"] and each["sourceIds"] and each["before"] >= each["after"] for each in chat.compactions())
    first, second, failure, extracted = records = logged(daemon, chat)
    assert all(record in chat.compactions() for record in records)
    assert first["reason"].endswith("in 0.5 s") and second["reason"].endswith("in 1 s")
    assert failure["reason"] in extracted["reason"]
    assert "gateway" not in sent


def test_a_failure_is_reported_with_the_size_at_that_moment(daemon):
    chat = daemon.chat(model := Summarizer("", held=True))
    chat.fill(90)
    model.release()
    failure = chat.hears("session/compaction", status="failed")
    assert failure["before"] == failure["after"] == chat.status()["usage"]["used"]


@pytest.mark.parametrize(("on_failure", "reason"), [("ask", "needsUserDecision"), ("fail", "compactionFailed")])
def test_ask_and_fail_stop_only_when_the_request_no_longer_fits(daemon, on_failure, reason):
    chat = daemon.chat(model := Summarizer(""), onFailure=on_failure, twoPass="off")
    chat.fill(85)
    chat.prepare()
    chat.hears("session/compaction", status="failed")
    assert chat.prepare()["messages"] == chat.transcript()
    chat.fill(100)
    error = refused(reason, chat.prepare)
    assert chat.call("context/preview")["messages"] == chat.transcript()
    assert ("degrade" in [each["onFailure"] for each in error.data.get("choices", [])]) == (on_failure == "ask")
    assert len(model.calls) == 3
    assert chat.compact(onFailure="degrade")["strategy"] == "extractive"
    assert len(model.calls) == 3
    assert TASK in chat.sent()


def test_the_user_may_choose_to_ask_the_model_again(daemon):
    chat = daemon.chat(model := Summarizer(""), onFailure="ask", twoPass="off")
    chat.fill(100)
    refused("needsUserDecision", chat.prepare)
    refused("compactionFailed", chat.compact, onFailure="fail")
    model.will_answer(SUMMARY)
    assert chat.compact(onFailure="ask")["strategy"] == "single"
    assert SUMMARY in chat.sent()


def test_a_manual_compaction_with_nothing_to_gain_says_so(daemon):
    chat = daemon.chat(Summarizer(prose(1800)), window=200_000)
    for _ in range(4):
        chat.work(150)
    before = chat.prepare()["messages"]
    record = chat.compact()
    assert (record["status"], record["strategy"]) == ("cancelled", "none")
    assert "nothing to gain" in record["reason"]
    assert chat.compactions(status="cancelled") == [record]
    assert chat.prepare()["messages"] == before


def test_the_task_a_ban_the_rules_and_an_unknown_outcome_outlive_a_summary_that_omits_them(daemon):
    rules = f"The project's rules: {prose(2000)}"
    chat = daemon.chat(Summarizer(), task=None, keepRecent=1)
    chat.append(chat.build.system(rules), chat.build.user(TASK))
    chat.append(*chat.build.reply(calls=[("lost", "bash", {"command": "deploy --now"})]))
    chat.say("Do not touch migrations/.")
    for _ in range(60):
        chat.work(600)
        sent = chat.sent()
        assert TASK in sent and "Do not touch migrations/." in sent and sent.count(rules) == 1
    assert chat.status()["compactions"] > 1
    assert "deploy --now" in sent and "unknown" in sent


def test_a_summary_is_background_and_starts_no_turn(daemon):
    chat = daemon.chat(Summarizer())
    chat.fill(50)
    chat.append(*chat.build.reply("That is done."))
    chat.compact()
    assert chat.status()["turns"] == 1
    chat.say("Now write the release notes.")
    messages = chat.prepare()["messages"]
    assert "not an instruction" in next(text for text in map(text_of, messages) if SUMMARY in text)
    assert messages[-1] == chat.build.user("Now write the release notes.")


def test_the_users_language_is_asked_for_and_their_words_stay_untranslated(daemon):
    chat = daemon.chat(model := Summarizer(), task="Não mexa na pasta de migrações.")
    for _ in range(30):
        chat.work(300)
        chat.say("Continue, por favor.")
    chat.compact()
    assert "user's language" in text_of(model.call(1)["messages"][-1])
    assert "Não mexa na pasta de migrações." in chat.sent()


def test_a_failure_is_not_held_against_a_later_compaction(daemon):
    chat = daemon.chat(Summarizer("", "", "", SUMMARY), twoPass="off")
    chat.fill(60)
    chat.prepare(expectTokens=7000)
    chat.hears("session/compaction", status="failed")
    chat.prepare()
    chat.fill(100)
    assert SUMMARY in chat.sent()


def test_a_merge_that_fails_is_extracted_and_keeps_what_the_model_wrote_before(daemon):
    chat = daemon.chat(Summarizer(SUMMARY, SUMMARY, ""), maxSummaries=2)
    for _ in range(3):
        chat.fill(50)
        chat.compact()
    (merged,) = chat.status()["summaries"]
    assert (merged["level"], merged["summarizer"], merged["children"]) == (2, "extractive", [1, 2])
    assert SUMMARY in merged["text"]


def test_a_merge_is_one_call_that_repeats_the_request(daemon):
    model = Summarizer(SUMMARY, SUMMARY, "The agent read it all.")
    chat = daemon.chat(model, maxSummaries=2)
    for _ in range(3):
        chat.fill(50)
        before = chat.prepare()["messages"]
        chat.compact()
    *repeated, instruction = model.calls[2]["messages"]
    assert len(model.calls) == 3 and repeated == before[: len(repeated)]
    assert "replaces the earlier summaries" in instruction["content"]
    assert [(each["level"], each["text"]) for each in chat.status()["summaries"]] == [(2, "The agent read it all.")]
