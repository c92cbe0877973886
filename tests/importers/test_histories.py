"""What the agents' logs say of rewinds, compactions, usage and all else that the model saw."""

import json

import pytest

from sidecar_protocol import Reported, Restart
from tests.importers import logs
from tests.importers.logs import (
    assistant,
    claude_block,
    claude_user,
    codex,
    codex_call,
    codex_message,
    codex_output,
    function_call,
    function_response,
    gemini,
    imported,
    lines,
    opencode,
    opencode_tool,
    parts,
    pi,
    qwen,
    result,
    text,
    use,
    user,
)


def read(*records, **options):
    return imported(lines(*records), **options)


def words(found):
    """The first text of each message, or the type of its first block."""
    firsts = [each.get("content") or each.get("parts") or each["type"] for each in found.messages]
    firsts = [first if isinstance(first, str) else first[0] for first in firsts]
    return [
        first if isinstance(first, str) else first.get("text") or first.get("type") or next(iter(first))
        for first in firsts
    ]


def prompt(name, parent):
    return claude_user(name, uuid=name, parentUuid=parent)


def reply(name, parent):
    return claude_block(name, text(name), uuid=name, parentUuid=parent)


def note(name, parent, kind="system", **extra):
    return {"type": kind, "sessionId": "s", "uuid": name, "parentUuid": parent} | extra


TWO_TURNS = [prompt("A", None), reply("a", "A"), note("n", "a"), prompt("B", "n"), reply("b", "B")]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([prompt("C", "n")], "A a C"),
        ([prompt("C", "a")], "A a C"),
        ([note("m", "n"), prompt("C", "m")], "A a C"),
        ([note("m", "n", "attachment", rendered=[{"content": "Rules"}]), prompt("C", "m")], "A a Rules C"),
        ([prompt("C", None)], "C"),
        ([prompt("C", "n"), prompt("D", "b")], "A a B b D"),
        ([prompt("C", "lost")], "A a B b C"),
        ([note("p", "a", "progress"), prompt("C", "p")], "A a B b C"),
        ([prompt("C", None) | {"sessionId": "joined"}], "A a B b C"),
    ],
)
def test_claude_code_leaves_only_what_a_rewind_took_back(more, expected):
    assert words(read(*TWO_TURNS, *more)) == expected.split()


def test_claude_code_gives_the_rule_file_system_text_and_tools_that_the_model_saw():
    rules, tools = "<system-reminder>Use tabs.</system-reminder>", [{"name": "Read", "input_schema": {}}]
    found = read(
        prompt("A", None),
        note("r", "A", "attachment", attachment={"type": "instructions"}, rendered=[{"content": rules}]),
        note("s", "r", "attachment", attachment={"type": "prompt_snapshot"}),
        {"type": "api-request-shape", "shape": {"system": [text("Be brief.")], "tools": tools}},
        {"type": "api-request-shape", "shape": {"system": [text("Write a title.")], "tools": []}},
    )
    assert (words(found), found.marks) == (["A", rules], [None, "project_instructions"])
    assert found.frame == {"system": "Be brief.", "tools": tools}


def test_claude_code_tells_what_a_compaction_kept_and_goes_on_from_a_kept_record():
    about = {"trigger": "manual", "preTokens": 900, "preservedSegment": {"headUuid": "B", "tailUuid": "b"}}
    boundary = note("x", None, subtype="compact_boundary", compactMetadata=about)
    found = read(
        *TWO_TURNS, boundary, prompt("S", "x") | {"isCompactSummary": True}, prompt("C", "S"), prompt("D", "b")
    )
    assert (words(found), found.restarts) == (list("AaBbSCD"), {4: Restart(((1, 2),), 900, manual=True)})
    assert found.usages[1] == Reported(100, cached=98, model="claude-opus-4-5")


def numbered(*records):
    return [record | {"ordinal": number} for number, record in enumerate(records)]


def test_a_codex_fork_starts_with_the_turns_of_its_origin_or_says_that_they_are_missing(tmp_path):
    def header(**base):
        return codex("session_meta", base_instructions={"text": "Be brief."}, history_base=base or None)

    origin = numbered(
        header(), codex_message("developer", "Be brief."), *(codex_message("user", each) for each in "AB")
    )
    middle = [header(thread_id="origin", end_ordinal_exclusive=3), codex_message("user", "C")]
    fork = [header(thread_id="middle", end_ordinal_exclusive=9), codex_message("user", "D")]
    for name, records in {"archived_sessions/rollout-origin": origin, "sessions/01/rollout-middle": middle}.items():
        (path := tmp_path / f"{name}.jsonl").parent.mkdir(parents=True)
        path.write_text(lines(*records))
    whole, alone = read(*fork, path=tmp_path / "sessions/02/rollout-fork.jsonl"), read(*fork)
    assert (words(whole), whole.warnings) == (["Be brief.", "A", "C", "D"], [])
    assert words(alone) == ["Be brief.", "D"] and "first turns are missing" in alone.warnings[0]


def test_codex_takes_back_the_turns_that_were_rolled_back():
    turns = [codex_message(role, words) for role, words in zip(["user", "assistant"] * 3, "AaBbCc", strict=True)]
    back = codex("event_msg", type="thread_rolled_back", num_turns=2)
    assert words(read(*turns, back, codex_message("user", "D"))) == list("AaD")


def test_codex_keeps_what_its_new_history_repeats_and_adds_the_rest():
    sealed = {"type": "compaction", "encrypted_content": "x"}
    history = [
        codex_message("user", "A")["payload"] | {"id": "new"},
        codex_message("developer", "Rules")["payload"],
        sealed,
    ]
    first = [codex_message("user", "A"), codex_call("a"), codex_output("a")]
    found = read(*first, *[codex("compacted", message="", replacement_history=history)] * 2)
    assert words(found)[3:] == ["compaction", "Rules", "compaction"]
    assert found.restarts == {3: Restart(((3, 3),)), 5: Restart(((1, 1), (5, 5)))}


def test_codex_gives_each_count_to_one_reply():
    def count(tokens, total):
        about = {"last_token_usage": {"input_tokens": tokens}, "total_token_usage": {"total_tokens": total}}
        return codex("event_msg", type="token_count", info=about)

    found = read(codex_call("a"), codex_output("a"), count(10, 10), codex_call("b"), count(10, 10), count(20, 30))
    assert found.usages == [Reported(10), None, Reported(20)]


def test_pi_replays_its_system_messages():
    tools = [{"name": name, "description": "Does.", "parameters": {}} for name in ("read", "write")]
    found = read(
        logs.PI_HEADER,
        pi("system", "", sections={"preamble": "Be brief.", "skills": "None."}, toolsAdded=tools),
        pi("user", "A"),
        pi("system", "", sections={"skills": None, "cwd": "/project"}, toolsRemoved=[{"name": "write"}]),
    )
    assert found.frame["system"] == "Be brief.\n\n/project"
    assert found.frame["tools"] == [{"name": "read", "description": "Does.", "input_schema": {}}]


def test_pi_applies_the_context_edits_of_its_branch():
    def edit(name, parent, target, replacement):
        return {"type": "context_edit", "id": name, "parentId": parent, "targetId": target, "replacement": replacement}

    start = [
        logs.PI_HEADER,
        pi("user", "A", ("a", None)),
        pi("assistant", "Failed", ("f", "a")),
        pi("assistant", [logs.pi_call("c")], ("b", "f")),
        pi("toolResult", "Long", ("r", "b"), toolCallId="c"),
        edit("e1", "r", "f", None),
        edit("e2", "e1", "r", {"content": "Short"}),
    ]
    found = read(*start, {"type": "compaction", "id": "x", "parentId": "e2", "summary": "S", "firstKeptEntryId": "f"})
    assert found.messages[1:3] == [assistant([use("c", "read")]), user([result("c", [text("Short")])])]
    assert found.restarts == {3: Restart(((1, 2),))}
    unedited = read(*start, pi("user", "B", ("z", "r")))
    assert "Failed" in words(unedited) and "Long" in str(unedited.messages)


ROUND = [
    parts("user", "Répare le café ☕ 😀"),
    parts("model", "Reading.", function_call("a")),
    parts("user", function_response("a")),
    parts("model", "Done."),
]


def test_gemini_cli_has_each_reply_and_result_once_in_both_of_its_forms():
    found = read(*logs.GEMINI_LOG)
    assert (found.messages, found.usages[1], found.times[0]) == (ROUND, Reported(90, 50, output=4), 1_767_225_600)
    document = logs.GEMINI_HEADER | {"messages": [logs.GEMINI_LOG[at] for at in (1, 3, 6)]}
    for is_sorted in (False, True):
        found = imported(json.dumps(document | {"summary": "Café"}, indent=2, sort_keys=is_sorted))
        assert (found.messages, found.format, found.title) == (ROUND, "gemini-cli", "Café")


def test_gemini_cli_rewinds():
    assert words(read(*logs.GEMINI_LOG, {"$rewindTo": "r"}, gemini("n", "gemini", "No.")))[1:] == ["No."]


NEW_HISTORY = [
    gemini("s", "user", "Summary"),
    gemini("k", "gemini", "Got it. Thanks for the additional context!"),
    gemini("copy", "gemini", "Done."),
]


@pytest.mark.parametrize(
    "records", [[*NEW_HISTORY, {"$patch": {"removeIds": list("urtd")}}], [{"$set": {"messages": NEW_HISTORY}}]]
)
def test_gemini_cli_compacts_by_replacing_its_history(records):
    found = read(*logs.GEMINI_LOG, *records)
    assert (found.marks[4:], found.restarts) == (["summary", "injected"], {4: Restart(((1, 1),))})


def test_qwen_code_rewinds_and_compacts():
    rewind = qwen("w", "t", "system", subtype="rewind", systemPayload={})
    history = {"compressedHistory": [parts("user", "Summary"), *ROUND[1:3]], "info": {"originalTokenCount": 900}}
    found = read(*logs.QWEN_LOG, rewind, qwen("c", "w", "system", subtype="chat_compression", systemPayload=history))
    assert (found.messages, found.model[1]) == ([*ROUND[:3], parts("user", "Summary")], 262_144)
    assert found.restarts == {3: Restart(((1, 2),), 900)}


def test_an_opencode_export_is_converted_with_its_compaction():
    records = [
        *logs.OPENCODE_LOG[1:],
        opencode("c", "user", {"type": "compaction", "auto": True, "tail_start_id": "d"}),
        opencode("s", "assistant", text("Summary"), summary=True, finish="stop"),
        opencode("g", "user", text("Go on.") | {"synthetic": True}),
        opencode("x", "user", text("Undone")),
    ]
    header = {"info": logs.OPENCODE_HEADER["info"] | {"revert": {"messageID": "x"}}}
    found = imported(json.dumps(header | {"messages": records}))
    assert found.messages[1:3] == [assistant([text("Reading."), use("a", "read")]), user([result("a")])]
    assert (found.format, found.title, found.marks[4:]) == ("opencode", None, ["summary", "injected"])
    assert (found.usages[3], found.restarts) == (Reported(90, 50, output=4), {4: Restart(((1, 1),))})


def test_an_opencode_result_waits_for_a_running_call_before_it():
    tools = opencode_tool("a", "running"), opencode_tool("b", "error", error="No.")
    assert words(read(opencode("r", "assistant", *tools, time={}))) == ["tool_use"]
    assert read(opencode("r", "assistant", *tools)).messages[1] == user([result("b", "No.") | {"is_error": True}])
