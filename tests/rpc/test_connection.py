"""What one client sees, in plain JSON against a real process."""

import json
import threading
from importlib.metadata import version
from typing import get_args

import pytest

from sidecar.process.address import dial
from sidecar.rpc.connection import PAUSE_CALLS
from sidecar_protocol.errors import CODES, Reason
from sidecar_protocol.methods import COMMANDS
from tests.rpc.rig import client, do, shared_daemon, until
from tests.support.wire import Refused, Wire, frame, request

PROGRESS = {"window": {"workDoneProgress": True}}
HOLD = {"sessionId": "hold"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with shared_daemon(home):
        yield home


@pytest.fixture
def wire(served):
    with client(served) as wire:
        yield wire


def refusal(wire, request_id):
    with pytest.raises(Refused) as caught:
        wire.result(request_id)
    return caught.value


def append(messages, session=b"echo"):
    params = b'{"sessionId":"%b","messages":[%b]}' % (session, messages)
    return b'{"jsonrpc":"2.0","method":"session/append","params":%b,"id":"x"}' % params


def test_every_reason_has_a_code_of_its_own():
    assert set(CODES) == set(get_args(Reason))
    assert len(set(CODES.values())) == len(CODES)


def test_the_lifecycle(served):
    with Wire.over(dial(served)) as wire:
        assert refusal(wire, wire.start("session/list")).code == -32002
        result = wire.call("initialize", {"capabilities": {"window": [], "experimental": [], "workspace": 3}})
        assert result["serverInfo"] == {"name": "context-sidecar", "version": version("context-sidecar")}
        assert result["capabilities"]["workspace"]["textDocumentContent"] == {"schemes": ["sidecar"]}
        assert result["capabilities"]["executeCommandProvider"]["commands"] == list(COMMANDS)
        assert refusal(wire, wire.start("initialize", {})).code == -32600
        slow = wire.start("session/status", {"sessionId": "slow"})
        assert wire.call("shutdown") is None
        assert [message["id"] for message in wire.received] == [slow]
        assert wire.result(slow) == {"sessionId": "slow"}
        assert refusal(wire, wire.start("session/list")).code == -32600
        wire.notify("exit")
        until(lambda: wire.ended)


BAD = {
    "not JSON": (b"nonsense", None, -32700),
    "empty": (b"", None, -32700),
    "cut short": (b'{"jsonrpc":"2.0","id":"x","method":"session/list","params":{', "x", -32700),
    "NaN": (append(b"NaN"), "x", -32700),
    "a scalar": (b"3", None, -32600),
    "an empty batch": ([], None, -32600),
    "a batch": ([request("x", "session/list"), 3], "x", -32600),
    "no version": ({"id": "x", "method": "session/list"}, "x", -32600),
    "no method": ({"jsonrpc": "2.0", "id": "x"}, "x", -32600),
    "a number for a method": (request("x", 3), "x", -32600),
    "an object for an id": (request({}, "session/list"), None, -32600),
    "true for an id": (request(True, "session/list"), None, -32600),
    "a null id": (request(None, "session/list"), None, -32600),
    "an unknown method": (request("x", "no/such"), "x", -32601),
    "an LSP method that is not offered": (request(0, "textDocument/hover", {}), 0, -32601),
    "no params": (request("x", "session/status"), "x", -32602),
    "params by position": (request("x", "session/status", ["s"]), "x", -32602),
    "a wrong type": (request("x", "session/status", {"sessionId": []}), "x", -32602),
    "a path for a session": (request("x", "session/status", {"sessionId": "../s"}), "x", -32602),
    "an unknown command": (request("x", "workspace/executeCommand", {"command": "c"}), "x", -32602),
    "no arguments": (request("x", "workspace/executeCommand", {"command": "sidecar.segment.list"}), "x", -32602),
    "201 deep": (append(b"[" * 198 + b"]" * 198), "x", 1008),
    "a million deep": (append(b"[" * 10**6 + b"]" * 10**6), "x", 1008),
}


@pytest.mark.parametrize(("message", "reply_id", "code"), BAD.values(), ids=BAD)
def test_a_bad_message_gets_one_reply_and_the_connection_goes_on(wire, message, reply_id, code):
    wire.send(message)
    error = refusal(wire, reply_id)
    assert (error.code, error.reason) == (code, "limitExceeded" if code == 1008 else "invalidParams")
    assert wire.call("session/list") == {}
    assert wire.received == []


def test_stray_notifications_and_responses_are_ignored(wire):
    held = wire.start("session/status", {"sessionId": "slow"})
    for method, params in [("no/such", {}), ("$/cancelRequest", 3), ("$/cancelRequest", {"id": "none"})]:
        wire.notify(method, params)
    wire.send({"jsonrpc": "2.0", "id": held, "result": None})
    assert wire.result(held) == {"sessionId": "slow"}
    assert wire.received == []


def test_a_frame_over_the_limit_is_refused_from_its_header(wire):
    wire.send_bytes(b"Content-Length: %d\r\n\r\n" % (2**27 + 1))
    assert refusal(wire, None).reason == "limitExceeded"


def test_a_frame_that_the_input_ends_in_is_refused(wire):
    wire.send_bytes(frame(request("x", "session/list"))[:-4])
    wire.close()
    assert refusal(wire, "x").code == -32700


def test_json_may_be_200_deep(wire):
    wire.send(append(b"[" * 197 + b"]" * 197, b"count"))
    assert wire.result("x") == [2 * 197]


@pytest.mark.parametrize("padding", [0, 2**21])
def test_broken_unicode_is_replaced(wire, padding):
    wire.send(append(b'{"%b\\ud83d \xff \\ud83d\\ude00 \\\\ud83d":1}' % (b" " * padding)))
    assert wire.result("x")["messages"] == [{" " * padding + "\ufffd \ufffd 😀 \\ud83d": 1}]


@pytest.mark.parametrize(
    ("method", "params", "seen"),
    [
        ("session/list", [], {}),
        ("session/open", {"options": []}, {"options": {}}),
        ("session/open", {"options": {"toolKinds": []}}, {"options": {"toolKinds": {}}}),
        (
            "session/append",
            {"sessionId": "s", "messages": [{"a": []}, []], "info": [[], {"meta": []}]},
            {"sessionId": "s", "messages": [{"a": []}, []], "info": [{}, {"meta": []}]},
        ),
    ],
)
def test_luas_empty_table_is_an_object_only_where_ours_is_due(wire, method, params, seen):
    assert wire.call(method, params) == seen


def test_a_refusal_keeps_its_details(wire):
    error = refusal(wire, wire.start("session/status", {"sessionId": "refuse"}))
    assert (error.code, error.message, error.data) == (1002, "Too late.", {"reason": "revisionConflict", "revision": 7})


def test_a_result_that_cannot_be_encoded_still_gets_a_reply(wire):
    assert refusal(wire, wire.start("session/status", {"sessionId": "unencodable"})).reason == "internalError"


def test_a_crash_quotes_the_conversation_neither_on_the_wire_nor_in_the_log(served, wire):
    error = refusal(wire, wire.start("transcript/search", {"sessionId": "crash", "query": "hunter2"}))
    assert (error.code, error.data) == (-32603, {"reason": "internalError"})
    log = (served / "daemon.log").read_text()
    assert "hunter2" not in error.message + log
    assert all(word in log for word in ("KeyError", "ValueError", "in do_crash"))


def test_an_id_in_use_is_refused_and_the_first_request_goes_on(wire):
    wire.send_bytes(frame(request("x", "session/status", {"sessionId": "slow"})) * 2)
    assert refusal(wire, "x").code == -32600
    assert wire.result("x") == {"sessionId": "slow"}


def test_handlers_start_in_order_also_behind_a_big_frame(wire):
    names = [f"s{number}" for number in range(5 * PAUSE_CALLS)]
    frames = [frame(request(name, "session/status", {"sessionId": name})) for name in names]
    wire.send_bytes(b"".join([*frames, frame(append(b'"%b"' % (b"x" * 2**22), b"count")), frames[0]]))
    assert do(wire, "state")["started"][-len(names) - 3 :] == [*names, "count", "s0", "state"]


@pytest.mark.parametrize("started", [True, False])
def test_a_cancelled_request_is_answered(wire, started):
    held = frame(request("x", "session/status", HOLD))
    if started:
        wire.send_bytes(held)
        do(wire, "echo")
    cancel = frame({"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": "x"}})
    wire.send_bytes(cancel * 2 if started else held + cancel)
    error = refusal(wire, "x")
    assert (error.code, error.reason) == (-32800, "cancelled")


def test_notifications_precede_the_reply(wire):
    assert do(wire, "step") == [1, 2]
    assert [(message["method"], message["params"]) for message in wire.received] == [
        ("session/usage", {"sessionId": "step"}),
        ("window/showMessage", {"type": 2, "message": "careful"}),
    ]


def test_commands_and_documents(wire):
    params = {"sessionId": "s", "name": "search", "arguments": {"from": {"jsonrpc": []}}}
    assert wire.call("workspace/executeCommand", {"command": "sidecar.recall.call", "arguments": [params]}) == params
    assert wire.call("workspace/textDocumentContent", {"uri": "sidecar://s"}) == {"text": "text of sidecar://s"}


@pytest.mark.parametrize(
    ("answer", "seen"),
    [
        (b'"result":{"text":"\\ud83d","stopReason":"stop"}', "'text': '\ufffd'"),
        (b'"result":{"text":3}', "is invalid"),
        (b'"result":null', "is invalid"),
        (b'"error":{"code":1,"message":"no model"}', "no model"),
        (b'"error":3', "an error: 3"),
        (b'"result":{', "unreadable"),
    ],
)
def test_any_answer_of_the_host_ends_the_wait(wire, answer, seen):
    asking = wire.start("session/status", {"sessionId": "ask"})
    question = wire.wait_for(lambda message: message.get("method") == "model/complete")
    wire.send(b'{"jsonrpc":"2.0","id":%b,%b}' % (json.dumps(question["id"]).encode(), answer))
    assert seen in str(wire.result(asking))


def test_cancelling_a_request_cancels_its_question(wire):
    asking = wire.start("session/status", {"sessionId": "ask"})
    question = wire.wait_for(lambda message: message.get("method") == "model/complete")
    wire.notify("$/cancelRequest", {"id": asking})
    assert wire.notification("$/cancelRequest") == {"id": question["id"]}
    wire.send({"jsonrpc": "2.0", "id": question["id"], "result": {"text": "late", "stopReason": "stop"}})
    assert refusal(wire, asking).reason == "cancelled"


def test_answers_get_through_behind_many_waiting_requests(served):
    count = 2 * PAUSE_CALLS
    everyone = threading.Barrier(count)

    def complete(params):
        everyone.wait(20)
        return {"text": "done", "stopReason": "stop"}

    with client(served, complete=complete) as wire:
        assert do(wire, "state")["offers"]
        asked = [wire.start("session/status", {"sessionId": "ask"}) for _ in range(count)]
        assert {wire.result(request_id)["text"] for request_id in asked} == {"done"}


def test_progress_uses_the_requests_token(wire):
    wire.call("session/status", {"sessionId": "progress", "workDoneToken": 0})
    assert wire.notifications("$/progress") == [
        {"token": 0, "value": {"kind": "begin", "title": "Working"}},
        {"token": 0, "value": {"kind": "report", "message": "half"}},
        {"token": 0, "value": {"kind": "end"}},
    ]


def test_a_client_that_cannot_show_progress_gets_none(wire):
    do(wire, "progress")
    assert not do(wire, "state")["offers"]
    assert wire.received == []


def test_progress_that_outlives_its_request_asks_for_a_token(home):
    with shared_daemon(home), client(home, PROGRESS) as wire:
        wire.call("session/status", {"sessionId": "later", "workDoneToken": "spent"})
        do(wire, "release")
        wire.notification("$/progress", lambda params: params["value"]["kind"] == "end")
        [created] = wire.notifications("window/workDoneProgress/create")
        sent = [(params["token"], params["value"]["kind"]) for params in wire.notifications("$/progress")]
        assert sent == [(created["token"], "begin"), (created["token"], "end")]
