import json
import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.rpc.depth import MAX_DEPTH, exceeds
from sidecar.rpc.messages import Request, parse
from sidecar.unicode import well_formed
from sidecar_protocol.sessions import AppendParams

FRAGMENTS = [
    *(rb"\ud83d", rb"\uDE00", rb"\u00e9", b"\\\\", rb"\"", rb"\n", b"ud83d", b"[", b"}", b"a"),
    *("😀".encode(), "é".encode(), b"\xf0\x9f", b"\x80", b"\xff", b"\xed\xa0\xbd"),
]
strings = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map(lambda parts: b'"%b"' % b"".join(parts))
escapes = st.text('\\"[]', max_size=20).map(lambda text: json.dumps(text).encode())
piece_sizes = st.integers(16, 64)


@settings(max_examples=500)
@given(strings)
def test_broken_unicode_is_replaced_and_nothing_else_changes(text):
    expected = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(text.decode(errors="replace")))
    scrubbed = well_formed(text)
    assert msgspec.json.decode(scrubbed) == expected
    assert scrubbed == text or "\ufffd" in expected


@settings(max_examples=300)
@given(strings | escapes, piece_sizes)
def test_the_depth_limit_is_exact_whatever_the_strings_hold(text, piece_bytes):
    def nested(innermost):
        return (b"[[],{%b:" % text) * (MAX_DEPTH // 2 - 1) + innermost + b"}]" * (MAX_DEPTH // 2 - 1)

    assert not exceeds(nested(b"[[],[%b]]" % text), MAX_DEPTH, piece_bytes)
    assert exceeds(nested(b"[[],[%b,{}]]" % text), MAX_DEPTH, piece_bytes)


@pytest.mark.parametrize("method", [b"session/append", b"context/prepare"])
@pytest.mark.parametrize(
    ("params", "outer_depth"),
    [
        (b'"messages":[{"a":"[[[["},%b,{}]', 3),
        (b'"messages":[%b],"messages":[{}]', 3),
        (b'"messages":[{},{}],"unknown":%b', 2),
        (b'"messages":[{}],"tools":%b', 2),
    ],
)
@pytest.mark.parametrize("depth", [MAX_DEPTH, MAX_DEPTH + 1, 100_000])
def test_the_depth_limit_is_exact_wherever_the_nesting_is(method, params, outer_depth, depth):
    nested = b"[" * (depth - outer_depth) + b"]" * (depth - outer_depth)
    message = parse(b'{"jsonrpc":"2.0","id":1,"method":"%b","params":{"sessionId":"s",%b}}' % (method, params % nested))
    if depth > MAX_DEPTH:
        assert (message.data.reason, message.ids) == ("limitExceeded", (1,))
    else:
        assert message.params.session_id == "s"


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*FRAGMENTS, b"\\", rb"\u", rb"\udc", b"\0", b"\n", b'"', b","]), max_size=8))
def test_a_message_that_reaches_a_handler_can_be_decoded(parts):
    params = b'{"sessionId":"s","messages":["%b"]}' % b"".join(parts)
    message = parse(b'{"jsonrpc":"2.0","id":1,"method":"session/append","params":%b}' % params)
    if isinstance(message, Request):
        for raw in getattr(message.params, "messages", ()):
            assert msgspec.json.decode(raw) == json.loads(bytes(raw))
    else:
        assert message.ids == (1,)


@settings(max_examples=300)
@given(strings, st.sampled_from([b"", b"\\q", b"\n", b'"', b'","other":"']), st.booleans(), piece_sizes)
def test_a_long_append_reads_the_same_in_outline(text, fault, in_key, piece_bytes):
    long = b'"%b%b%b%b"' % (b"a" * 1100, text[1:-1], fault, b"z" * 1100)
    message, key = (b'"short"', long) if in_key else (long, b'"k"')
    params = b'{"sessionId":"s","messages":[{"content":%b},{}],"idempotencyKey":%b}' % (message, key)
    body = b'{"jsonrpc":"2.0","id":1,"method":"session/append","params":%b}' % params
    in_outline, whole = parse(body, piece_bytes), parse(body)
    if isinstance(whole, Request) and isinstance(whole.params, AppendParams):
        assert in_outline.params == whole.params
        assert in_outline.size >= whole.size
    else:
        assert str(getattr(in_outline, "params", in_outline)) == str(getattr(whole, "params", whole))
