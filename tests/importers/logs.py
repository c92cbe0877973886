"""Records as each agent writes them, and a way to read them as a file."""

import io
import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import msgspec

from sidecar.importers.conversation import Conversation
from sidecar.importers.options import model_of
from sidecar.importers.reader import read
from sidecar_protocol import MessageInfo


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def imported(content, dialect=None, source=io.BytesIO, path=None, **options):
    """All that reading this text, or these bytes, gives."""
    with closing(Conversation(dialect, path)) as found:
        read(source(content.encode() if isinstance(content, str) else content), found, **options)
        spooled = list(found.spool.after())
        infos = [each.info or MessageInfo() for each in spooled]
        return SimpleNamespace(
            messages=[msgspec.json.decode(each.message) for each in spooled],
            marks=[info.synthetic or ("steer" if info.steer else None) for info in infos],
            times=[info.time for info in infos],
            usages=[info.usage for info in infos],
            restarts={at: info.restart for at, info in enumerate(infos) if info.restart},
            model=msgspec.structs.astuple(model_of(found, None, None, None)),
            **{name: getattr(found, name) for name in ("format", "dialect", "frame", "skipped", "warnings", "title")},
        )


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def use(call_id, name="Read", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content="ok"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def claude_user(content, **extra):
    return {"type": "user", "sessionId": "s", "cwd": "/project", "message": user(content)} | extra


def claude_block(reply_id, block, model="claude-opus-4-5", prompt=100, **extra):
    usage = {"input_tokens": 2, "cache_read_input_tokens": prompt - 2}
    message = assistant([block]) | {"id": reply_id, "type": "message", "model": model, "usage": usage}
    return {"type": "assistant", "sessionId": "s", "message": message} | extra


def codex(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def codex_message(role, words):
    part = text(words, "output_text" if role == "assistant" else "input_text")
    return codex("response_item", type="message", role=role, content=[part])


def codex_call(call_id, command="ls"):
    arguments = json.dumps({"cmd": command})
    return codex("response_item", type="function_call", call_id=call_id, name="exec_command", arguments=arguments)


def codex_output(call_id, output="ok"):
    return codex("response_item", type="function_call_output", call_id=call_id, output=output)


PI_HEADER = {"type": "session", "id": "s", "cwd": "/project"}


def pi(role, content=None, node=None, **message):
    """`node` is `(id, parent id)`, in the versions that have a tree."""
    record = {"type": "message", "message": {"role": role, "content": content} | message}
    return record | {"id": node[0], "parentId": node[1]} if node else record


def pi_call(call_id, name="read", **arguments):
    return {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}


def parts(role, *given):
    return {"role": role, "parts": [{"text": each} if isinstance(each, str) else each for each in given]}


def function_call(call_id):
    return {"functionCall": {"id": call_id, "name": "read_file", "args": {"file_path": "a.py"}}}


def function_response(call_id, output="ok"):
    return {"functionResponse": {"id": call_id, "name": "read_file", "response": {"output": output}}}


GEMINI_HEADER = {"sessionId": "s", "projectHash": "0" * 64, "kind": "main"}


def gemini(name, kind, content, **extra):
    return {"id": name, "timestamp": "2026-01-01T00:00:00Z", "type": kind, "content": content} | extra


def qwen(name, parent, kind, message=None, **extra):
    record = {"uuid": name, "parentUuid": parent, "sessionId": "s", "cwd": "/project", "type": kind}
    return record | ({"message": message} if message else {}) | extra


OPENCODE_HEADER = {"info": {"id": "ses_1", "directory": "/project", "title": "New session - 2026-01-01"}}


def opencode(name, role, *given, **about):
    times = {"created": 1_767_225_600_000, "completed": 1_767_225_601_000}
    return {"info": {"id": name, "role": role, "time": times} | about, "parts": list(given)}


def opencode_tool(call_id, status="completed", **state):
    return {"type": "tool", "tool": "read", "callID": call_id, "state": {"status": status, "input": {}} | state}


def write_opencode_database(path, header, *records):
    """Has only the columns that are read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE IF NOT EXISTS session (id, directory, title, parent_id, revert, time_created);"
            "CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);"
            "CREATE TABLE IF NOT EXISTS part (id, message_id, data);"
        )
        about = header["info"]
        database.execute("INSERT INTO session VALUES (:id, :directory, :title, NULL, NULL, 0)", about)
        for at, record in enumerate(records):
            name = f"{about['id']}-{at}"
            database.execute(
                "INSERT INTO message VALUES (?, ?, ?, ?)", (name, about["id"], at, json.dumps(record["info"]))
            )
            for number, part in enumerate(record["parts"]):
                database.execute("INSERT INTO part VALUES (?, ?, ?)", (number, name, json.dumps(part)))


CLAUDE_LOG = [
    {"type": "file-history-snapshot", "messageId": "m"},
    claude_user("Répare le café ☕ 😀"),
    claude_user([text("Follow the skill.")], isMeta=True),
    claude_block("r1", text("Reading.")),
    claude_block("r1", use("a", file_path="a.py")),
    claude_user([result("a", "one\r\ntwo\u2028three")]),
    claude_block("r1", use("b", file_path="b.py")),
    claude_user([result("b")]),
    claude_block("r2", text("Done.")),
]
CODEX_LOG = [
    codex("session_meta", cwd="/project", base_instructions={"text": "Be brief."}),
    codex("turn_context", model="gpt-5.4"),
    codex_message("user", "Répare le café ☕ 😀"),
    codex_call("a"),
    codex_output("a"),
    codex_message("assistant", "Done."),
]
PI_LOG = [
    PI_HEADER,
    pi("user", "Répare le café ☕ 😀"),
    pi("assistant", [pi_call("a", path="a.py")], model="claude-opus-4-5"),
    pi("toolResult", [text("ok")], toolCallId="a"),
    pi("assistant", [text("Done.")]),
]
_GEMINI_CALL = function_call("a")["functionCall"] | {"result": [function_response("a")]}
GEMINI_LOG = [
    GEMINI_HEADER,
    gemini("u", "user", [{"text": "Répare le café ☕ 😀"}]),
    gemini("r", "gemini", "Reading."),
    gemini("r", "gemini", "Reading.", toolCalls=[_GEMINI_CALL], tokens={"input": 90, "cached": 50, "output": 4}),
    gemini("t", "user", [function_response("a")]),
    {"$set": {"lastUpdated": "2026-01-01T00:00:00Z"}},
    gemini("d", "gemini", "Done.", model="gemini-2.5-pro"),
]
QWEN_LOG = [
    qwen("u", None, "user", parts("user", "Répare le café ☕ 😀")),
    qwen("r", "u", "assistant", parts("model", "Reading.", function_call("a")), contextWindowSize=262_144),
    qwen("t", "r", "tool_result", parts("user", function_response("a"))),
    qwen("s", "t", "system", subtype="ui_telemetry", systemPayload={}),
    qwen("d", "s", "assistant", parts("model", "Done."), usageMetadata={"promptTokenCount": 90}),
]
OPENCODE_LOG = [
    OPENCODE_HEADER,
    opencode("u", "user", text("Répare le café ☕ 😀")),
    opencode("r", "assistant", {"type": "step-start"}, text("Reading."), opencode_tool("a", output="ok")),
    opencode("d", "assistant", text("Done."), tokens={"input": 40, "output": 4, "cache": {"read": 50}}),
]
