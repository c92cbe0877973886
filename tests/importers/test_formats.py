"""What each format's records become."""

import json
import re

import pytest

from sidecar.importers.options import session_name
from sidecar.importers.records import BadFile, moment
from sidecar_protocol import SESSION_ID_PATTERN
from tests.importers.logs import (
    CLAUDE_LOG,
    CODEX_LOG,
    PI_HEADER,
    assistant,
    claude_block,
    claude_user,
    codex,
    codex_call,
    codex_message,
    codex_output,
    imported,
    lines,
    pi,
    pi_call,
    result,
    text,
    use,
    user,
)
from tests.support.checkers.builders import BUILDERS


def read(*records):
    return imported(lines(*records))


def test_claude_code_merges_a_reply_across_the_results_between_its_blocks():
    found = read(*CLAUDE_LOG)
    assert found.messages[2:] == [
        assistant([text("Reading."), use("a", file_path="a.py"), use("b", file_path="b.py")]),
        user([result("a", "one\r\ntwo\u2028three")]),
        user([result("b")]),
        assistant([text("Done.")]),
    ]
    assert (found.marks[:2], found.skipped) == ([None, "injected"], {"file-history-snapshot": 1})


def test_claude_code_pairs_a_result_that_a_gateway_put_in_the_reply():
    call = use("a") | {"type": "server_tool_use"}
    found = read(claude_user("Go"), *(claude_block("r", block) for block in (call, result("a"), text("Done."))))
    assert found.messages == [user("Go"), assistant([use("a"), text("Done.")]), user([result("a")])]


def test_claude_code_does_not_merge_replies_across_a_prompt():
    found = read(claude_block("same", text("One")), claude_user("More"), claude_block("same", text("Two")))
    assert found.messages == [assistant([text("One")]), user("More"), assistant([text("Two")])]


def test_claude_code_marks_what_the_user_did_not_type():
    command = "<command-name>/model</command-name><command-args>opus</command-args>"
    found = read(
        claude_user("<local-command-caveat>Ignore this.</local-command-caveat>", isMeta=True),
        claude_user(command),
        claude_user("<command-name>/fix</command-name><command-args>the login page</command-args>"),
        {"type": "system", "subtype": "compact_boundary"},
        claude_user("What happened so far.", isCompactSummary=True),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Use tabs."}},
    )
    assert found.marks == ["command", "command", None, "summary", "steer"]


def test_claude_code_skips_sub_agents_repeats_and_notices():
    found = read(
        {"type": "from-a-later-release"},
        claude_user("Warmup", isSidechain=True),
        claude_user("Go", uuid="1"),
        claude_user("Go", uuid="1"),
        claude_block("side", text("Aside"), isSidechain=True),
        claude_block("error", text("API Error"), model="<synthetic>"),
    )
    assert found.messages == [user("Go")]
    assert found.skipped == {"from-a-later-release": 1, "sub-agent": 2, "repeated": 1, "notice in place of a reply": 1}


def test_a_sub_agents_own_log_is_a_conversation():
    assert read(claude_user("Search", isSidechain=True)).messages == [user("Search")]


def test_codex_keeps_its_instructions_and_the_history_before_a_compaction():
    found = read(
        CODEX_LOG[0],
        codex("session_meta", base_instructions={"text": "Of the parent."}),
        codex_message("developer", "<permissions instructions>…"),
        codex("event_msg", type="task_started", model_context_window=258_400),
        *CODEX_LOG[1:3],
        codex("event_msg", type="user_message", message="Répare"),
        codex("response_item", type="reasoning", summary=[], content=None),
        codex_call("a"),
        codex_output("a"),
        codex_message("user", "Use tabs."),
        codex("event_msg", type="task_complete"),
        codex("compacted", message="So far.", replacement_history=[]),
        codex_message("developer", "<permissions instructions>…"),
        codex_message("user", "Next."),
    )
    assert found.messages[0] == codex_message("system", "Be brief.")["payload"]
    assert found.marks == [
        None,
        "project_instructions",
        None,
        None,
        None,
        "steer",
        "summary",
        "project_instructions",
        None,
    ]
    assert found.skipped == {"event_msg": 3, "session_meta": 1, "turn_context": 1, "empty reasoning": 1}
    assert (found.dialect, found.model) == ("openai-responses", ("gpt-5.4", 258_400, 16_000))


def test_codex_may_write_bare_items():
    items = [record["payload"] for record in CODEX_LOG[2:]]
    found = read({"id": "s", "timestamp": "t", "instructions": None}, {"record_type": "state"}, *items)
    assert found.messages == items


def test_pi_is_converted_to_anthropic_messages():
    thought = {"type": "thinking", "thinking": "Hm.", "thinkingSignature": "sig"}
    found = read(
        PI_HEADER,
        pi("user", [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]),
        pi("assistant", [thought, pi_call("a|1", path="a.py")], api="anthropic-messages"),
        pi("toolResult", [text("No such file")], toolCallId="a|1", isError=True),
        pi("assistant", [], stopReason="aborted"),
        pi("assistant", [thought], api="openai-responses", stopReason="aborted"),
        pi("bashExecution", command="false", output="", exitCode=1),
        pi("bashExecution", command="cat secret", excludeFromContext=True),
        {"type": "compaction", "summary": "So far.", "firstKeptEntryIndex": 3},
    )
    assert found.messages[:4] == [
        user([{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}]),
        assistant([{"type": "thinking", "thinking": "Hm.", "signature": "sig"}, use("a_1", "read", path="a.py")]),
        user([result("a_1", [text("No such file")]) | {"is_error": True}]),
        assistant([{"type": "thinking", "thinking": "Hm.", "signature": ""}]),
    ]
    assert "Exit code 1" in found.messages[4]["content"] and found.marks[4:] == ["command", "summary"]
    assert found.skipped == {"session": 1, "empty reply": 1, "bashExecution": 1}


@pytest.mark.parametrize(("last_parent", "expected"), [("b", ["A", "B", "End"]), ("c", ["A", "C", "End"])])
def test_pi_follows_the_branch_of_its_last_record(last_parent, expected):
    found = read(
        PI_HEADER,
        pi("user", "A", ("a", None)),
        {"type": "model_change", "id": "m", "parentId": "a"},
        pi("user", "B", ("b", "m")),
        pi("user", "C", ("c", "a")),
        pi("user", "End", ("end", last_parent)),
    )
    assert [message["content"][0]["text"] for message in found.messages] == expected
    assert found.skipped["on an abandoned branch"] == 1


@pytest.mark.parametrize("dialect", ["anthropic", "openai-chat", "openai-responses"])
def test_the_dialect_may_show_only_in_the_last_message(dialect):
    messages = [*[user("Hi"), assistant("Hello")] * 200, BUILDERS[dialect].result("a", "ok")]
    found = read(*messages)
    assert (found.dialect, found.messages) == (dialect, messages)


def test_a_stray_record_does_not_choose_the_dialect_in_silence():
    found = read(user("Go"), {"type": "metadata"}, assistant("Done."))
    assert found.warnings == ["line 2 has no role, so the file was read as openai-responses"]


def test_results_that_are_user_text_get_a_warning_and_one_interruption_does_not():
    call = [assistant([use("a")])]
    (warning,) = read(user("Go"), *call, user("Observation: ok"), *call, user("Observation: ok")).warnings
    assert "followed by user text and no result, first at line 3" in warning
    assert read(user("Go"), *call, user([result("a")]), *call, user("Stop.")).warnings == []


def test_a_dumped_reply_tells_its_model():
    found = read(user("Go"), assistant([text("Done.")]) | {"model": "claude-opus-4-5", "stop_reason": None})
    assert (found.dialect, found.model[:2]) == ("anthropic", ("claude-opus-4-5", 200_000))


def test_dialects_cannot_be_mixed():
    with pytest.raises(BadFile, match=r"line 2: not a message in anthropic: .* It looks like openai-chat"):
        read(BUILDERS["anthropic"].result("a", "ok"), BUILDERS["openai-chat"].result("a", "ok"))


HI = [user("Hi")]
SCHEMA_TOOL, FUNCTION_TOOL = {"name": "read", "input_schema": {}}, {"type": "function", "function": {"name": "read"}}


@pytest.mark.parametrize(
    ("body", "dialect", "frame"),
    [
        ({"messages": HI}, "openai-chat", {}),
        ({"messages": HI, "tools": [FUNCTION_TOOL]}, "openai-chat", {"tools": [FUNCTION_TOOL]}),
        ({"messages": HI, "tools": [SCHEMA_TOOL]}, "anthropic", {"tools": [SCHEMA_TOOL]}),
        ({"messages": HI, "system": [text("Be brief.")]}, "anthropic", {"system": [text("Be brief.")]}),
        ({"input": HI, "instructions": "Be brief."}, "openai-responses", {"system": "Be brief."}),
        ({"input": "Hi", "model": "gpt-5"}, "openai-responses", {}),
        ({"input": "Hi", "instructions": "Be brief."}, "openai-responses", {"system": "Be brief."}),
        ({"messages": HI, "system": None, "tools": None, "model": "claude-x", "max_tokens": None}, "openai-chat", {}),
        ({"input": [], "messages": HI}, "openai-chat", {}),
        ({"input": HI, "messages": []}, "openai-responses", {}),
    ],
)
def test_a_request_body_tells_its_dialect_and_keeps_its_system_and_tools(body, dialect, frame):
    found = imported(json.dumps(body))
    assert (found.messages, found.dialect, found.frame) == (HI, dialect, frame)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (user("Hi"), ("unknown", 128_000, 16_000)),
        (claude_block("r", text("Hi")), ("claude-opus-4-5", 200_000, 16_000)),
        (claude_block("r", text("Hi"), prompt=450_000), ("claude-opus-4-5", 1_000_000, 16_000)),
        *(({"model": "o3", "max_tokens": n, "messages": HI}, ("o3", 200_000, 900)) for n in (900, 900.0, "900")),
        (claude_block("r", text("Hi"), model="claude-opus-4-7"), ("claude-opus-4-7", 1_000_000, 16_000)),
        (claude_block("r", text("Hi"), model="claude-opus-4-5[1m]"), ("claude-opus-4-5[1m]", 1_000_000, 16_000)),
        ({"model": "gemini-2.5-pro", "messages": HI}, ("gemini-2.5-pro", 1_048_576, 16_000)),
        ({"model": "claude-next", "messages": HI}, ("claude-next", 200_000, 16_000)),
        ({"model": "local", "max_tokens": 128_000, "messages": HI}, ("local", 128_000, 16_000)),
    ],
)
def test_the_model_comes_from_the_file(record, expected):
    assert read(record).model == expected


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("logs/rollout-2026.04.jsonl.XZ", "rollout-2026.04"),
        ("Café déjà vu (2).json", "Cafe-deja-vu-2"),
        ("会话.jsonl", "imported"),
        ("-", "imported"),
        ("..hidden\udcff\n.json", "hidden"),
        ("x" * 300, "x" * 120),
    ],
    ids=ascii,
)
def test_the_default_name_is_valid_whatever_the_file_is_called(file, name):
    assert session_name(file) == name and re.match(SESSION_ID_PATTERN, name)


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ("2026-01-01T01:00:00.500+01:00", 1_767_225_600.5),
        ("2026-01-01T00:00:00", 1_767_225_600),
        (1_767_225_600, 1_767_225_600),
        (1_767_225_600_500, 1_767_225_600.5),
        *((bad, None) for bad in ("yesterday", "\ud800", 1e300, 10**400, True, {}, None)),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_records_time_is_read_or_left_out(given, seconds):
    assert moment(given) == seconds
