"""A strict provider of all four dialects, which records every request. It imports nothing from `sidecar`."""

import gzip
import json
import re
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tiktoken

from tests.agents.streams import FORMATS
from tests.support import checkers
from tests.support.checkers.gemini import check_signatures

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DIALECTS = {"messages": "anthropic", "completions": "openai-chat", "responses": "openai-responses"}
_DIALECTS |= {"generateContent": "gemini", "streamGenerateContent": "gemini"}
_DECODERS = {"gzip": gzip.decompress, "zstd": zstd.decompress, None: bytes}


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: dict | None
    refusal: str | None = None

    @property
    def endpoint(self):
        return re.split("[/:]", self.path.partition("?")[0])[-1]

    @property
    def model(self):
        return self.body.get("model") or re.split("[/:]", self.path.partition("?")[0])[-2]

    @property
    def is_streamed(self):
        return self.body.get("stream") or self.endpoint == "streamGenerateContent"

    @property
    def dialect(self):
        """None for a request that holds no conversation."""
        return _DIALECTS.get(self.endpoint) if self.body else None

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("contents") or self.body["input"]

    @property
    def system(self):
        return self.body.get("system") or self.body.get("instructions") or self.body.get("systemInstruction")

    @property
    def tools(self):
        """Also those that Codex declares in an item."""
        declared = [tool for item in self.messages if item.get("type") == "additional_tools" for tool in item["tools"]]
        return [*self.body.get("tools", []), *declared]

    @cached_property
    def text(self):
        return text_of([self.body.get("tools"), self.system, self.messages])

    @cached_property
    def tokens(self):
        return count(self.text)


def text_of(value):
    """Every string in a JSON value, one on each line."""
    if isinstance(value, dict | list):
        return "\n".join(filter(None, map(text_of, value.values() if isinstance(value, dict) else value)))
    return value if isinstance(value, str) else ""


def count(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


class Provider(ThreadingHTTPServer):
    """Serves on a listening socket. `model` takes a valid Request and returns a Reply."""

    extra_fields = ()

    def __init__(self, listener, model, window):
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.model, self.window = listener, model, window
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.requests = []
        self.objection = lambda request: None  # May give the status and the body of a refusal.

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield self
        finally:
            self.shutdown()
            thread.join()
            self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # An agent may exit in the middle of a request.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _serve(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(_DECODERS[self.headers.get("content-encoding")](raw)) if raw else None
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.requests.append(request)
        if request.endpoint == "count_tokens":
            self._send(200, {"input_tokens": request.tokens})
        elif request.endpoint == "countTokens":
            self._send(200, {"totalTokens": count(text_of(body))})
        elif "upgrade" in request.headers:  # Codex retries a websocket for ten seconds after any other answer.
            self._send(426, {})
        elif not request.dialect:
            self._send(404, {"error": {"type": "not_found_error", "message": "Not found"}})
        elif objection := self.server.objection(request):
            self._send(*objection)
        elif error := self._error(request):
            request.refusal = error["message"]
            if request.dialect == "gemini":
                self._send(400, {"error": {"code": 400, "status": "INVALID_ARGUMENT"} | error})
            else:
                self._send(400, {"type": "error", "error": {"type": "invalid_request_error"} | error})
        else:
            reply, number = self.server.model(request), len(self.server.requests)
            written = count(reply.text + (json.dumps(reply.call.arguments) if reply.call else ""))
            whole, events = FORMATS[request.dialect](reply, number, request.model, request.tokens, written)
            self._send(200, events if request.is_streamed else whole)

    do_GET = do_HEAD = do_POST = _serve

    def _error(self, request):
        try:
            checkers.check_body(request.dialect, request.body, self.server.extra_fields)
            if request.dialect == "gemini" and request.model.startswith("gemini-3"):
                check_signatures(request.messages)
        except AssertionError as broken:
            return {"message": str(broken)}
        size, window = request.tokens, self.server.window
        if size <= window:
            return None
        if request.dialect == "anthropic":
            return {"message": f"prompt is too long: {size} tokens > {window} maximum"}
        if request.dialect == "gemini":
            return {
                "message": f"The input token count ({size}) exceeds the maximum number of tokens allowed ({window})."
            }
        message = f"This model's maximum context length is {window} tokens. However, you requested {size} tokens."
        return {"message": message, "code": "context_length_exceeded"}

    def _send(self, status, content):
        """A list is a stream of events."""
        is_stream = isinstance(content, list)
        data = ("".join(content) if is_stream else "" if content is None else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass
