"""A summarizer from config.toml, against a scripted server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.checkers import check_body
from tests.support.host import SUMMARY, Chat, Daemon, Summarizer, files_holding, text_of

KEY = "sk-test-0123456789"
ANSWER = {
    "choices": [{"message": {"content": SUMMARY}, "finish_reason": "stop"}],
    "content": [{"type": "text", "text": SUMMARY}],
    "stop_reason": "end_turn",
}
CONFIG = """
[summarizers.openai]
model = "other"
base_url = "{url}/v1"
api_key_env = "MY_KEY"

[summarizers.anthropic]
model = "other"
base_url = "{url}"
api_key_env = "MY_KEY"
"""
pytestmark = pytest.mark.parametrize("name", ["openai", "anthropic"])


class Handler(BaseHTTPRequestHandler):
    """Answers in both APIs at once. It refuses any other key, and quotes it, as providers do."""

    def do_POST(self):
        key = self.headers["x-api-key"] or self.headers["authorization"].removeprefix("Bearer ")
        self.server.seen.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        check_body("anthropic" if self.path.endswith("/messages") else "openai-chat", self.server.seen[-1])
        body = json.dumps(ANSWER if key == KEY else {"error": {"message": f"Incorrect key: {key}"}}).encode()
        self.send_response(200 if key == KEY else 401)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def daemon(server, tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), CONFIG.format(url=f"http://127.0.0.1:{server.server_port}")) as it:
        yield it


@pytest.fixture
def seen(server):
    server.seen = []
    return server.seen


def compacted(daemon, name, **environment):
    chat = Chat.create(daemon.window(Summarizer(AssertionError("The host was asked.")), env=environment))
    chat.call("session/open", options={"summarizer": name})
    chat.work(text="An early detail.")
    chat.fill(40)
    return chat, chat.compact()


def test_it_compacts_with_the_key_of_the_window_that_opened_the_session(daemon, seen, name):
    chat, record = compacted(daemon, name, MY_KEY=KEY)
    assert record["summary"]["summarizer"] == name
    assert SUMMARY in chat.sent()
    [call] = seen
    assert (call["model"], len(call["messages"])) == ("other", 1)
    assert "An early detail." in text_of(call)
    assert not files_holding(daemon.home, KEY)


def test_a_refused_key_is_not_retried_and_is_written_nowhere(daemon, seen, name):
    chat, record = compacted(daemon, name, MY_KEY="sk-wrong-9876543210")
    assert (record["strategy"], len(seen)) == ("extractive", 1)
    assert "check the key" in record["reason"]
    assert "sk-wrong" not in text_of(chat.wire.received)
    assert not files_holding(daemon.home, "sk-wrong")


def test_without_its_key_nothing_is_sent(daemon, seen, name):
    _, record = compacted(daemon, name)
    assert "api_key_env" in record["reason"]
    assert not seen
