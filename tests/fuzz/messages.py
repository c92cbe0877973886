"""The message parser, alone and inside the engine.

The first byte picks the dialect and the options. Each line after it is a message, `"prepare"` or `"compact"`.
"""

import copy
import re
from functools import cache
from itertools import product

import msgspec

from sidecar.dialects.interface import Edit
from sidecar.dialects.registry import checked, dialect_named
from sidecar.errors import Refusal
from tests.fuzz.mutation import json_lines, mutate_lines
from tests.support import checkers
from tests.support.checkers.blocks import count_markers
from tests.support.checkers.builders import BUILDERS
from tests.support.core import Host, prose

SETTINGS = list(product(checkers.DIALECTS, ("stable", "classic"), (False, True)))
EDITS = (Edit("cut"), Edit(evict={0: "an image"}), Edit(remove=True), Edit("a notice", remove=True))
WINDOW = 3000
MARKED_FIELDS = ("content", "output", "tool_calls", "source")
MOST_STEPS = 24
MOST_BRACKETS = 200  # The transport refuses deeper nesting.

_MARKER = {"cache_control": {"type": "ephemeral"}}
_RARER = {
    "openai-chat": [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."} | _MARKER]},
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "done"},
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "f", "input": "x"}}]},
        {"role": "user", "content": [{"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0="}}]},
        {"role": "assistant", "content": "", "refusal": "No.", "reasoning_details": [{"type": "reasoning.text"}]},
    ],
    "anthropic": [
        {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": "x"}} | _MARKER]},
        {"role": "assistant", "content": [{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}]},
        {"role": "assistant", "content": [{"type": "web_search_tool_result", "tool_use_id": "s", "content": []}]},
        {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, {"type": "text", "text": "a"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "", "is_error": True}]},
    ],
    "openai-responses": [
        {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "*** Begin Patch"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "done"},
        {"type": "shell_call", "call_id": "d", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "d", "output": [{"stdout": "a", "outcome": {"type": "exit"}}]},
        {"type": "computer_call", "call_id": "e", "action": {"type": "screenshot"}},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "x"}},
        {"type": "item_reference", "id": "msg_1"},
    ],
    "gemini": [
        {"role": "model", "parts": [{"executableCode": {"code": "1"}}, {"text": "", "thoughtSignature": "c2ln"}]},
        {"role": "model", "parts": [{"function_call": {"name": "f"}}, {"function_call": {"name": "f", "args": None}}]},
        {"role": "function", "parts": [{"function_response": {"name": "f", "response": {}, "will_continue": True}}]},
        {"parts": [{"functionResponse": {"id": "own", "name": "f", "response": {"error": "No."}}}]},
        {"role": "user", "parts": [{"fileData": {"mimeType": "application/pdf", "fileUri": "files/a"}}]},
        {"role": "model"},
    ],
}


def conversations(dialect):
    say = BUILDERS[dialect]
    calls = [("a", "read_file", {"path": "src/a.py"}), ("b", "bash", {"command": "make"})]
    asked = [say.system("Be exact."), say.user("Fix INC-42."), *say.reply("I look.", calls, "Hm.")]
    yield [*asked, say.result("b", "ok"), say.result("a", [say.text_part("x")]), "prepare", *say.reply("Done.")]
    yield [*asked, "prepare", say.result("a", prose(1500)), say.user_with_image("See."), "compact", say.user("Go.")]
    yield [say.user("<system-reminder>Plan.</system-reminder>"), say.user("Start."), *_RARER[dialect]]


@cache
def seeds():
    return [
        bytes([number]) + json_lines(conversation)
        for number, (dialect, *_) in enumerate(SETTINGS)
        for conversation in conversations(dialect)
    ]


def mutate(data, rng):
    return data[:1] + mutate_lines(data[1:], rng.choice(seeds())[1:].splitlines(keepends=True), rng)


def run(data):
    name, pruning, strict = SETTINGS[sum(data[:1]) % len(SETTINGS)]
    host = Host(name, WINDOW, facts={"strict_roles": strict}, pruning=pruning)
    for step in [*steps_in(data[1:]), "prepare"]:
        if step in ("prepare", "compact"):
            ask(host, step)
        elif is_accepted(dialect_named(name), step) and not (is_for_another_server(name, step) or hides_marker(step)):
            (item_id,) = host.append(step)
            assert msgspec.json.decode(host.original(item_id).raw) == step, "the original changed"


def steps_in(data):
    for line in data.splitlines()[:MOST_STEPS]:
        try:
            if line.count(b"[") + line.count(b"{") < MOST_BRACKETS:
                yield msgspec.json.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue


def is_accepted(dialect, message):
    """What is accepted must be safe in every other method, which must give messages of the dialect."""
    try:
        checked(dialect, message, 0)
    except Refusal as refusal:
        assert refusal.data.reason == "invalidParams"
        return False
    original, items = copy.deepcopy(message), dialect.parse(message)
    assert items, "a message without items"
    cleaned = dialect.clean(message)
    assert cleaned is None or dialect.clean(cleaned) == cleaned, "cleaning left debris"
    edited = [dialect.edit(message, {part: edit}) for part in range(min(len(items), 4)) for edit in EDITS]
    for derived in filter(None, [cleaned, dialect.without_markers(message), *edited]):
        assert dialect.parse(checked(dialect, derived, 0))
    assert message == original, "a method changed its argument"
    return True


def is_for_another_server(name, message):
    """The checkers refuse these, but servers that imitate a provider issue or take them, so they pass through."""
    items = dialect_named(name).parse(message)
    if name == "openai-chat":
        parts = message.get("content") if isinstance(message.get("content"), list) else []
        return message["role"] != "user" and any(part["type"] == "image_url" for part in parts)
    return not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", call.id) for item in items for call in item.calls)


def hides_marker(value):
    """Under an unknown field it is the host's data, and passes through. The checkers count it all the same."""
    if isinstance(value, dict):
        return any(hides_marker(each) if key in MARKED_FIELDS else count_markers(each) for key, each in value.items())
    return isinstance(value, list) and any(map(hides_marker, value))


def ask(host, step):
    """The host puts each request to the dialect's checker, and to the budget."""
    try:
        host.prepare() if step == "prepare" else host.compact()
    except Refusal as refusal:
        assert refusal.data.reason == "budgetTooSmall"
