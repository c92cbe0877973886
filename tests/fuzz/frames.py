"""The frame reader, and the decoding of a frame's body, against Python's own `json`.

The first byte is the size of the reads. The rest is used twice: as a stream, and as lines that are each one body.
"""

import json
import re
from functools import cache

import msgspec

from sidecar.rpc.framing import MAX_HEADER_BYTES
from sidecar.rpc.messages import MAX_DEPTH, Fault, Request, is_too_deep, parse
from tests.fuzz.mutation import json_lines, mutate_lines
from tests.rpc.rig import read_frames
from tests.support.wire import frame, request

SPLINTERS = [
    *(rb"\ud83d", rb"\uDE00", b"\\", b"\\" * 7, rb"\"", b'"', b"[", b"}", b"\xf0\x9f", b"\x80", b"\xed\xa0\xbd"),
    *(b"\r\n", b"\r\n\r\n", b"Content-Length: 2\r\n\r\n", b"Content-Length: 999999999\r\n\r\n"),
]
_DEEP = MAX_DEPTH - 2
_MODEL = {"name": "m", "contextWindow": 1000, "maxOutputTokens": 0}
_TEXT = {"role": "user", "content": 'a "[quote]" \\ é😀'}
MESSAGES = [
    request(1, "initialize", {"processId": None, "capabilities": {"experimental": {"sidecar": {"complete": True}}}}),
    request("b", "session/open", {"dialect": "anthropic", "model": _MODEL, "options": {"toolKinds": []}}),
    request(3, "session/append", {"sessionId": "s", "messages": [_TEXT], "info": [[]], "idempotencyKey": "k"}),
    request(3, "session/append", {"sessionId": "s", "messages": [_TEXT | {"content": 'é😀 \\"' * 40 + "a" * 900}]}),
    request(4, "context/prepare", {"sessionId": "s", "messages": [_TEXT], "system": "x", "tools": None}),
    request(5, "context/report", {"sessionId": "s", "error": {"status": 400, "body": {"error": "x"}}}),
    request(6, "workspace/executeCommand", {"command": "sidecar.segment.list", "arguments": [{"sessionId": "s"}]}),
    request(7, "session/append", {"sessionId": "s", "messages": json.loads("[" * _DEEP + "]" * _DEEP)}),
    {"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": 4}},
    {"jsonrpc": "2.0", "id": 1, "result": {"text": "x", "stopReason": "stop"}},
    [request(8, "shutdown"), 1],
]


@cache
def donors():
    return [json_lines([message]) for message in MESSAGES]


def seeds():
    return [b"\3" + each for each in (*donors(), *map(frame, MESSAGES), b"".join(map(frame, MESSAGES[:3])))]


def mutate(data, rng):
    if rng.random() < 0.5:
        return data[:1] + mutate_lines(data[1:], donors(), rng)
    at = rng.randint(1, max(1, len(data)))
    return data[:at] + rng.choice(SPLINTERS) + data[at:]


def run(data):
    size, stream = sum(data[:1]) + 16, data[1:]
    bodies = stream.split(b"\n")[:8]
    assert cut(b"".join(map(frame, bodies)), size) == bodies, "sound frames were misread"
    found = [each for each in cut(stream, size) if not isinstance(each, Fault)]
    if len(stream) < MAX_HEADER_BYTES // 2:
        at_once = [each for each in cut(stream, len(stream) + 1) if not isinstance(each, Fault)]
        assert found == at_once, "the size of the reads changed the frames"
    for body in {*bodies, *found}:
        check_body(body)


def cut(stream, size):
    return read_frames(stream[start : start + size] for start in range(0, len(stream), size))


def check_body(body):
    message = parse(body)
    if isinstance(message, Fault):
        msgspec.json.encode([str(message), message.ids])  # The reply can be written.
    text = body.decode(errors="replace")
    try:
        # Pairs, since a repeated key hides a value that was nested too.
        expected = json.loads(text, object_pairs_hook=tuple, parse_constant=int, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        assert isinstance(message, Fault), "what is not JSON was accepted"
        return
    is_refused = isinstance(message, Fault) and message.data.reason == "limitExceeded"
    assert is_refused == is_too_deep(body) == (depth_of(expected) > MAX_DEPTH)
    if isinstance(message, Request):
        check_request(message, json.loads(text))


def check_request(message, sent):
    """A handler gets what was sent, in sound Unicode."""
    assert json.loads(bytes(message.raw_params).decode()) == json.loads(sound_text(sent.get("params", {})))
    assert sound_text(sent["id"]) == json.dumps(message.id, ensure_ascii=False)
    if isinstance(message.params, Fault):
        str(message.params).encode()


def sound_text(value):
    return re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False))


def depth_of(value):
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, list | tuple)]:
        depth += 1
        level = [part[1] if isinstance(each, tuple) else part for each in level for part in each]
    return depth
