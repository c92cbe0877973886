"""The time that a proxy adds before the reply, beside Headroom's, and our proxy's memory.

It runs itself again in a network namespace that has only loopback, so neither proxy can reach anything else.
"""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from tests.benchmarks.rig import WINDOW, Figure, memory_mb, percentile, timed
from tests.proxy.rig import SUMMARY, Proxy
from tests.support.places import ROOT, TOOLS, VOCABULARY, shared_json

HEADROOM = "headroom-ai[proxy]==0.42.0"
TRANSCRIPT = "transcripts/openai-chat/cc-entire-cd95.json.xz"
REQUESTS = 1000
_HEADROOM_VENV = TOOLS / "headroom-0.42.0"


def measure(home):
    if not (_HEADROOM_VENV / "bin/headroom").exists():
        subprocess.run([sys.executable, "-m", "venv", _HEADROOM_VENV], check=True)
        subprocess.run([_HEADROOM_VENV / "bin/pip", "install", "--quiet", HEADROOM], check=True)
    inside = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    output = subprocess.check_output([*inside, sys.executable, "-m", __name__, home], cwd=ROOT)
    return [Figure(*row) for row in json.loads(output)]


class _Upstream(BaseHTTPRequestHandler):
    """Answers at once. The text will do as a summary too."""

    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": SUMMARY}, "finish_reason": "stop"}
        body = json.dumps({"id": "c", "object": "chat.completion", "model": "gpt-4o", "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def _headroom(folder, upstream):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folder.mkdir()
    environment = {"HOME": str(folder), "TIKTOKEN_CACHE_DIR": str(VOCABULARY), "HEADROOM_TELEMETRY": "off"}
    environment |= dict.fromkeys(("HEADROOM_OFFLINE", "HF_HUB_OFFLINE", "LITELLM_LOCAL_MODEL_COST_MAP"), "true")
    command = [_HEADROOM_VENV / "bin/headroom", "proxy", "--host", "127.0.0.1", "--port", str(port), "--no-rate-limit"]
    command += ["--no-cache", "--openai-api-url", upstream, "--anthropic-api-url", upstream]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, cwd=folder, stdout=quiet, stderr=quiet) as process:
        try:
            while not _listens(port):
                assert process.poll() is None, "Headroom did not start."
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _bodies(messages):
    """The array before each of the model's replies."""
    for end, message in enumerate(messages):
        if message["role"] == "assistant" and end and messages[end - 1]["role"] != "assistant":
            yield json.dumps({"model": "gpt-4o", "messages": messages[:end]}).encode()


def _replay(url, messages):
    """Yields the milliseconds from sending each request to having its reply."""
    parts = urlsplit(url)
    connection = HTTPConnection(parts.hostname, parts.port)

    def exchange(body):
        headers = {"content-type": "application/json", "authorization": "Bearer dummy"}
        connection.request("POST", f"{parts.path}/v1/chat/completions", body, headers)
        response = connection.getresponse()
        assert (response.status, SUMMARY.encode() in response.read()) == (200, True)

    for body in _bodies(messages):
        yield timed(exchange, body)


def _figures(home):
    messages, upstream = shared_json(TRANSCRIPT), ThreadingHTTPServer(("127.0.0.1", 0), _Upstream)
    upstream.url = f"http://127.0.0.1:{upstream.server_port}"
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    direct = list(_replay(upstream.url, messages))

    def added(url):
        return [through - plain for through, plain in zip(_replay(url, messages), direct, strict=True)]

    with _headroom(home / "headroom", upstream.url) as url:
        theirs = added(url)
    with Proxy(home, upstream, "--window", WINDOW) as proxy:
        ours, memory = added(proxy.url), []
        (session,) = proxy.sessions().values()
        assert session.compactions > 0
        assert "without the daemon" not in proxy.stderr
        while len(memory) < REQUESTS:  # As one conversation after another.
            opening = {"role": "user", "content": f"Conversation {len(memory)}."}
            memory += (memory_mb(proxy) for _ in _replay(proxy.url, [opening, *messages]))
    yield Figure(f"directly, median of {len(direct)} requests", median(direct), "ms")
    for name, times in (("Headroom", theirs), ("sidecar proxy", ours)):
        yield Figure(f"added by {name}, median", median(times), "ms")
        yield Figure(f"added by {name}, p95", percentile(times, 95), "ms")
    yield Figure("our median against Headroom's", median(ours) / median(theirs), "x", 0.2)
    yield Figure("the proxy's memory after one conversation", memory[0], "MB")
    yield Figure(f"the same {REQUESTS:,} requests later", memory[REQUESTS - 1], "MB", 1.1 * memory[0])


if __name__ == "__main__":
    print(json.dumps(list(_figures(Path(sys.argv[1])))))
