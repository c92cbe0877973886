import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from sidecar import json_text

strings = st.lists(st.sampled_from(["\\", '"', "\n", "a" * 40, "ud83d", "é", "😀", "[", "0"]), max_size=60).map("".join)
values = st.recursive(
    strings | st.integers(0, 10**9) | st.none(),
    lambda inner: st.lists(inner, max_size=20) | st.dictionaries(strings, inner, max_size=4),
    max_leaves=20,
)


@settings(max_examples=300)
@given(values, st.booleans(), st.sampled_from([None, 40]), st.integers(16, 40))
def test_decoding_in_pieces_gives_the_same_value(value, ensure_ascii, indent, piece_bytes):
    text = json.dumps([value, "x" * 1400], ensure_ascii=ensure_ascii, indent=indent).encode()
    assert json_text.decode(Raw(text), piece_bytes) == [value, "x" * 1400]


def test_of_a_repeated_key_the_last_value_counts():
    text = b'{"a":"%b","b":"%b","a":"%b"}' % (b"1" * 300, b"2" * 300, b"3" * 300)
    assert json_text.decode(Raw(text), 16) == {"a": "3" * 300, "b": "2" * 300}


def test_a_bad_escape_in_a_long_string_is_refused():
    with pytest.raises(msgspec.DecodeError):
        json_text.decode(Raw(b'"%b\\q%b"' % (b"a" * 300, b"a" * 300)), 16)


@pytest.mark.parametrize("length", [10, 5_000_000])
@pytest.mark.parametrize("blank", ["", "\n", "\r"])
def test_a_text_of_any_length_ends_up_on_one_line(length, blank):
    text = f'{{"a":{blank}"{"x" * length}"}}'
    assert bytes(json_text.on_one_line(Raw(text))) == text.replace(blank, "").encode()
