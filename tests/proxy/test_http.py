"""The proxy as an HTTP server, in front of a provider whose every byte the test decides."""

import gzip
import json
import queue
import socket
import subprocess
import sys
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest
from starlette.requests import Request

from sidecar.proxy.app import MOST_BODY_BYTES
from sidecar.proxy.vendors import OWN_APIS, vendor_of
from tests.proxy import rig
from tests.support.checkers import DIALECTS
from tests.support.host import until
from tests.support.places import ON_WINDOWS, SIDECAR
from tests.support.wire import TIMEOUT

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CONTENT = b'data: {"choices": [{"delta": {"content": "Hi"}}]}\r\n\r\n'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(
            SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=self.body)
        )
        (self.server.scripts.pop(0) if self.server.scripts else answer(b"{}"))(self)

    do_GET = do_POST = do_DELETE = serve

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in {"transfer-encoding": "chunked", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


def answer(*chunks, status=200, **headers):
    def script(handler):
        handler.begin(status, **headers)
        for chunk in (*chunks, b""):
            handler.chunk(chunk)

    return script


@contextmanager
def scripted():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.scripts = f"http://127.0.0.1:{server.server_port}/base", [], []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    home = tmp_path_factory.mktemp("http")
    (home / "config.toml").write_text('summarizer = "extractive"\n[models."mine*".facts]\ncontext_window = 23456\n')
    with scripted() as upstream, rig.Proxy(home, upstream) as proxy:
        yield proxy


@pytest.fixture
def proxy(started):
    started.upstream.requests.clear()
    started.upstream.scripts.clear()
    return started


def agent_of(proxy, dialect="openai-chat", **fields):
    return proxy.agent(dialect, **{"model": "mine"} | fields)


def streaming(agent):
    return agent.proxy.http.stream("POST", agent.proxy.url + agent.path, json=agent.body(stream=True))


def test_a_stream_passes_byte_for_byte_as_it_arrives(proxy):
    seen, rest = threading.Event(), b": a comment\n\ndata: not json \xff\n\ndata: [DONE]"

    def script(handler):
        handler.begin(content_type="text/event-stream", x_request_id="r1")
        handler.chunk(CONTENT)
        assert seen.wait(TIMEOUT)
        handler.chunk(rest)
        handler.chunk(b"")

    proxy.upstream.scripts = [script]
    with streaming(agent_of(proxy)) as response:
        chunks = response.iter_raw()
        assert next(chunks) == CONTENT
        seen.set()
        assert (b"".join(chunks), response.headers["x-request-id"]) == (rest, "r1")


def test_a_compressed_reply_passes_as_it_is_and_its_usage_is_read(proxy):
    agent, reply = agent_of(proxy), gzip.compress(b'{"choices": [], "usage": {"prompt_tokens": 321}}')
    proxy.upstream.scripts = [answer(reply, content_encoding="gzip")]
    with streaming(agent) as response:
        assert b"".join(response.iter_raw()) == reply
    until(lambda: proxy.session_of(agent).usage.used == 321)


@pytest.mark.parametrize("has_begun", [False, True])
def test_when_the_agent_hangs_up_so_does_the_proxy(proxy, has_begun):
    events = queue.Queue()

    def script(handler):
        if has_begun:
            handler.begin()
            handler.chunk(CONTENT)
        events.put("asked")
        events.put(handler.rfile.read(1))

    proxy.upstream.scripts = [script]
    url, body = httpx2.URL(proxy.url), json.dumps(agent_of(proxy).body()).encode()
    with socket.create_connection((url.host, url.port)) as connection:
        head = f"POST {url.path}/v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
        assert events.get(timeout=TIMEOUT) == "asked"
    assert events.get(timeout=TIMEOUT) == b""


def test_when_the_provider_breaks_off_so_does_the_proxy(proxy):
    def script(handler):
        handler.begin()
        handler.chunk(CONTENT)
        handler.close_connection = True

    proxy.upstream.scripts = [script]
    with streaming(agent_of(proxy)) as response, pytest.raises(httpx2.RemoteProtocolError):
        response.read()


@pytest.mark.parametrize(
    ("dialect", "opening", "failure"),
    [
        (
            "openai-responses",
            {"type": "response.created", "response": {"error": None}},
            {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}},
        ),
        ("gemini", {"error": {"code": 400, "message": "The input token count exceeds the maximum."}}, {}),
        ("anthropic", {"type": "ping"}, {"type": "error", "error": {"message": "prompt is too long"}}),
        (
            "openai-chat",
            {"choices": [{"delta": {"role": "assistant", "content": ""}}]},
            {"error": {"message": "This exceeds the context window."}},
        ),
    ],
)
def test_an_overflow_inside_a_stream_is_mended_too(proxy, dialect, opening, failure):
    agent = agent_of(proxy, dialect)
    for _ in range(10):
        agent.add_round(800)
    events = (b"data: %b\n\n" % json.dumps(each).encode() for each in (opening, failure))
    proxy.upstream.scripts = [answer(*events), answer(CONTENT)]
    with streaming(agent) as response:
        assert response.read() == CONTENT
    first, second = proxy.upstream.requests
    assert len(second.body) < len(first.body)


@pytest.mark.parametrize("status", [302, 401, 429, 500])
def test_other_errors_reach_the_agent_unchanged_and_are_not_retried(proxy, status):
    proxy.upstream.scripts = [answer(b"<p>no", b"pe</p>", status=status, retry_after="7", location="/elsewhere")]
    response = agent_of(proxy).post()
    assert (response.status_code, response.content, response.headers["retry-after"]) == (status, b"<p>nope</p>", "7")
    assert len(proxy.upstream.requests) == 1


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstd.compress)]
)
def test_a_compressed_request_is_managed(proxy, encoding, compress):
    agent, url = agent_of(proxy), proxy.url + "/v1/chat/completions"
    body = compress(json.dumps(agent.body()).encode())
    proxy.http.post(url, content=body, headers={"content-encoding": encoding})
    with proxy.editor() as editor:
        editor.session(proxy.session_of(agent).session_id).pin("Mind the gap.")
    proxy.http.post(url, content=body, headers={"content-encoding": encoding})
    request = proxy.upstream.requests[-1]
    assert (request.headers["content-encoding"], b"Mind the gap." in request.body) == (None, True)
    assert proxy.http.post(url, content=body[:-9], headers={"content-encoding": encoding}).status_code == 400


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/models/a%2Fb?limit=1&q=%20", b""),
        ("DELETE", "/v1/files/f", b""),
        ("POST", "/v1/embeddings", b"\x00 not json"),
        ("POST", "/v1/threads/t/messages", b'{"role": "user", "content": "x"}'),
        ("POST", "/v1/responses", b'{"model": "m",  "input": "One line."}'),
        ("POST", "/v1beta/models/m:generateContent", b'{"contents": {"parts": {"text": "One line."}}}'),
        ("POST", "/v1beta/models/m:embedContent", b'{"content": {"parts": [{"text": "One line."}]}}'),
    ],
)
def test_what_holds_no_conversation_passes_through(proxy, method, path, body):
    before = proxy.sessions().keys()
    proxy.upstream.scripts = [answer(b"as it is", set_cookie="a=b")]
    headers = {"x-api-key": rig.KEY, "x-sidecar-note": "ours", "referer": proxy.url}
    with httpx2.Client(trust_env=False) as http:
        assert http.request(method, proxy.url + path, content=body, headers=headers).content == b"as it is"
    (request,) = proxy.upstream.requests
    assert (request.method, request.path, request.body) == (method, "/base" + path, body)
    assert [request.headers[name] for name in (*headers, "cookie")] == [rig.KEY, None, None, None]
    assert proxy.sessions().keys() == before


@pytest.mark.parametrize(
    ("dialect", "field"), [("openai-responses", "previous_response_id"), ("gemini", "cachedContent")]
)
def test_history_that_the_provider_holds_passes_through_with_one_warning(proxy, dialect, field):
    agent = agent_of(proxy, dialect, **{field: "held_1"})
    for _ in range(2):
        agent.post()
        assert json.loads(proxy.upstream.requests[-1].body) == agent.body()
    assert proxy.stderr.count(field) == 1
    assert agent.prompt not in [row.title for row in proxy.sessions().values()]


def test_a_websocket_is_declined_at_once(proxy):
    response = proxy.http.get(proxy.url + "/v1/responses", headers={"connection": "Upgrade", "upgrade": "websocket"})
    assert (response.status_code, proxy.upstream.requests) == (426, [])


def assert_error(response, dialect, status, words):
    body = response.json()
    assert (response.status_code, body.get("type")) == (status, "error" if dialect == "anthropic" else None)
    assert words in body["error"]["message"]
    assert body["error"]["status" if dialect == "gemini" else "type"]
    assert body["error"].get("code") == (status if dialect == "gemini" else None)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"messages": 5, "input": 5, "contents": 5}', b'{"input":' + b"[" * 100_000]
)
def test_a_bad_body_gets_an_error_in_the_providers_shape(proxy, dialect, body):
    assert_error(proxy.http.post(proxy.url + rig.PATHS[dialect], content=body), dialect, 400, "is not a")
    assert proxy.upstream.requests == []


def test_a_body_past_the_limit_is_refused_unread_or_before_it_is_inflated(proxy):
    bomb, url = zstd.compress(b" " * (2 * MOST_BODY_BYTES)), httpx2.URL(proxy.url + "/v1/messages")
    assert_error(
        proxy.http.post(url, content=bomb, headers={"content-encoding": "zstd"}), "anthropic", 413, "too large"
    )
    with socket.create_connection((url.host, url.port)) as connection:
        head = f"POST {url.path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {MOST_BODY_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_unreachable_upstream_gets_an_error_in_the_providers_shape(home):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        upstream = SimpleNamespace(url=f"http://user:{rig.KEY}@127.0.0.1:{unheard.getsockname()[1]}")
        with rig.Proxy(home, upstream, "--window", 9000) as proxy:
            for dialect in DIALECTS:
                response = proxy.agent(dialect).post()
                assert_error(response, dialect, 502, "cannot be reached")
                assert rig.KEY not in response.text


def test_only_this_users_programs_get_in(proxy):
    root, _, secret = proxy.url.rpartition("/")
    for url, headers in (
        (root, {}),
        (f"{root}/{secret[:-1]}", {}),
        (root, {"x-sidecar-secret": "é".encode()}),
        (proxy.url, {"origin": "https://page.example"}),
        (proxy.url, {"host": "rebound.example"}),
    ):
        assert proxy.http.get(url + "/v1/models", headers=headers).status_code == 403
    assert proxy.upstream.requests == []
    assert ON_WINDOWS or (proxy.home / "proxy/secret").stat().st_mode & 0o077 == 0
    for headers in (
        {"x-sidecar-secret": secret},
        {"openai-organization": secret},
        {"openai-organization": f"{secret} o"},
    ):
        assert proxy.http.get(root + "/v1/models", headers=headers).status_code == 200
    assert [each.headers["openai-organization"] for each in proxy.upstream.requests] == [None, None, "o"]


@pytest.mark.parametrize(
    ("model", "listing", "window"),
    [
        ("mine-7b", None, 23456),
        ("gpt-4o", None, 128_000),
        ("anthropic/claude-haiku-4-5", None, 200_000),
        ("served-a", [{"id": "other", "max_model_len": 1}, {"id": "served-a", "max_model_len": 34567}], 34567),
        ("served-b", [{"id": "weights.gguf", "meta": {"n_ctx": 4096, "n_ctx_train": 8192}}], 4096),
    ],
)
def test_the_window_comes_from_the_configuration_a_table_or_the_provider(proxy, model, listing, window):
    agent = agent_of(proxy, model=model)
    proxy.upstream.scripts = [answer(json.dumps({"data": listing}).encode())] if listing else []
    agent.post()
    assert proxy.session_of(agent).model.context_window == window
    assert [each.path for each in proxy.upstream.requests[:-1]] == ["/base/v1/models"] * bool(listing)


def test_geminis_window_is_asked_for_with_the_same_key(proxy):
    agent = agent_of(proxy, "gemini", model="served-c", stream=True)
    proxy.upstream.scripts = [answer(b'{"name": "models/served-c", "inputTokenLimit": 45678}')]
    agent.post(suffix="&key=k")
    model = proxy.session_of(agent).model
    assert (model.name, model.context_window, model.max_output_tokens) == ("served-c", 45678, 1000)
    assert proxy.upstream.requests[0].path == "/base/v1beta/models/served-c?key=k"


def test_geminis_stream_as_one_array_passes_as_it_arrives_and_its_usage_is_read(proxy):
    agent, seen = agent_of(proxy, "gemini"), threading.Event()
    first, rest = b'[{"candidates": []}', b',\r\n{"candidates": [], "usageMetadata": {"promptTokenCount": 321}}]'

    def script(handler):
        handler.begin()
        handler.chunk(first)
        assert seen.wait(TIMEOUT)
        handler.chunk(rest)
        handler.chunk(b"")

    proxy.upstream.scripts = [script]
    url = f"{proxy.url}/v1beta/models/mine:streamGenerateContent"
    with proxy.http.stream("POST", url, json=agent.body()) as response:
        chunks = response.iter_raw()
        assert next(chunks) == first
        seen.set()
        assert b"".join(chunks) == rest
    until(lambda: proxy.session_of(agent).usage.used == 321)


def test_an_unknown_model_is_served_with_one_message_that_says_what_to_set(proxy):
    agent = agent_of(proxy, model="unheard-of")
    assert [agent.post().status_code for _ in range(2)] == [200, 200]
    (line,) = (line for line in proxy.stderr.splitlines() if "unheard-of" in line)
    assert "--window" in line
    assert '[models."unheard-of".facts]' in line


@pytest.mark.parametrize(
    ("target", "header", "host"),
    [
        ("/v1/messages", "authorization", "api.anthropic.com"),
        ("/v1/models", "x-api-key", "api.anthropic.com"),
        ("/v1/chat/completions", "x-api-key", "api.openai.com"),
        ("/v1/models", "authorization", "api.openai.com"),
        ("/v1/models/m:countTokens", "authorization", "generativelanguage.googleapis.com"),
        ("/v1beta/openai/chat/completions", "authorization", "generativelanguage.googleapis.com"),
        ("/v1/models", "x-goog-api-key", "generativelanguage.googleapis.com"),
        ("/v1/models?key=k", "accept", "generativelanguage.googleapis.com"),
    ],
)
def test_without_an_upstream_each_format_goes_to_its_own_api(target, header, host):
    path, _, query = target.partition("?")
    scope = {"type": "http", "path": path, "query_string": query.encode(), "headers": [(header.encode(), b"k")]}
    assert OWN_APIS[vendor_of(Request(scope))] == f"https://{host}"


@pytest.mark.parametrize(
    ("arguments", "status", "words"), [([], 1, "--port"), (["--upstream", "127.0.0.1:1"], 2, "http://")]
)
def test_a_taken_port_and_a_bad_upstream_are_named(proxy, arguments, status, words):
    command = [SIDECAR, "proxy", "--upstream", proxy.upstream.url, *arguments]
    done = subprocess.run(command, env=proxy.environment, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stdout, words in done.stderr) == (status, "", True)
