"""What only Gemini has: calls without ids, thought signatures, and two spellings of each field."""

from base64 import b64decode

import pytest
from google.genai import types

from sidecar.dialects.registry import checked, dialect_named
from sidecar.dialects.settings import asks_for_reasoning, fit_settings, thinking_budget
from sidecar.errors import Refusal
from tests.support.checkers import check_body
from tests.support.checkers.builders import BUILDERS, png
from tests.support.checkers.gemini import check_signatures
from tests.support.core import Host, prose

SAY, GEMINI = BUILDERS["gemini"], dialect_named("gemini")
PLACEHOLDER = "skip_thought_signature_validator"


def model(*parts):
    return {"role": "model", "parts": list(parts)}


def call(name, **more):
    return {"functionCall": {"name": name, "args": {"path": name}} | more}


def result(name, output, **more):
    return {"functionResponse": {"name": name, "response": {"output": output}} | more}


def accepted(host, **params):
    request = host.prepare(**params)
    check_body(
        "gemini", {"contents": request.messages} | ({"systemInstruction": request.system} if request.system else {})
    )
    return request.messages


@pytest.fixture
def host():
    host = Host("gemini", model="gemini-2.5-pro")
    host.user("Go.")
    return host


def test_results_without_ids_answer_the_calls_of_their_name_in_order(host):
    host.append(model(call("read"), call("grep"), call("read")))
    host.append(*(SAY.user([result(*each)]) for each in [("grep", "found"), ("read", "one"), ("read", "two")]))
    assert accepted(host)[-1] == SAY.user([result("read", "one"), result("grep", "found"), result("read", "two")])


@pytest.mark.parametrize(("asked", "answered"), [({}, {"id": "read-17"}), ({"id": "c1"}, {})])
def test_a_call_and_its_result_pair_where_only_one_has_an_id(host, asked, answered):
    host.append(model(call("read", **asked)), SAY.user([result("read", "the text", **answered)]))
    assert accepted(host)[1:] == [model(call("read", **asked)), SAY.user([result("read", "the text", **asked)])]


def test_a_filler_stands_in_the_place_of_its_call_until_the_result_comes(host):
    host.append(model(call("read"), call("grep")), SAY.user([result("grep", "found")]))
    filler, found = accepted(host)[-1]["parts"]
    assert (filler["functionResponse"]["name"], found) == ("read", result("grep", "found"))
    host.append(SAY.user([result("read", "late")]))
    assert accepted(host)[-1]["parts"] == [result("read", "late"), found] and host.last.rewrite


def test_the_chunks_of_a_stream_become_one_turn(host):
    parts = [{"text": "Hm.", "thought": True}, {"text": "Reading."}, call("read") | {"thoughtSignature": "c2ln"}]
    host.append(*map(model, parts), model({"text": ""}), {"role": "model"}, SAY.user([result("read", "out")]))
    assert accepted(host)[1] == model(*parts)


def test_chunks_that_stay_apart_keep_their_results_in_order():
    host = Host("gemini", model="gemini-2.5-pro", passthrough=True)
    chunks = [model(call("read")), model(call("read"), call("read"))]
    host.append(SAY.user("Go."), *chunks, *(SAY.user([result("read", text)]) for text in "abc"))
    assert accepted(host)[1:] == [*chunks, SAY.user([result("read", text) for text in "abc"])]


@pytest.mark.parametrize(("name", "signature"), [("gemini-2.5-flash", None), ("gemini-3-pro-preview", PLACEHOLDER)])
def test_an_unsigned_call_gets_the_placeholder_where_the_model_needs_one(name, signature):
    host = Host("gemini", model=name)
    host.user("Go.")
    host.round("one", "two")
    assert [part.get("thoughtSignature") for part in accepted(host)[1]["parts"]] == [signature, None]


def test_signatures_outlive_pruning_and_compaction_byte_for_byte():
    host = Host("gemini", model="gemini-3-pro-preview")
    host.user("Go.")
    for number in range(30):
        host.round(prose(500), prose(200), thinking=f"Thought {number}.")
        check_signatures(accepted(host))
        assert PLACEHOLDER not in host.last.text
    host.compact()
    check_signatures(accepted(host))
    assert "conversation-summary" in host.last.text and PLACEHOLDER not in host.last.text


def test_a_refused_signature_gives_way_to_the_placeholder():
    host = Host("gemini", model="gemini-3-pro-preview")
    host.user("Go.")
    host.round("out", thinking="Hm.")
    host.prepare()
    error = {"error": {"code": 400, "message": "Corrupted thought signature.", "status": "INVALID_ARGUMENT"}}
    assert host.report_error(error).retry
    (part,) = accepted(host)[1]["parts"]
    assert part["thoughtSignature"] == PLACEHOLDER and part["functionCall"]["name"] == "bash"


def test_the_attachment_that_an_error_names_leaves(host):
    good, bad = png(20, 20), png(30, 30)
    host.append(*SAY.reply("Show me."), SAY.user([SAY.image_part(bad), SAY.image_part(good)]))
    host.prepare()
    assert host.report_error("* GenerateContentRequest.contents[2].parts[0].inline_data: Invalid image.").retry
    assert good in host.prepare().text and bad not in host.last.text


@pytest.mark.parametrize(
    "message",
    [
        "API key not valid. Please pass a valid API key.",
        "User location is not supported for the API use.",
        "Invalid JSON payload received. Unknown name \"x\" at 'generation_config': Cannot find field.",
        "* GenerateContentRequest.tools[0].function_declarations[3].name: Invalid function name.",
        "Thinking level is not supported for this model.",
        "Unable to submit request because it has a maxOutputTokens value of 99999.",
    ],
)
def test_an_error_that_is_not_about_the_history_changes_nothing(host, message):
    host.round("out", thinking="Hm.")
    host.prepare()
    assert not host.report_error({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}).retry


@pytest.mark.parametrize("by_alias", [False, True])
@pytest.mark.parametrize("exclude_none", [False, True])
def test_the_sdks_objects_are_read_however_they_are_dumped(host, by_alias, exclude_none):
    image = types.Part.from_bytes(data=b64decode(png(640, 480)), mime_type="image/png")
    asked = types.Part(function_call=types.FunctionCall(name="read", args={"path": "a"}), thought_signature=b"\xff" * 9)
    answered = types.Part.from_function_response(name="read", response={"result": "the text"})
    contents = [types.ModelContent([asked]), types.UserContent([answered, image])]
    messages = [each.model_dump(mode="json", by_alias=by_alias, exclude_none=exclude_none) for each in contents]
    host.append(*messages)
    assert accepted(host)[1:] == messages
    signature, asking, answer, shown = (item for message in messages for item in GEMINI.parse(message))
    assert (signature.opaque_size, asking.calls[0].arguments, answer.text) == (12, '{"path":"a"}', "the text")
    assert (shown.media[0].width, shown.media[0].height) == (640, 480)


def test_an_error_in_a_response_is_a_failure():
    (item,) = GEMINI.parse(SAY.user([{"functionResponse": {"name": "read", "response": {"error": "No file."}}}]))
    assert (item.failed, item.text) == (True, "No file.")


def test_leading_system_messages_join_the_system_instruction():
    host = Host("gemini")
    host.append(SAY.system("Rules."), SAY.user("Go."))
    assert accepted(host, system={"parts": [{"text": "Be brief."}]}) == [SAY.user("Go.")]
    assert host.last.system == {"parts": [{"text": "Be brief."}, {"text": "Rules."}]}


@pytest.mark.parametrize(
    ("dialect", "message", "looks_like"),
    [
        ("gemini", {"role": "user", "content": "Go."}, "openai-chat"),
        ("anthropic", SAY.user("Go."), "gemini"),
        ("openai-chat", model({"text": "Done."}), "gemini"),
        ("openai-responses", SAY.user("Go."), "gemini"),
    ],
)
def test_a_message_of_another_dialect_is_named(dialect, message, looks_like):
    with pytest.raises(Refusal, match=looks_like):
        checked(dialect_named(dialect), message, 0)


def test_a_summary_call_keeps_thinking_but_no_format_cap_or_forced_call():
    thinking = {"thinkingConfig": {"thinkingBudget": 2048}}
    settings = {
        "generationConfig": thinking | {"maxOutputTokens": 9, "responseMimeType": "application/json"},
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
    }
    assert fit_settings(settings) == {"generationConfig": thinking}
    assert (thinking_budget(settings), asks_for_reasoning(settings)) == (2048, True)
    assert not asks_for_reasoning({"thinking_config": {"thinking_budget": 0}})
