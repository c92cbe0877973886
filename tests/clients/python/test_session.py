"""Each method of a session, against a real daemon."""

import json
import pickle
import re
from pathlib import Path
from types import MappingProxyType

import pytest
from anthropic.types import TextBlock, ToolUseBlock

import sidecar_client
from sidecar_client import InvalidParams, Model, Refused, RevisionConflict, UnknownSession
from sidecar_protocol import CODES, REQUESTS, MessageInfo, ReadParams, SessionParams
from tests.clients.python.rig import NEW, TALK, user
from tests.support.places import ROOT


def test_every_request_has_a_method():
    source = "".join(path.read_text() for path in (ROOT / "clients/python/sidecar_client").glob("*.py"))
    assert [method for method in REQUESTS if f'"{method}"' not in source] == []


def test_a_sessions_whole_life(client, tmp_path):
    session = client.open("s", **NEW, title="Tickets", workspace=tmp_path, options={"compactionMode": "segments"})
    assert session.opened.created
    session.begin_turn()
    assert session.append(TALK, info=[MessageInfo(meta={"a": 1})] + [None] * 15).item_ids == tuple(range(1, 17))
    session.pin("Answer in French.")
    request = session.prepare(system="Be brief.", reminder="Go on.")
    assert (request.system, request.messages[-1]) == ("Be brief.", user("Go on."))
    assert session.prepare().system == "Be brief."
    assert session.prepare(system=None).system is None
    assert session.report(usage={"prompt_tokens": request.usage.used}).retry is False
    assert session.compact("Keep the tickets.").status == "completed"
    assert session.preview().usage.used < request.usage.used
    assert (session.status().turn_held, session.status().pins[0].text) == (True, "Answer in French.")
    session.end_turn()
    session.unpin("Answer in French.")
    assert (session.status().turn_held, session.status().pins) == (False, ())

    [segment], [hit] = session.segments(), session.search("INC-3")
    assert "INC-3" in session.read_segment(segment.number) and hit.item_id == 7
    assert "INC-3" in session.recall("recall_read", '{"item": 7}')
    assert session.recall("read_file", {}) is None
    assert session.recall_call("recall_read", {}).is_error

    assert session.watch() == session.status().revision
    assert session.explain(7).place == "summary"
    assert [step.segment for step in session.timeline().steps if step.trigger] == [segment.number]

    session.drop([16])
    first, *_, last = session.transcript()
    assert (first.item_id, first.message, first.info.meta, last.info.dropped) == (1, TALK[0], {"a": 1}, True)
    copy = client.session(session.fork(to_turn=3, new_session_id="copy"))
    assert session.redact("INC-1").forks == ("copy",)
    session.rewind(to_turn=2)
    assert (session.status().items, copy.status().items) == (2, 4)
    session.close()
    session.delete()
    assert [row.session_id for row in client.sessions(workspace=tmp_path)] == ["copy"]


def test_pages_are_followed(client):
    session = client.open(dialect="openai-chat", model=Model("m", 10**6, 0), options={"compactionDetail": "verbose"})
    session.append(user(f"Message {number}. {'word ' * 30}") for number in range(1, 1101))
    assert [entry.item_id for entry in session.transcript(from_item=2)] == list(range(2, 1101))
    assert [entry.item_id for entry in session.transcript(newest_first=True)] == list(range(1100, 0, -1))
    session.compact()
    [segment] = session.segments()
    assert len(session.read_segment(segment.number).encode()) == segment.bytes > 128_000


def test_the_list_follows_pages(client):
    names = {client.open(**NEW).id for _ in range(205)}
    assert {row.session_id for row in client.sessions()} == names


def test_a_session_that_cannot_be_listed_is_a_warning(client, home):
    (home / "sessions/broken").mkdir(parents=True)
    (home / "sessions/broken/updates.jsonl").write_text("not a log\n")
    client.on("warning", (warnings := []).append)
    assert list(client.sessions()) == []
    client.drain()
    assert len(warnings) == 1 and warnings[0].startswith("Session broken cannot be read")


@pytest.mark.parametrize("content", [b"out", [{"type": "tool_result", "tool_use_id": "a", "content": b"out"}]])
def test_bytes_do_not_pass_for_text(client, content):
    with pytest.raises(TypeError, match="holds bytes"):
        client.open(**NEW).append([{"role": "user", "content": content}])


def test_the_blocking_client_refuses_an_async_sdk(client):
    async def create(**_):
        return {}

    with pytest.raises(TypeError, match="Use AsyncClient"):
        client.open(**NEW).send(create, TALK[:1])


def test_a_relative_workspace_is_the_hosts(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert client.open(**NEW, workspace=Path()).status().workspace == str(tmp_path)


def test_messages_may_be_any_mix_of_objects_and_plain_data(client):
    session = client.open(dialect="anthropic", model=NEW["model"])
    blocks = [TextBlock(type="text", text="Hm.", vendor=1), ToolUseBlock(type="tool_use", id="t", name="f", input={})]
    session.append([MappingProxyType(user("broken \ud800")), {"role": "assistant", "content": blocks}])
    assert [entry.message["content"] for entry in session.transcript()] == [
        "broken \ufffd",
        [{"type": "text", "text": "Hm.", "vendor": 1}, {"type": "tool_use", "id": "t", "name": "f", "input": {}}],
    ]


def test_broken_unicode_beside_messages_is_sent_too(client):
    request = client.open(**NEW).prepare([user("a")], reminder="b \udc80")
    assert "b \ufffd" in json.dumps(request.messages, ensure_ascii=False)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda client: client.session("s").append(user("one")), TypeError, "a list of messages"),
        (lambda client: client.session("s").append([user(object())]), TypeError, "cannot be sent as JSON"),
        (lambda client: client.request("no/such", SessionParams("s")), ValueError, "no method 'no/such'"),
        (lambda client: client.request("session/status", ReadParams("s")), TypeError, "takes SessionParams"),
        (lambda client: client.on("usage", print), ValueError, "session/usage"),
    ],
)
def test_a_callers_mistake_is_named(client, call, error, words):
    with pytest.raises(error, match=words):
        call(client)


def test_refusals_are_typed_and_carry_their_data(client):
    session = client.open(**NEW)
    revision = session.append([user("a")]).revision
    with pytest.raises(UnknownSession, match="no session 'other'"):
        client.session("other").status()
    with pytest.raises(InvalidParams) as invalid:
        session.append([user("b"), {"role": "nobody"}])
    with pytest.raises(RevisionConflict) as conflict:
        session.append([user("b")], expected_revision=revision - 1)
    assert (invalid.value.data.index, conflict.value.data.revision, conflict.value.code) == (1, revision, 1002)
    assert pickle.loads(pickle.dumps(conflict.value)).data == conflict.value.data


@pytest.mark.parametrize("reason", CODES)
def test_each_reason_has_its_own_documented_error(reason):
    name = reason[0].upper() + reason[1:]
    assert name in sidecar_client.__all__ and Refused._by_reason[reason] is getattr(sidecar_client, name)
    assert re.search(f"`{name}`", (ROOT / "clients/python/README.md").read_text())
