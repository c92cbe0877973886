import json
import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.rpc.messages import MAX_DEPTH, Request, is_too_deep, parse
from sidecar.unicode import well_formed

FRAGMENTS = [
    *(rb"\ud83d", rb"\uDE00", rb"\u00e9", b"\\\\", rb"\"", rb"\n", b"ud83d", b"[", b"}", b"a"),
    *("😀".encode(), "é".encode(), b"\xf0\x9f", b"\x80", b"\xff", b"\xed\xa0\xbd"),
]
strings = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map(lambda parts: b'"%b"' % b"".join(parts))
escapes = st.text('\\"[]', max_size=20).map(lambda text: json.dumps(text).encode())


@settings(max_examples=500)
@given(strings)
def test_broken_unicode_is_replaced_and_nothing_else_changes(text):
    expected = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(text.decode(errors="replace")))
    scrubbed = well_formed(text)
    assert msgspec.json.decode(scrubbed) == expected
    assert scrubbed == text or "\ufffd" in expected


@settings(max_examples=300)
@given(strings | escapes)
def test_the_depth_limit_is_exact_whatever_the_strings_hold(text):
    def nested(innermost):
        return (b"[[],{%b:" % text) * (MAX_DEPTH // 2 - 1) + innermost + b"}]" * (MAX_DEPTH // 2 - 1)

    assert not is_too_deep(nested(b"[[],[%b]]" % text))
    assert is_too_deep(nested(b"[[],[%b,{}]]" % text))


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
