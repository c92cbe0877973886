"""The vocabulary's cache and download, against a local server."""

import base64
import hashlib
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tiktoken

from sidecar.sessions.vocabulary import O200K_BASE, SPLIT_PATTERN, Source, Vocabulary, read_cached
from sidecar.tokens.counter import ESTIMATE
from tests.support.places import VOCABULARY, missing

pytestmark = pytest.mark.timeout(60)

ONE_TOKEN_PER_BYTE = b"".join(b"%s %d\n" % (base64.b64encode(bytes([n])), n) for n in range(256))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.server.asked.set()
        if self.path == "/silent":
            self.server.released.wait()
        with suppress(ConnectionError):
            self.send_response(404 if self.path == "/absent" else 200)
            self.end_headers()
            while self.path == "/dripping" and not self.server.released.wait(0.01):
                self.wfile.write(b"x")
            while self.path == "/endless":
                self.wfile.write(bytes(65536))
            self.wfile.write(b"<html>Sign in</html>" if self.path == "/wrong" else ONE_TOKEN_PER_BYTE)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.asked, self.released = 0, threading.Event(), threading.Event()

    def source(self, path="good", time_limit_s=600):
        digest = hashlib.sha256(ONE_TOKEN_PER_BYTE).hexdigest()
        return Source(f"http://127.0.0.1:{self.server_port}/{path}", digest, time_limit_s)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


def settled(vocabulary):
    """Whether it counts exactly, once it has done all that it will."""
    vocabulary.start()
    vocabulary._thread.join()
    return vocabulary.counter is not ESTIMATE


def put(folder, source, content):
    folder.mkdir(exist_ok=True)
    (folder / source.file_name).write_bytes(content)


def test_the_real_vocabulary_counts_as_tiktoken_does():
    if read_cached([VOCABULARY]) is None:
        missing("the vocabulary is missing; run make setup")
    vocabulary = Vocabulary({"TIKTOKEN_CACHE_DIR": str(VOCABULARY), "SIDECAR_OFFLINE": "1"})
    vocabulary.wait_for_cache()
    reference = tiktoken.get_encoding("o200k_base")
    text = "They'RE parsing HTTPServer 12345 次の行\r\n\n  <|endoftext|> naïve/😀"
    assert vocabulary.counter(text) == len(reference.encode_ordinary(text))
    assert reference._pat_str == SPLIT_PATTERN
    assert (VOCABULARY / O200K_BASE.file_name).exists()


def test_a_download_holds_up_nobody_and_is_kept(server, home):
    source = server.source("silent")
    vocabulary = Vocabulary({"SIDECAR_HOME": str(home)}, source)
    vocabulary.wait_for_cache()
    assert vocabulary.counter is ESTIMATE
    server.released.set()
    assert settled(vocabulary)
    assert [path.name for path in (home / "vocabulary").iterdir()] == [source.file_name]
    assert settled(Vocabulary({"SIDECAR_HOME": str(home)}, source))
    assert server.requests == 1


@pytest.mark.parametrize(
    ("path", "limit", "says"),
    [
        ("wrong", 600, "expected hash"),
        ("endless", 600, "expected hash"),
        ("absent", 600, "404"),
        ("silent", 0.1, "timed out"),
        ("dripping", 0.5, "more than 0.5 s"),
    ],
)
def test_a_failed_download_leaves_the_estimate_and_no_file(server, home, caplog, path, limit, says):
    assert not settled(Vocabulary({"SIDECAR_HOME": str(home)}, server.source(path, limit)))
    assert says in caplog.text
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(("offline", "requests"), [("1", 0), (" True ", 0), ("yes", 0), ("0", 1), ("", 1)])
def test_a_damaged_file_is_fetched_again_only_when_online(server, home, offline, requests):
    put(home, server.source(), b"damaged")
    vocabulary = Vocabulary({"TIKTOKEN_CACHE_DIR": str(home), "SIDECAR_OFFLINE": offline}, server.source())
    assert (settled(vocabulary), server.requests) == (bool(requests), requests)
    assert (home / server.source().file_name).read_bytes() == (ONE_TOKEN_PER_BYTE if requests else b"damaged")


@pytest.mark.parametrize("variable", ["TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR", None])
def test_tiktokens_own_cache_is_used(server, home, tmp_path, variable):
    folder = tmp_path / ("chosen" if variable else "data-gym-cache")
    put(folder, server.source(), ONE_TOKEN_PER_BYTE)
    environment = {"SIDECAR_HOME": str(home)} | ({variable: str(folder)} if variable else {})
    assert (settled(Vocabulary(environment, server.source())), server.requests) == (True, 0)


def test_a_download_that_cannot_be_kept_is_still_used(server, home):
    (home / "file").touch()
    assert settled(Vocabulary({"TIKTOKEN_CACHE_DIR": str(home / "file" / "cache")}, server.source()))


def test_the_process_exits_in_the_middle_of_a_download(server):
    code = (
        "import sys; from sidecar.sessions.vocabulary import Source, Vocabulary\n"
        "Vocabulary({'TIKTOKEN_CACHE_DIR': ''}, Source(sys.argv[1])).start(); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", code, server.source("silent").url], stdin=subprocess.PIPE) as child:
        assert server.asked.wait(30)
        child.stdin.close()
        assert child.wait(20) == 0
