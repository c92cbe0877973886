"""`@sidecar`, typed into the real chat view, with the probe's scripted model."""

import json

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.agent import OPTIONS, SUMMARY, turns
from tests.editors.vscode.chat import Chat
from tests.support.vscode import EDITOR_TEST, eventually

pytestmark = EDITOR_TEST


@pytest.fixture
def chat(window, wire):
    window.configure("chatOptions", OPTIONS)
    yield Chat.started(window, wire)
    window.command("workbench.action.closeAuxiliaryBar")


def texts(request):
    return [part.get("text") for message in request["messages"] for part in message["parts"]]


def test_a_chat_is_one_session_that_the_window_follows(chat):
    chat.say("Name a colour", {"text": "Teal."})
    (request,) = chat.say("And another", {"text": "Ochre."})
    assert texts(request) == ["Name a colour", "Teal.", "And another"]
    assert [message["role"] for message in request["messages"]] == ["User", "Assistant", "User"]
    assert chat.session.contents() == ["Name a colour", "Teal.", "And another", "Ochre."]
    status = chat.session("session/status")
    assert (status["agent"], status["turnHeld"]) == ("@sidecar", False)
    expect(chat.window.status).to_contain_text("Name a colour")


def test_the_chats_model_summarizes_and_reads_back_what_left(chat):
    chat.say("Explain the retry logic", {"text": "It backs off."})
    chat.session("session/append", messages=[{"role": "assistant", "content": "It waits a fortnight."}, *turns(12)])
    requests = chat.say("/compact Keep the waits", {"text": SUMMARY}, shows="Compacted from")
    assert "Keep the waits" in json.dumps(requests)

    call = {"id": "c1", "name": "recall_search", "input": {"query": "fortnight"}}
    first, second = chat.say("How long does it wait?", {"call": call}, {"text": "Two weeks."})
    assert SUMMARY in json.dumps(first) and "It waits a fortnight" not in json.dumps(first)
    assert first["tools"] == ["recall_search", "recall_read", "recall_segment"]
    assert second["messages"][-2]["parts"] == [{"call": "c1", "name": "recall_search"}]
    (result,) = second["messages"][-1]["parts"]
    assert result["result"] == "c1" and "It waits a fortnight" in result["text"]


def test_an_overflow_is_recovered_from_and_another_error_is_shown(chat):
    chat.window.configure("chatOptions", OPTIONS | {"summarizer": "extractive"})
    chat.say("Explain the retry logic", {"text": "It backs off."})
    chat.session("session/append", messages=turns(20, words=600))
    overflow = {"error": "prompt is too long: 21000 tokens > 20000 maximum"}
    refused, retried = chat.say("Go on", overflow, {"text": "Recovered."})
    assert len(json.dumps(retried)) < len(json.dumps(refused))

    assert len(chat.say("Once more", {"error": "Quota exhausted"}, shows="Quota exhausted")) == 1
    assert not chat.session("session/status")["turnHeld"]


def test_only_a_tool_that_the_user_attached_is_run(chat):
    call = {"id": "c1", "name": "probe_weather", "input": {"city": "Oslo"}}
    _, second = chat.say("Is it wet?", {"call": call}, {"text": "No idea."})
    assert "Rain" not in texts(second)[-1]
    first, second = chat.say("Ask #weather now", {"call": call | {"id": "c2"}}, {"text": "It rains."})
    assert "probe_weather" in first["tools"]
    assert texts(second)[-1] == "Rain in Oslo."


def test_an_attached_file_reaches_the_model(chat):
    notes = chat.window.folder / "notes.txt"
    notes.write_text("The limit is nine retries.")
    attach = "vscode.commands.executeCommand('workbench.action.chat.attachFile', vscode.Uri.file(args.path))"
    chat.window.run(f"await {attach}", path=str(notes))
    expect(chat.window.page.locator(".chat-attached-context-attachment")).to_contain_text("notes.txt")
    (request,) = chat.say("What is the limit?", {"text": "Nine."})
    assert texts(request) == ["What is the limit?\n\nAttached: notes.txt\nThe limit is nine retries."]


def test_retrying_a_request_replaces_its_turn(chat):
    chat.say("Name a colour", {"text": "Teal."})
    chat.say("And another", {"text": "Teal again."})
    chat.session("session/pin", text="No greens")
    chat.script({"text": "Ochre."})
    chat.answer.hover()
    chat.answer.get_by_role("button", name="Retry").click()
    chat.finished("Ochre.")
    assert chat.session.contents() == ["Name a colour", "Teal.", "And another", "Ochre."]
    chat.window.notification("lacks 1 pin")


def test_stopping_a_reply_ends_the_turn_and_keeps_what_was_shown(chat):
    chat.say("Name a colour", {"text": "Teal."})
    chat.send("Take your time", {"text": "Thinking it over. There are so many.", "hangs": True})
    expect(chat.answer).to_contain_text("Thinking it over")
    assert chat.session("session/status")["turnHeld"]
    chat.window.command("workbench.action.chat.cancel")
    eventually(lambda: not chat.session("session/status")["turnHeld"])
    (request,) = chat.say("Never mind", {"text": "Fine."})
    assert texts(request)[2:] == ["Take your time", "Thinking it over. There are so many.", "Never mind"]


def test_join_continues_the_followed_session(chat, session):
    (request,) = chat.say("/join Sum it up", {"text": "It backs off."})
    assert texts(request) == session.contents()[:-1]
    assert session.contents()[-2:] == ["Sum it up", "It backs off."]


def test_a_transcript_that_happens_to_be_open_is_not_sent_back(chat, session):
    chat.window.command("sidecar.openTranscript")
    expect(chat.window.page.locator(".chat-attached-context-attachment")).to_contain_text("transcript.md")
    (request,) = chat.say("/join Sum it up", {"text": "It backs off."})
    assert texts(request)[-1] == "Sum it up"


def test_a_models_command_link_is_not_a_link(chat):
    chat.say("Link", {"text": "[press me](command:workbench.action.files.newUntitledFile)"}, shows="press me")
    assert chat.answer.locator("a[data-href^='command:']").count() == 0


def test_an_image_in_a_tools_result_is_named_and_not_spelled_out(chat):
    call = {"id": "c1", "name": "probe_weather", "input": {"city": "Oslo", "map": True}}
    _, second = chat.say("Ask #weather now", {"call": call}, {"text": "It rains."})
    assert texts(second)[-1] == "Rain in Oslo.\n(image/png of 300,000 bytes, not shown)"
