"""Python values that stand for JSON reach the daemon as what they stand for."""

import enum
import json
import types
from collections import ChainMap, OrderedDict, UserDict, UserList, UserString, defaultdict, deque
from typing import NamedTuple

import pytest

from sidecar_client._json import encode
from tests.clients.python.rig import NEW


class Text(str):
    def __str__(self):
        return "not this"


class Key(str):
    pass


class Whole(int):
    pass


class Real(float):
    pass


class Data(bytes):
    pass


class Row(list):
    pass


class Point(NamedTuple):
    x: int
    y: Text


Role = enum.StrEnum("Role", ["user"])
Mixed = enum.Enum("Mixed", {"path": "a.py"}, type=str)
Level = enum.IntEnum("Level", ["low"])
Access = enum.IntFlag("Access", ["read", "write"])
Plain = enum.Enum("Plain", {"name": Text("a.py"), "ratio": 0.5})

A_BC = '{"a":"bc"}'
CASES = [
    (Text("a.py"), '"a.py"'),
    (UserString("a.py"), '"a.py"'),
    (Whole(3), "3"),
    (Real(0.5), "0.5"),
    (Data(b"abc"), '"YWJj"'),
    (Row([Text("a")]), '["a"]'),
    (UserList([1]), "[1]"),
    (deque([1]), "[1]"),
    (Point(1, Text("ab")), '[1,"ab"]'),
    ([Role.user, Mixed.path, Level.low, Access.read | Access.write], '["user","a.py",1,3]'),
    (list(Plain), '["a.py",0.5]'),
    ({Key("path"): 1, Role.user: 2, Mixed.path: 3, Whole(4): 4}, '{"path":1,"user":2,"a.py":3,"4":4}'),
    (OrderedDict(b=2, a=1), '{"b":2,"a":1}'),
    (defaultdict(list, a=[]), '{"a":[]}'),
    (
        [kind({Key("a"): Text("bc")}) for kind in (UserDict, ChainMap, types.MappingProxyType)],
        f"[{A_BC},{A_BC},{A_BC}]",
    ),
]


@pytest.mark.parametrize("beside", ["", "\ud800"], ids=["plain", "beside a lone surrogate"])
@pytest.mark.parametrize(("value", "expected"), CASES)
def test_a_value_is_sent_as_what_it_stands_for(value, expected, beside):
    assert encode([value, beside]).decode().replace(" ", "").startswith(f"[{expected},")


@pytest.mark.parametrize("text", ["b", "\ud800"], ids=["plain", "with a lone surrogate"])
def test_an_iterator_keeps_its_elements(text):
    message = {"content": ({"parts": iter([each])} for each in ("a", text))}
    assert json.loads(encode(message)) == {"content": [{"parts": ["a"]}, {"parts": [text]}]}


def test_a_message_of_subclasses_is_stored_as_text(client):
    session = client.open(Text("s"), **NEW)
    session.append([UserDict(role=Role.user, content=Text("Read a.py."), extra={"path": Text("a.py")})])
    assert session.preview().messages == [{"role": "user", "content": "Read a.py.", "extra": {"path": "a.py"}}]
    for data in (Data(b"abc"), bytearray(b"abc")):
        with pytest.raises(TypeError, match="bytes where text belongs"):
            session.append([UserDict(role="user", content=data)])
