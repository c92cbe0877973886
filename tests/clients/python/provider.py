"""A strict model server on loopback, for the official SDKs. It is an agent that follows a script."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai

from tests.support.checkers import check_body

DIALECTS = {"/v1/chat/completions": "openai-chat", "/v1/messages": "anthropic", "/v1/responses": "openai-responses"}
SUMMARY = "The user asked for the files to be read, and the agent has been reading them."


class Provider:
    """Each step of `script` is a text, or a tool's name and arguments. A request over `window` tokens is refused."""

    def __init__(self, script=(), window=10**9, extra_fields=()):
        self.script, self.window, self.extra_fields = iter(script), window, extra_fields
        self.requests, self.summaries, self.overflows, self.faults, self.headers = [], [], [], [], []
        self._ids = itertools.count(1)
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                provider.headers.append(self.headers)
                status, reply = provider._answer(DIALECTS[self.path.partition("?")[0]], request)
                body = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert self.faults == []

    def sdk(self, dialect, *, is_async=False):
        if dialect == "anthropic":
            kind, url = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic, self.url
        else:
            kind, url = openai.AsyncOpenAI if is_async else openai.OpenAI, self.url + "/v1"
        return kind(base_url=url, api_key="none", max_retries=0)

    def create(self, dialect, *, is_async=False):
        sdk = self.sdk(dialect, is_async=is_async)
        if dialect == "anthropic":
            return sdk.messages.create
        return sdk.chat.completions.create if dialect == "openai-chat" else sdk.responses.create

    def _answer(self, dialect, request):
        try:
            check_body(dialect, request, self.extra_fields)
        except AssertionError as fault:
            self.faults.append(fault)
            return 400, {"error": {"message": str(fault)}}
        messages = request.get("messages") or request["input"]
        tokens = len(json.dumps(request)) // 4
        if tokens > self.window:
            self.overflows.append(request)
            return 400, _overflow(dialect, tokens, self.window)
        wants_summary = "summar" in json.dumps(messages[-1]).lower() and "recall_read" not in json.dumps(messages[-1])
        (self.summaries if wants_summary else self.requests).append(request)
        step = SUMMARY if wants_summary else next(self.script, None)
        if step is None:
            return 401, {"error": {"message": "The script has ended."}}
        return 200, _REPLIES[dialect](step, f"call_{next(self._ids)}", tokens)


def _overflow(dialect, tokens, window):
    if dialect == "anthropic":
        message = f"prompt is too long: {tokens} tokens > {window} maximum"
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
    )
    return {"error": {"message": message, "type": "invalid_request_error", "code": "context_length_exceeded"}}


def _chat(step, call_id, tokens):
    message, ending = {"role": "assistant", "content": step, "refusal": None}, "stop"
    if not isinstance(step, str):
        call = {"id": call_id, "type": "function", "function": {"name": step[0], "arguments": json.dumps(step[1])}}
        message, ending = message | {"content": None, "tool_calls": [call]}, "tool_calls"
    return {"choices": [{"message": message, "finish_reason": ending}], "usage": {"prompt_tokens": tokens}}


def _anthropic(step, call_id, tokens):
    block, ending = {"type": "text", "text": step}, "end_turn"
    if not isinstance(step, str):
        block, ending = {"type": "tool_use", "id": call_id, "name": step[0], "input": step[1]}, "tool_use"
    return {"role": "assistant", "content": [block], "stop_reason": ending, "usage": {"input_tokens": tokens}}


def _responses(step, call_id, tokens):
    if isinstance(step, str):
        part = {"type": "output_text", "text": step, "annotations": []}
        item = {"type": "message", "id": f"msg_{call_id}", "role": "assistant", "content": [part]}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": step[0], "arguments": json.dumps(step[1])}
    return {"status": "completed", "output": [item], "usage": {"input_tokens": tokens}}


_REPLIES = {"openai-chat": _chat, "anthropic": _anthropic, "openai-responses": _responses}
