import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.rpc.framing import MAX_FRAME_BYTES
from sidecar.rpc.messages import Fault, salvage_id
from tests.rpc.rig import read_frames
from tests.support.wire import frame


def read(chunks):
    return [(item.code, *item.ids) if isinstance(item, Fault) else item for item in read_frames(chunks)]


def split(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@given(st.lists(st.binary(max_size=60)), st.integers(1, 200))
def test_bodies_come_out_whole_however_the_stream_is_cut(bodies, size):
    assert read(split(b"".join(map(frame, bodies)), size)) == bodies


@pytest.mark.parametrize(
    "header",
    [
        b"content-length:2\r\n\r\n",
        b"Content-Type: application/vscode-jsonrpc; charset=utf-8\r\nContent-Length: 2\r\n\r\n",
        b"Content-Length: 2\r\nContent-Type: x\r\n\r\n",
        b"Content-Length: 2\n\n",
        b"\r\nContent-Length: 2\r\n\r\n",
    ],
)
def test_headers_may_vary(header):
    assert read([header + b"{}"]) == [b"{}"]


@pytest.mark.parametrize(
    "garbage",
    [
        b"Content-Length: -2\r\n\r\n{}",
        b"Content-Length: two\r\n\r\n{}",
        b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}",
        b"Content-Length: " + b"9" * 5000 + b"\r\n\r\n",
        b"Content-Type: x\r\n\r\n{}",
        b'{"jsonrpc": "2.0"}\n',
        b"\xff" * 100_000,
    ],
    ids=lambda garbage: repr(garbage[:24]),
)
def test_a_bad_header_is_one_fault_and_the_next_frame_is_read(garbage):
    assert read([*split(garbage, 1000), frame(b"[]")]) == [(-32700,), b"[]"]


@pytest.mark.parametrize(
    ("start", "end", "faults"),
    [
        (b'{"jsonrpc":"2.0","id":4,"params":"', b'"}', [(1008, 4)]),
        (b'{"params":"', b'","id":4,"method":"a/b"}', [(1008,), (1008, 4)]),
        (b'{"params":"', b'"}', [(1008,)]),
    ],
)
def test_a_frame_over_the_limit_is_refused_and_not_kept(start, end, faults):
    filler = b"x" * 2**16
    count = MAX_FRAME_BYTES // len(filler)
    header = b"Content-Length: %d\r\n\r\n" % (len(start) + MAX_FRAME_BYTES + len(end))
    tracemalloc.start()
    found = read([header + start, *[filler] * count, end + frame(b"{}")])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == [*faults, b"{}"]
    assert peak < 2**20


@pytest.mark.parametrize(
    ("message", "ids"),
    [
        ({"id": 'a"b', "params": {"id": 9}}, ('a"b',)),
        ({"method": "m", "params": {"id": 9}, "id": -3, "jsonrpc": "2.0"}, (-3,)),
        ({"method": "m", "params": {"id": 9}}, ()),
        ({"method": '"id":9,', "params": []}, ()),
    ],
)
def test_only_the_messages_own_id_is_salvaged(message, ids):
    body = json.dumps(message).encode()
    assert salvage_id(body, body) == ids
