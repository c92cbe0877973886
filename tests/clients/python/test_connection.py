"""The blocking client's program, threads, callbacks and cancellation."""

import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar_client import Client, ConnectionLost, ProgramNotFound, ProtocolError, Refused, TimedOut
from sidecar_protocol import CompactParams
from tests.clients.python.rig import NEW, TALK, WAIT_S, WRITTEN, scripted, user
from tests.support.places import isolated_environment


def test_the_import_leaves_out_what_is_slow():
    code = "import sys, sidecar_client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"anyio", "asyncio", "pydantic", "sidecar"} & set(loaded) == set()


def test_two_clients_share_the_daemon_and_hear_when_it_stops(shared_daemon):
    heard = queue.SimpleQueue()
    with Client() as one, Client() as other:
        for event in ("session/changed", "lost"):
            other.on(event, heard.put)
        session = one.open("s", **NEW)
        other.open("s")
        session.append([user("a")])
        assert heard.get(timeout=WAIT_S).kind == "append"
        shared_daemon()
        assert isinstance(heard.get(timeout=WAIT_S), ConnectionLost)
        with pytest.raises(ConnectionLost, match="status 1"):
            other.session("s").status()


def test_a_client_that_reconnects_follows_its_sessions_again_and_may_edit_its_last_message(shared_daemon):
    heard = queue.SimpleQueue()
    with Client(reconnect=True) as client:
        session = client.open("s", **NEW)
        session.prepare([*TALK, user("a")])
        shared_daemon()
        assert session.prepare([*TALK, user("edited")]).messages[-1] == user("edited")
        client.drain()
        client.on("session/changed", heard.put)
        with Client() as other:
            other.session("s").pin("Be brief.")
        assert heard.get(timeout=WAIT_S).kind == "pin"


def test_after_a_lost_connection_only_what_is_safe_is_repeated(tmp_path):
    """The program dies at each first sight of a request, and answers when the same one comes again."""
    code = f"""
import pathlib
seen = pathlib.Path({str(tmp_path / "seen")!r})
if not seen.exists() or seen.read_text() != str(message["params"]):
    sys.exit(seen.write_text(str(message["params"])))
send(id=id, result={{"revision": 7, "itemIds": [1]}})
"""
    with Client(command=scripted(code), reconnect=True) as client:
        assert client.session("s").append([user("a")]).revision == 7
        assert "idempotencyKey" in (tmp_path / "seen").read_text()
        with pytest.raises(ConnectionLost):
            client.session("s").rewind(to_turn=1)
        assert client.session("s").rewind(to_turn=1) == 7


def test_env_is_the_programs_environment(tmp_path):
    with Client(private=True, env=isolated_environment(tmp_path)) as client:
        client.open("s", **NEW)
    assert (tmp_path / "sessions/s").is_dir()


def test_a_missing_program_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    for given in ({"env": {"PATH": str(tmp_path)}}, {"command": [tmp_path / "sidecar"]}):
        with pytest.raises(ProgramNotFound, match=r"`pip install \.` in a checkout"):
            Client(**given)


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("sys.exit('out of luck')", ConnectionLost, "status 1. out of luck"),
        ("print('Welcome!', flush=True)", ConnectionLost, "Welcome!.* is not a header"),
        ("print('Content-Length: 1\\r\\n\\r\\n{', flush=True)", ConnectionLost, "not the protocol"),
        ("print('Content-Length: 90\\r\\n\\r\\n{'); sys.exit(3)", ConnectionLost, "status 3"),
        ("send(id=id, result={'hits': 7})", ProtocolError, "not a valid SearchResult"),
        ("send(id=id, error={'code': 2000, 'message': 'new', 'data': {'reason': 'newer'}})", Refused, "new"),
        ("send(id=id, error={'code': 2000, 'message': 'bare', 'data': None})", Refused, "bare"),
        ("send(id=None, error={'code': 1008, 'message': 'big'}); sys.exit(4)", ConnectionLost, "status 4"),
    ],
)
def test_a_program_that_misbehaves_gives_a_typed_error(code, error, words):
    with Client(command=scripted(code), timeout=WAIT_S) as client, pytest.raises(error, match=words):
        client.session("s").search("a")


def test_what_a_later_release_may_add_is_no_fault():
    code = (
        "send(method='session/news', params={}); send(method='$/cancelRequest');"
        "send(method='host/new', id='x'); assert receive()['error']['code'] == -32601;"
        "send(method='session/changed', params={'sessionId': 's', 'revision': 1, 'kind': 'newer'});"
        "send(id=id, result={'retry': False, 'cause': 'newer', 'extra': 1})"
    )
    changes = []
    with Client(command=scripted(code), timeout=WAIT_S) as client:
        client.on("session/changed", changes.append)
        assert client.session("s").report(usage={}).cause == "newer"
    assert [change.kind for change in changes] == ["newer"]


def test_a_closed_client_refuses_calls_and_leaves_no_thread():
    before, lost = set(threading.enumerate()), []
    with Client(private=True) as client:
        client.on("lost", lost.append)
    client.close()
    client.drain()
    with pytest.raises(ConnectionLost, match="closed"):
        client.open(**NEW)
    for thread in set(threading.enumerate()) - before:
        thread.join(WAIT_S)
        assert not thread.is_alive()
    assert lost == []


def test_threads_may_share_a_client(client):
    session = client.open(**NEW)
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda number: session.append([user(str(number))]).item_ids[0], range(80)))
    assert {entry.item_id: int(entry.message["content"]) for entry in session.transcript()} == dict(
        zip(ids, range(80), strict=True)
    )


def test_a_callback_may_raise_call_the_client_or_unsubscribe(client, caplog):
    session, seen = client.open(**NEW), []

    def reenter(change):
        client.drain()
        seen.append(next(session.transcript(from_item=change.from_item)).message)

    client.on("session/changed", lambda _: sys.exit("from a callback"))
    unsubscribe = client.on("session/changed", reenter)
    session.append([user("a")])
    session.append([user("b")])
    client.drain()
    unsubscribe()
    session.append([user("c")])
    client.drain()
    assert seen == [user("a"), user("b")]
    assert caplog.text.count("A callback for session/changed raised") == 3


def test_a_callback_may_close_the_client(client):
    closed = threading.Event()
    client.on("session/usage", lambda _: (client.close(), closed.set()))
    client.open(**NEW)
    assert closed.wait(WAIT_S)


def test_complete_may_call_the_client_while_progress_is_shown():
    steps, shown = [], threading.Event()

    def complete(params, cancelled):
        assert client.session(params.session_id).status().compacting and shown.wait(WAIT_S)
        return WRITTEN

    with Client(private=True, complete=complete) as client:
        client.on("progress", lambda step: (steps.append(step), shown.set()))
        session = client.open(**NEW)
        session.append(TALK)
        summary = session.compact(on_failure="fail").summary
    assert (summary.summarizer, summary.text) == ("client", WRITTEN.text)
    assert (steps[0].kind, steps[-1].kind) == ("begin", "end") and steps[0].title


@pytest.mark.parametrize(("answer", "words"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: "a", "returned a str")])
def test_a_failing_complete_is_answered_with_an_error(answer, words):
    code = (
        "send(id='q', method='model/complete', params=dict(sessionId='s', dialect='anthropic', model='m', messages=[],"
        "maxOutputTokens=1)); send(id=id, result={'text': receive()['error']['message']})"
    )
    with Client(command=scripted(code), complete=lambda *_: answer(), timeout=WAIT_S) as client:
        assert words in client.session("s").recall_call("echo").text


def by_time_limit(client, session, asked):
    with pytest.raises(TimedOut, match="context/compact"):
        session.with_timeout(2).compact()


def by_future(client, session, asked):
    future = client.submit("context/compact", CompactParams(session.id))
    assert asked.wait(WAIT_S) and future.cancel()


def by_interrupt(client, session, asked):
    main = threading.get_ident()
    threading.Thread(target=lambda: asked.wait(WAIT_S) and signal.pthread_kill(main, signal.SIGINT)).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            session.compact()
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("cancel", [by_time_limit, by_future, by_interrupt])
def test_cancelling_reaches_the_daemon_and_from_there_complete(cancel):
    asked, stopped = threading.Event(), threading.Event()

    def complete(params, cancelled):
        asked.set()
        if cancelled.wait(WAIT_S):
            stopped.set()
        return WRITTEN

    with Client(private=True, complete=complete) as client:
        session = client.open(**NEW)
        session.append(TALK)
        cancel(client, session, asked)
        assert stopped.wait(WAIT_S)
        assert session.status().compactions == 0
