"""Both SDK summarizers, against a scripted HTTP server on loopback."""

import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from sidecar.config.settings import SummarizerSettings
from sidecar.summarizers import writer
from sidecar.summarizers.choice import summarizer_for
from sidecar.summarizers.interface import SummaryFailed
from tests.proxy.rig import TOOLS
from tests.summarizers.briefs import brief, count, with_own_request
from tests.support.checkers import sdk_types

pytestmark = pytest.mark.anyio

TASK = "Find the cause of INC-42."
GOOD = "The user wants the cause of INC-42."
KEY = "sk-test-key"
DIALECTS = {"openai": "openai-chat", "anthropic": "anthropic"}


def completion(text=GOOD, finish="stop", stop="end_turn", **message):
    """One body that reads as an answer in both APIs."""
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    return 200, {"choices": [choice], "content": blocks, "stop_reason": stop}, {}


def error(status, message="", **headers):
    return status, {"error": {"message": f"{message} {KEY} {TASK}"}}, headers


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.seen.append((self.path, {name.lower(): value for name, value in self.headers.items()}, body))
        try:
            sdk_types.check(DIALECTS[server.name], body)  # The rules of roles are not for these made-up histories.
        except AssertionError as fault:
            server.faults.append(fault)
        reply = server.replies[min(len(server.seen), len(server.replies)) - 1]
        if reply == "hang":
            server.done.wait()
        if isinstance(reply, str):
            return
        status, content, headers = reply
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    def __init__(self, name):
        super().__init__(("127.0.0.1", 0), Handler)
        self.name, self.url = name, f"http://127.0.0.1:{self.server_port}"
        self.faults = []
        self.replies, self.seen, self.steps, self.done = [completion()], [], [], threading.Event()

    async def write(self, asked=None, environment=None, **settings):
        address = self.url + ("/v1" if self.name == "openai" else "")
        settings = SummarizerSettings(**{"model": "other", "base_url": address, "api_key_env": "MY_KEY"} | settings)
        summarizer = summarizer_for(self.name, settings, {"MY_KEY": KEY} if environment is None else environment, None)
        return await writer.write_summary(
            asked or brief(TASK), summarizer, count, self.steps.append, anyio.Semaphore(1)
        )


@pytest.fixture(params=list(DIALECTS))
def provider(request, monkeypatch):
    monkeypatch.setattr(writer, "FIRST_WAIT_S", 0.001)
    __import__(request.param)  # So that no deadline is spent on it.
    with Provider(request.param) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()
    assert server.faults == []


async def test_another_model_gets_rendered_text_and_the_configured_key(provider):
    written = await provider.write(with_own_request(brief(TASK), tools=[{"name": "read"}], settings={"seed": 1}))
    [(path, headers, body)] = provider.seen
    assert (written.text, written.summarizer) == (GOOD, provider.name)
    assert path == {"openai": "/v1/chat/completions", "anthropic": "/v1/messages"}[provider.name]
    assert (headers["authorization"], headers["content-type"]) == (f"Bearer {KEY}", "application/json")
    assert (set(body), body["model"], body["max_tokens"]) == ({"model", "messages", "max_tokens"}, "other", 500)
    assert TASK in str(body["messages"])


async def test_the_own_model_gets_its_request_again(provider):
    asked = brief(TASK, dialect=DIALECTS[provider.name])
    settings = {"metadata": {"user_id": "u"}, "stream": True, "max_completion_tokens": 9, "temperature": 0}
    await provider.write(with_own_request(asked, "Be brief.", TOOLS[asked.dialect], settings), model="own-model")
    [(_, _, body)] = provider.seen
    body["messages"].pop()
    task = {"role": "user", "content": TASK}
    common = {"model": "own-model", "tools": TOOLS[asked.dialect], "metadata": {"user_id": "u"}, "max_tokens": 500}
    own = {
        "openai": {"messages": [{"role": "system", "content": "Be brief."}, task], "temperature": 0},
        "anthropic": {"messages": [task], "system": "Be brief."},
    }
    assert body == common | own[provider.name]


@pytest.mark.parametrize("provider", ["anthropic"], indirect=True)
async def test_an_sdks_arguments_become_headers_and_fields(provider):
    settings = {"betas": ["a", "b"], "extra_body": {"speed": "fast", "stream": True}, "tool_choice": {"type": "any"}}
    asked = with_own_request(brief(TASK, dialect="anthropic"), None, TOOLS["anthropic"], settings)
    await provider.write(asked, model="own-model")
    [(_, headers, body)] = provider.seen
    assert (headers["anthropic-beta"], set(body)) == ("a,b", {"model", "messages", "max_tokens", "tools", "speed"})


@pytest.mark.parametrize("variable", ["MY_KEY", None])
async def test_the_sdks_own_variables_have_no_effect(provider, monkeypatch, variable):
    for prefix in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "PROFILE"):
            monkeypatch.setenv(f"{prefix}_{name}", "ambient")
        monkeypatch.setenv(f"{prefix}_BASE_URL", f"{provider.url}/ambient")
        monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Extra: ambient\nAuthorization: Bearer ambient")
    monkeypatch.setenv("http_proxy", provider.url)
    monkeypatch.setenv("no_proxy", "")
    await provider.write(api_key_env=variable)
    [(path, headers, _)] = provider.seen
    assert path.startswith("/v1/")  # A proxy would be sent the whole address.
    assert "ambient" not in str(headers)
    assert headers.get("authorization") == (variable and f"Bearer {KEY}")
    assert "x-api-key" not in headers


@pytest.mark.parametrize(
    ("reply", "calls", "reason"),
    [
        (error(401), 1, "HTTP 401: check the key"),
        (error(404), 1, "check base_url"),
        (error(400, "unknown field"), 1, "HTTP 400"),
        (error(307, Location="/elsewhere"), 1, "redirects are not followed"),
        (error(429, "insufficient_quota"), 1, "quota is spent"),
        (error(429, retry_after="3600"), 1, "3600 s would miss the deadline"),
        (error(503, retry_after="Fri, 01 Jan 2100 00:00:00 GMT"), 1, "would miss the deadline"),
        (error(429, retry_after="nan"), 3, "rate limit"),
        (error(529), 3, "HTTP 529"),
        (error(200), 3, "something other than a completion"),
        ((200, b"<html>\xff", {"Content-Type": "text/html"}), 3, "something other than a completion"),
        ("hang up", 3, "connection"),
        (completion(finish="length", stop="max_tokens"), 3, "cut off"),
        (completion(finish="content_filter", stop="refusal"), 3, "filter"),
        (completion(finish=None, stop="pause_turn"), 3, "rejected"),
        (completion(stop="tool_use", tool_calls=[{"id": "1"}]), 3, "tool call"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_failures_are_bounded_and_quote_nothing(provider, reply, calls, reason):
    provider.replies = [reply]
    with pytest.raises(SummaryFailed, match=reason) as failure:
        await provider.write()
    assert len(provider.seen) == calls
    assert not any(secret in str([failure.value, provider.steps]) for secret in (KEY, "INC-42"))


async def test_retry_after_is_honoured(provider):
    provider.replies = [error(429, retry_after_ms="50"), completion()]
    assert (await provider.write()).text == GOOD
    assert provider.steps[0].endswith("retrying in 0.05 s")


async def test_a_refused_own_request_is_sent_again_as_text(provider):
    provider.replies = [error(400, "unknown field"), completion()]
    await provider.write(with_own_request(brief(TASK, dialect=DIALECTS[provider.name])), model="own-model")
    assert ["<conversation>" in str(body) for _, _, body in provider.seen] == [False, True]


@pytest.mark.parametrize("provider", ["openai"], indirect=True)
async def test_a_server_that_refuses_max_tokens_gets_the_newer_field(provider):
    provider.replies = [error(400, "Unsupported parameter: max_tokens. Use max_completion_tokens."), completion()]
    await provider.write()
    assert set(provider.seen[1][2]) == {"model", "messages", "max_completion_tokens"}


async def test_a_silent_server_runs_into_the_deadline(provider):
    provider.replies = ["hang"]
    with pytest.raises(SummaryFailed, match="timed out"):
        await provider.write(timeout_s=0.3)


async def test_a_server_that_is_down_is_tried_three_times(provider):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(SummaryFailed, match="connection"):
            await provider.write(base_url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
    assert len(provider.steps) == 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model": None}, "model is not set"),
        ({"base_url": None}, "base_url is not set"),
        ({"base_url": "http://127.0.0.1:port"}, "not a valid address"),
        ({"environment": {}}, "api_key_env .* is not set"),
        ({"environment": {"MY_KEY": "two\nlines"}}, "valid key"),
    ],
)
async def test_a_missing_setting_fails_without_a_call(provider, monkeypatch, change, reason):
    monkeypatch.setenv("MY_KEY", "the daemon's own")
    monkeypatch.setenv(f"{provider.name.upper()}_BASE_URL", provider.url)
    with pytest.raises(SummaryFailed, match=reason):
        await provider.write(**change)
    assert provider.seen == provider.steps == []


async def test_a_missing_sdk_names_its_extra(provider, monkeypatch):
    monkeypatch.setitem(sys.modules, provider.name, None)
    with pytest.raises(SummaryFailed, match=rf"\[{provider.name}\] extra. Run: .*pip install '{provider.name}"):
        await provider.write()


def test_no_sdk_is_imported_before_its_first_use():
    program = "import sys, sidecar.summarizers.choice; sys.exit(bool({'openai', 'anthropic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
