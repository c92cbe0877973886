"""`sidecar import`, against a real daemon."""

import json
import re
import signal
import uuid
from datetime import datetime

import pytest
from msgspec import Raw

from sidecar.cli.terminal import connected
from sidecar.importers.spool import Spooled
from sidecar.importers.sync import append_in_batches
from tests.cli.shell import Shell
from tests.importers import logs
from tests.importers.logs import CLAUDE_LOG, PI_HEADER, assistant, lines, pi, user
from tests.support import checkers
from tests.support.host import Chat, Summarizer, files_holding, prose, until
from tests.support.places import isolated_environment, shared, shared_json, shared_records
from tests.support.wire import TIMEOUT


class Log:
    """A file, and the session of the same name."""

    def __init__(self, shell, folder):
        self.shell, self.name = shell, f"log-{uuid.uuid4().hex[:8]}"
        self.path = folder / "déjà vu" / f"{self.name}.jsonl"
        self.path.parent.mkdir(exist_ok=True)

    def write(self, *records):
        self.path.write_text(lines(*records))
        return ("import", self.path, "--session", self.name)

    def imports(self, *records, flags=()):
        return self.shell.json(*self.write(*records), *flags)

    def fails(self, *records):
        return self.shell.failure(*self.write(*records))

    def messages(self):
        return json.loads(self.shell.out("export", self.name))

    def chat(self, summarizer=None):
        chat = Chat(self.shell.daemon.window(summarizer), self.name)
        chat.call("session/open")
        return chat

    def exists(self):
        return (self.shell.home / "sessions" / self.name).exists()


@pytest.fixture
def log(shell, tmp_path):
    return Log(shell, tmp_path)


def turns(count, tokens=5):
    return [each for n in range(count) for each in (user(f"Task {n}"), assistant(f"{n}: {prose(tokens)}"))]


def ids_under(value, kinds):
    """The ids of all objects in `value` whose type or role is a key of `kinds`, which names the field with the id."""
    if isinstance(value, dict):
        key = kinds.get(str(value.get("type") or value.get("role")))
        return [value[key]] if key else ids_under(list(value.values()), kinds)
    return [found for each in value for found in ids_under(each, kinds)] if isinstance(value, list) else []


CALLS = {"tool_use": "id", "toolCall": "id", "function_call": "call_id", "custom_tool_call": "call_id"}
RESULTS = {"tool_result": "tool_use_id", "toolResult": "toolCallId"} | {f"{kind}_output": "call_id" for kind in CALLS}


@pytest.mark.parametrize("agent", ["claude-code", "codex", "pi"])
def test_a_real_log_keeps_every_call_and_result_and_then_compacts(log, agent):
    relative = f"transcripts/native/{agent}.jsonl.xz"
    dialect = log.shell.json("import", shared(relative), "--session", log.name, "--window", "64k")["dialect"]
    history = ("user", "assistant", "message", "response_item")
    originals = [each.get("message") or each["payload"] for each in shared_records(relative) if each["type"] in history]
    messages = log.messages()
    for kinds in (CALLS, RESULTS):
        assert ids_under(messages, kinds) == ids_under(originals, kinds) != []
    chat = log.chat()
    assert chat.compact()["status"] == "completed"
    chat.append(user("Go on."))
    request = chat.call("context/prepare")
    checkers.check(dialect, request["messages"], request.get("system"))
    assert request["usage"]["used"] <= request["usage"]["size"]


@pytest.mark.parametrize(
    ("agent", "name"),
    [("claude-code", "cc-entire-fc99"), ("codex", "codex-gitsync-f272"), ("pi", "pi-before-compaction")],
)
def test_a_real_log_shows_the_agents_own_context_compactions_and_times(log, agent, name):
    relative, usages = f"transcripts/native/{agent}.jsonl.xz", shared_json(f"transcripts/usage/{name}.json.xz")
    last = [each for each in usages if each["prompt_tokens"]][-1]
    log.shell.run("import", shared(relative), "--session", log.name)
    status, rows = (chat := log.chat()).status(), chat.call("compaction/list")["compactions"]
    assert status["reported"].items() >= {"input": last["prompt_tokens"], "output": last["completion_tokens"]}.items()
    assert status["usage"]["used"] <= last["prompt_tokens"] < status["transcriptTokens"]
    assert status["compactions"] == status["agentCompactions"] == len(rows) == last["compactions_before"]
    assert all(row["byAgent"] and row["before"] > 3 * row["after"] for row in rows)
    times = [
        datetime.fromisoformat(each["timestamp"]).timestamp()
        for each in shared_records(relative)
        if "timestamp" in each
    ]
    assert min(times) <= status["createdAt"] <= rows[0]["time"] <= status["updatedAt"] <= max(times)
    assert {each["fate"] for each in chat.call("compaction/handover")["memories"]} >= {"mentioned", "left"}
    request = chat.call("context/preview")
    checkers.check(status["dialect"], request["messages"], request.get("system"))


def test_usage_that_is_logged_after_its_reply_is_not_missed(log):
    counted = logs.codex("event_msg", type="token_count", info={"last_token_usage": {"input_tokens": 900}})
    log.imports(*logs.CODEX_LOG)
    assert [log.imports(*logs.CODEX_LOG, counted)["replaced"] for _ in range(2)] == [1, 0]
    assert "900 of" in log.shell.out("status", log.name)


def test_a_session_export_keeps_times_usage_and_what_a_compaction_kept(log):
    compaction = {"type": "compaction", "summary": "So far.", "firstKeptEntryIndex": 4, "timestamp": 1_767_225_600}
    log.imports(*logs.PI_LOG, compaction, pi("user", "More"), pi("assistant", "Yes.", usage={"input": 70}))
    copy = Chat(log.chat().wire, f"{log.name}-copy")
    log.shell.run("import", "-", "--session", copy.id, input=log.shell.out("export", log.name, "--format", "session"))
    for method, key in (("transcript/read", "info"), ("context/preview", "messages"), ("session/status", "agent")):
        assert copy.call(method)[key] == log.chat().call(method)[key]
    assert [each["role"] for each in copy.call("context/preview")["messages"]] == ["user", "assistant"] * 2


def test_it_says_what_it_read_and_what_it_skipped(log):
    log.path.write_text(lines(*CLAUDE_LOG) + '{"type": "assis')
    result = log.shell.run("import", log.path)
    assert result.stdout.splitlines() == [
        f"Imported 6 messages into the new session {log.name}.",
        "  Read as  Claude Code log, in the anthropic dialect",
        "  Holds    6 messages in 1 turn",
        "  Model    claude-opus-4-5, with a window of 200,000 tokens",
        "  Skipped  1 record: 1 file-history-snapshot",
    ]
    assert "line 10 is only half written" in result.stderr


def test_importing_at_every_length_of_a_log_ends_as_importing_it_once(log):
    for length in range(2, len(CLAUDE_LOG) + 1):
        log.imports(*CLAUDE_LOG[:length])
    assert log.messages() == logs.imported(lines(*CLAUDE_LOG)).messages
    assert log.chat().status()["model"]["contextWindow"] == 200_000  # Only the first reply names the model.
    stored = log.shell.log(log.chat())
    assert [log.imports(*records)["added"] for records in (CLAUDE_LOG, CLAUDE_LOG[:3])] == [0, 0]
    assert log.shell.log(log.chat()) == stored


def test_a_reply_that_was_half_written_is_replaced(log):
    log.imports(user("Go"), assistant("The answer"))
    whole = [user("Go"), assistant("The answer is 42."), user("Thanks")]
    assert log.imports(*whole).items() >= {"added": 2, "replaced": 1}.items()
    assert log.messages() == whole


def test_the_session_follows_pi_to_another_branch(log):
    start = [PI_HEADER, pi("user", "A", ("a", None)), pi("assistant", "B", ("b", "a"))]
    log.imports(*start)
    log.imports(*start, pi("assistant", "C", ("c", "a")))
    assert log.messages() == [user([logs.text("A")]), assistant([logs.text("C")])]


def test_moved_cache_markers_and_redactions_do_not_make_another_conversation(log):
    marked = user([logs.text("Go") | {"cache_control": {"type": "ephemeral"}}])
    log.imports(marked, assistant("The key is hunter2, I think."))
    log.chat().call("session/redact", text="hunter2")
    assert log.imports(user([logs.text("Go")]), assistant("The key is hunter2, I think."), user("Ok"))["added"] == 1
    assert "hunter2" not in str(log.messages())


def test_a_redacted_text_stays_out_of_new_messages(log):
    records = [user("The key is hunter2."), assistant("I will use hunter2.")]
    log.imports(records[0])
    log.chat().call("session/redact", text="hunter2")
    assert [log.imports(*records)["added"] for _ in range(2)] == [1, 0]
    assert log.messages() == [user("The key is [redacted]."), assistant("I will use [redacted].")]


def test_redacted_messages_stay_so_when_a_grown_reply_displaces_them(log):
    records = [
        logs.claude_user("Go"),
        logs.claude_block("r1", logs.use("a", key="hunter2")),
        logs.claude_user([logs.result("a", "KEY=hunter2")]),
        logs.claude_block("r1", logs.use("b")),
        logs.claude_user([logs.result("b")]),
    ]
    log.imports(*records[:3])
    log.chat().call("session/redact", text="hunter2")
    assert log.imports(*records)["replaced"] == 2
    assert log.messages() == logs.imported(lines(*records).replace("hunter2", "[redacted]")).messages
    assert not files_holding(log.shell.home / "sessions" / log.name, "hunter2")


def test_a_redacted_branch_can_be_left(log):
    start = [PI_HEADER, pi("user", "A", ("a", None)), pi("user", "B", ("b", "a")), pi("user", "hunter2", ("c", "b"))]
    log.imports(*start)
    log.chat().call("session/redact", text="hunter2")
    log.imports(*start, pi("user", "D", ("d", "a")))
    assert log.messages() == [user([logs.text("A")]), user([logs.text("D")])]


def test_another_conversation_is_refused_or_gets_a_name_of_its_own(log):
    log.imports(*turns(2))
    assert "different conversation: the message at line 3" in log.fails(*turns(1), user("Something else"))
    assert "openai-chat dialect" in log.fails(*CLAUDE_LOG)
    assert [log.shell.json("import", log.path)["sessionId"] for _ in range(2)] == [f"{log.name}-2"] * 2
    assert log.messages() == turns(2)


def test_work_done_in_the_session_since_is_never_displaced(log):
    log.imports(user("Go"), assistant("The answer"))
    log.chat().append(user("Said in the editor"))
    assert "different conversation" in log.fails(user("Go"), assistant("The answer is 42."))


TOO_DEEP = user("x") | {"deep": json.loads("[" * 250 + "]" * 250)}


@pytest.mark.parametrize("bad", [{"role": "robot", "content": "x"}, TOO_DEEP], ids=["by the reader", "by the daemon"])
def test_a_refusal_on_the_last_line_leaves_no_half_of_a_session_or_of_an_addition(log, bad):
    assert re.search(r"\.jsonl: line 521: ", log.fails(*turns(260), bad))
    assert not log.exists()
    log.imports(*turns(1))
    log.fails(*turns(260), bad)
    assert log.messages() == turns(1)


def test_a_refusal_before_later_batches_names_its_line_and_leaves_nothing(log):
    log.imports(*turns(1))
    assert re.search(r"\.jsonl: line 521: ", log.fails(*turns(260), TOO_DEEP, *turns(600)))
    assert log.messages() == turns(1)


def test_what_another_client_stores_between_the_batches_stays(log):
    log.imports(*turns(1))
    other, messages = log.chat(), turns(1500)

    def spooled():
        for number, message in enumerate(messages):
            if number % 400 == 0:
                other.call("session/pin", text=f"Pin {number}.")
                other.say(f"Steer {number}.", info=[{"steer": True}])
            yield Spooled(number, number, Raw(json.dumps(message)), None)

    with connected(isolated_environment(log.shell.home)) as client:
        results = list(append_in_batches(client.session(log.name), spooled()))
    assert [each.position for batch in results for each in batch] == list(range(len(messages)))
    stored, numbers = log.messages(), range(0, len(messages), 400)
    steers = [each for each in stored if each["content"].startswith("Steer")]
    assert steers == [user(f"Steer {number}.") for number in numbers]
    assert [each for each in stored if each not in steers] == [*turns(1), *messages]
    assert [pin["text"] for pin in other.status()["pins"]] == [f"Pin {number}." for number in numbers]


def test_a_file_that_is_no_conversation_starts_no_daemon(home):
    Shell(home).failure("import", "-", input='{"name": "app"}')
    assert list(home.iterdir()) == []


def test_a_daemon_that_cannot_start_is_one_line(tmp_path):
    (tmp_path / "file").touch()
    assert "status 1" in Shell(tmp_path / "file" / "home").failure("import", "-", input=lines(*turns(1)))


@pytest.mark.parametrize(
    ("records", "name"),
    [
        (CLAUDE_LOG, "claude-code"),
        (logs.CODEX_LOG, "codex"),
        (logs.PI_LOG, "pi"),
        (logs.GEMINI_LOG, "gemini-cli"),
        (logs.QWEN_LOG, "qwen-code"),
        (logs.OPENCODE_LOG, "opencode"),
        (turns(1), "messages"),
        ([{"messages": turns(1)}], "request"),
    ],
)
def test_json_names_the_format(log, records, name):
    assert log.imports(*records)["format"] == name


def test_the_status_of_a_long_import_says_when_it_will_fit(log):
    log.imports(*turns(4, 1000), flags=("--window", "3k", "--max-output", "0"))
    assert "the next request will compact it" in log.shell.out("status", log.name)


def test_a_missing_file_is_one_line(log):
    assert "No such file" in log.shell.failure("import", log.path)


def test_a_request_body_keeps_its_system_and_tools(log):
    tools = [{"name": "read", "description": "Reads.", "input_schema": {"type": "object"}}]
    body = {"messages": turns(1), "tools": tools, "system": "Be brief.", "model": "claude-opus-4-5", "max_tokens": 900}
    log.shell.run("import", "-", "--session", log.name, input=json.dumps(body))
    status = (chat := log.chat()).status()
    assert status["model"] == {"name": "claude-opus-4-5", "contextWindow": 200_000, "maxOutputTokens": 900}
    assert status["byKind"]["tools"] > 0 and "Be brief." in str(chat.call("context/prepare")["system"])


def test_flags_override_the_model_and_later_imports_keep_it(log):
    chosen = {"name": "local", "contextWindow": 32_000, "maxOutputTokens": 0}
    flags = ("--model", "local", "--window", "32k", "--max-output", "0")
    assert log.imports(*CLAUDE_LOG[:4], flags=flags)["model"] == log.imports(*CLAUDE_LOG)["model"] == chosen


NEAR_THE_TRIGGER = turns(18, 500)
SMALL_WINDOW = ("--window", "12k", "--max-output", "0")


def test_a_configured_summarizer_is_not_called(own_shell, tmp_path):
    log, summarizer = Log(own_shell, tmp_path), Summarizer()
    log.imports(*NEAR_THE_TRIGGER[:2], flags=SMALL_WINDOW)
    watcher = Chat(own_shell.daemon.window(summarizer), log.name)
    watcher.call("session/watch")
    own_shell.run(*log.write(*NEAR_THE_TRIGGER), SIDECAR_SUMMARIZER="client")
    watcher.status()
    assert not watcher.compactions()


def test_the_model_of_a_client_on_the_session_is_not_called(log):
    log.imports(*NEAR_THE_TRIGGER[:2], flags=SMALL_WINDOW)
    chat = log.chat(summarizer := Summarizer())
    log.imports(*NEAR_THE_TRIGGER)
    assert chat.status()["options"]["summarizer"] == "auto" and not chat.compactions()
    chat.say("The client's own append does start one.")
    summarizer.call(1)


def test_a_turn_in_progress_is_not_disturbed(log):
    log.imports(*turns(1))
    log.chat().call("turn/begin")
    assert "turn" in log.fails(*turns(2))
    assert log.messages() == turns(1)


def test_follow_keeps_up_with_half_lines_growing_replies_and_a_replaced_file(log):
    content = lines(*CLAUDE_LOG).encode()
    cuts = [content.index("😀".encode()) + 2, content.index(b"b.py"), len(content)]
    log.path.write_bytes(content[: cuts[0]])
    with log.shell.start("import", log.path, "--follow", "--json") as process:
        try:
            for start, end, items in zip(cuts, cuts[1:], (4, 6), strict=False):
                with log.path.open("ab") as file:
                    file.write(content[start:end])
                assert json.loads(process.stdout.readline())["items"] == items
            longer = lines(*CLAUDE_LOG, logs.claude_user("More"))
            (draft := log.path.with_suffix(".new")).write_text(longer)
            draft.replace(log.path)
            assert json.loads(process.stdout.readline())["added"] == 1
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")
    assert log.messages() == logs.imported(longer).messages


def test_follow_warns_once_of_each_doubt_as_it_comes(log):
    log.path.write_text("")
    additions = [
        (b"", "no conversation is recognised in it yet"),
        (lines(*turns(1)).encode() + b"junk\n" + lines(*turns(1)).encode(), "1 record so far could not be read"),
        (b'{"role": "user", "content": "caf\xe9"}\n', "not valid UTF-8"),
        (lines({"role": "robot", "content": "x"}).encode(), "2 records so far could not be read"),
    ]
    with log.shell.start("import", log.path, "--follow", "--skip-damaged") as process:
        try:
            for addition, warning in additions:
                with log.path.open("ab") as file:
                    file.write(addition)
                assert warning in process.stderr.readline().decode()
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(("ending", "size"), [(signal.SIGINT, 0), (signal.SIGTERM, 10_000)])
def test_an_interrupted_import_leaves_no_session(log, ending, size):
    with log.shell.start(*log.write(*turns(5000, 200))) as process:
        stored = log.shell.home / "sessions" / log.name / "updates.jsonl"
        until(lambda: stored.exists() and stored.stat().st_size > size)
        process.send_signal(ending)
        assert process.wait(TIMEOUT) == 130
    assert not log.exists()
