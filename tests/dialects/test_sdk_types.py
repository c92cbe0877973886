"""The check that the test servers make of a body, and that what we write ourselves passes it."""

import pytest

from tests.support.checkers import DIALECTS, check_body
from tests.support.checkers.builders import BUILDERS, png
from tests.support.core import Host, prose

HELLO = [{"role": "user", "content": "Hello."}]
BODIES = {
    "openai-chat": {"model": "m", "messages": HELLO},
    "anthropic": {"model": "m", "messages": HELLO, "max_tokens": 9},
    "openai-responses": {"model": "m", "input": HELLO},
    "gemini": {"contents": [BUILDERS["gemini"].user("Hello.")]},
}
TRIGGER = {"type": "compaction_trigger"}
AUDIO = "data:audio/wav;base64," + "A" * 400_000


def accepted(host, **params):
    request = host.prepare(**params)
    array = {"openai-responses": "input", "gemini": "contents"}.get(host.dialect, "messages")
    check_body(host.dialect, BODIES[host.dialect] | {array: request.messages})
    return request.messages


@pytest.mark.parametrize(("dialect", "field"), [(name, field) for name in DIALECTS for field in BODIES[name]])
def test_a_required_field_may_not_be_missing(dialect, field):
    check_body(dialect, BODIES[dialect])
    with pytest.raises(AssertionError, match=f"{field}: is required"):
        check_body(dialect, {name: value for name, value in BODIES[dialect].items() if name != field})


def said(*parts):
    return [{"role": "user", "content": list(parts)}]


@pytest.mark.parametrize(
    ("dialect", "change", "fault"),
    [
        ("anthropic", {"max_tokens": "9"}, "max_tokens: has the wrong type"),
        ("anthropic", {"model": None}, "model: "),
        ("anthropic", {"betas": ["b"]}, "betas: unknown field"),
        ("anthropic", {"tool_choice": "none"}, "tool_choice: has the wrong type"),
        ("anthropic", {"tools": [{"name": "read"}]}, "tools.0.input_schema: is required"),
        ("anthropic", {"messages": said({"type": "text", "text": "a", "b": 1})}, "messages.0.content.0.b: unknown"),
        ("openai-chat", {"extra_body": {}}, "extra_body: unknown field"),
        ("openai-chat", {"messages": said({"type": "image_url", "image_url": {}})}, "image_url.url: is required"),
        ("openai-responses", {"input": [{"type": "new", "id": "i"}]}, "input.0: has an unknown type"),
        ("openai-responses", {"max_tokens": 9}, "max_tokens: unknown field"),
        ("openai-responses", {"input": [{"type": "function_call", "name": "f"}]}, "input.0.arguments: is required"),
        ("gemini", {"model": "m"}, "model: unknown field"),
        ("gemini", {"maxOutputTokens": 9}, "maxOutputTokens: unknown field"),
        ("gemini", {"contents": [{"parts": [{"txt": "a"}]}]}, "contents.0.parts.0.txt: unknown field"),
        ("gemini", {"systemInstruction": "Be brief."}, "systemInstruction: "),
    ],
)
def test_a_fault_is_named_by_its_path(dialect, change, fault):
    with pytest.raises(AssertionError, match=fault):
        check_body(dialect, BODIES[dialect] | change)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_summaries_fillers_and_reminders_have_the_sdks_types(dialect):
    host = Host(dialect)
    host.append(BUILDERS[dialect].user_with_image("Look."))
    for _ in range(6):
        host.round(prose(600), thinking="Hm.")
    host.compact()
    host.reply(calls=["unanswered"])
    host.user("Go on.")
    assert "conversation-summary" in str(accepted(host, reminder="Hurry."))


@pytest.mark.parametrize(
    "call",
    [
        {"type": "video_metadata_call", "execution": "client"},
        {"type": "video_read_call", "execution": "client", "status": "completed", "modalities": ["frames"]}
        | {"start_seconds": 0, "end_seconds": 1},
        {"type": "clock_call"},
        {"type": "custom_tool_call", "name": "f", "input": ""},
        {"type": "shell_call", "action": {"commands": ["ls"]}},
        {"type": "computer_call", "pending_safety_checks": [], "status": "completed"},
        {"type": "tool_search_call", "arguments": {}, "execution": "client"},
        {"type": "apply_patch_call", "status": "completed", "operation": {"type": "delete_file", "path": "a"}},
    ],
    ids=lambda call: call["type"],
)
def test_the_filler_of_each_call_has_the_sdks_type(call):
    host = Host("openai-responses")
    host.append(*HELLO, call | {"id": "i", "call_id": "c"})
    assert accepted(host)[-1]["type"].endswith("_output")


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("model", "is_needed"), [("deepseek-reasoner", True), ("kimi-k2.5", True), ("gpt-5", False)])
def test_every_reply_has_reasoning_content_where_the_model_needs_it(model, is_needed, strict):
    host = Host(model=model, facts={"strict_roles": strict})
    for _ in range(6):
        host.user("Read on.")
        host.round(prose(600), thinking="Hm.")
    host.compact()
    host.round("From a model that does not reason.")
    replies = [each for each in accepted(host, reminder="Hurry.") if each["role"] == "assistant"]
    added = [each for each in replies if each.get("reasoning_content") != "Hm."]
    assert {each["content"] for each in added} == ({"Noted.", None} if strict else {None})
    assert {each.get("reasoning_content") for each in added} == {"" if is_needed else None}


def test_a_call_that_the_provider_runs_gets_no_filler():
    host = Host("openai-responses")
    items = [*HELLO, {"type": "multi_agent_call", "action": "wait_agent", "arguments": "{}", "call_id": "c"}, *HELLO]
    host.append(*items)
    assert accepted(host) == items


def test_a_result_with_the_status_failed_is_a_failure():
    host = Host("anthropic")
    host.user("Build.")
    host.reply(calls=["c"])
    host.append(*said({"type": "tool_result", "tool_use_id": "c", "content": "No.", "status": "failed"}))
    assert host.history.entries[-1].items[0].failed


@pytest.mark.parametrize("passthrough", [False, True])
def test_a_compaction_trigger_is_the_last_item_or_is_not_sent(passthrough):
    host = Host("openai-responses", passthrough=passthrough)
    host.append(*HELLO, TRIGGER)
    assert accepted(host, reminder="Hurry.") == [*HELLO, host.say.user("Hurry."), TRIGGER]
    assert b"compaction_trigger" not in b"".join(host.draft().render("Summarize.", cut=2).messages)
    host.user("Go on.")
    assert TRIGGER not in accepted(host)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "mcp_tool_listing", "mcp_server_name": "s", "tools": []},
        {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}},
    ],
)
def test_no_marker_lands_on_a_block_without_the_field(sent, block):
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Well."}, block]}
    marked = reply | {"content": [block | {"cache_control": {"type": "ephemeral"}}]}
    for messages in ([*HELLO, reply], [*HELLO, marked, *HELLO]):
        rendered, _ = sent("anthropic", messages, cache_markers="auto")
        check_body("anthropic", BODIES["anthropic"] | {"messages": rendered})


def test_audio_is_evicted_by_its_real_size():
    host = Host("openai-responses", window=100_000, max_body_bytes=500_000)
    for _ in range(3):
        host.append(*said({"type": "input_audio", "audio_url": AUDIO}), *host.say.reply("Heard."))
    host.append(*said({"type": "input_audio", "audio_url": AUDIO}))
    assert str(accepted(host)).count(AUDIO) == 1


@pytest.mark.parametrize(("limit", "frames"), [(500_000, 4), (50_000, 0)])
def test_the_frames_of_a_video_are_evicted(limit, frames):
    host = Host("openai-responses", window=100_000, max_body_bytes=limit)
    clip = [{"image_url": f"data:image/png;base64,{png(size=100_000)}", "timestamp_seconds": at} for at in range(8)]
    both = {"call_id": "c", "execution": "client", "status": "completed"}
    call = {"type": "video_read_call", "id": "i", "modalities": ["frames"], "start_seconds": 0, "end_seconds": 8}
    host.append(*HELLO, call | both, {"type": "video_read_call_output", "output": {"frames": clip}} | both)
    output = accepted(host)[-1]["output"]
    assert output == {"frames": clip[-frames:]} if frames else "removed to make room" in output
