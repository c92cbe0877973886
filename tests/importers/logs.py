"""Records as each agent writes them, and a way to read them as a file."""

import io
import json
from contextlib import closing
from types import SimpleNamespace

import msgspec

from sidecar.importers.conversation import Conversation
from sidecar.importers.options import model_of
from sidecar.importers.reader import read


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def imported(content, dialect=None, source=io.BytesIO, **options):
    """All that reading this text, or these bytes, gives."""
    with closing(Conversation(dialect)) as found:
        read(source(content.encode() if isinstance(content, str) else content), found, **options)
        spooled = list(found.spool.after())
        return SimpleNamespace(
            messages=[msgspec.json.decode(each.message) for each in spooled],
            marks=[each.info and (each.info.synthetic or "steer") for each in spooled],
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
