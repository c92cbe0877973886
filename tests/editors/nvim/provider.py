"""A scripted model server on loopback, for the three APIs. It refuses what the SDK's types or the rules do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.editors.nvim.rig import SUMMARY
from tests.support.checkers import check_body

PATHS = {"openai-chat": "/v1/chat/completions", "anthropic": "/v1/messages", "openai-responses": "/v1/responses"}
OVERFLOW = {"error": {"message": "Your input exceeds the context window.", "code": "context_length_exceeded"}}


def _chat(text, call, tokens, streams):
    calls = call and [{"index": 0, "id": "c1", "type": "function", "function": call}]
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
    if streams:
        return [{"choices": [{"delta": message}]}, {"choices": [], "usage": usage}]
    return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


def _anthropic(text, call, tokens, streams):
    usage = {"input_tokens": tokens, "output_tokens": 1}
    if not streams:
        return {"type": "message", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    block = {"type": "tool_use", "id": "c1", "name": call["name"], "input": {}} if call else {"type": "text"}
    delta = {"partial_json": call["arguments"]} if call else {"text": text}
    return [
        {"type": "message_start", "message": {"role": "assistant", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 1}},
    ]


def _responses(text, call, tokens, streams):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    item = {"type": "function_call", "id": "fc_1", "call_id": "c1", "status": "completed", **call} if call else message
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    response = {"id": "r1", "status": "completed", "output": [item], "usage": usage}
    if not streams:
        return response
    deltas = [] if call else [{"type": "response.output_text.delta", "delta": text}]
    return [*deltas, {"type": "response.completed", "response": response}]


_REPLIES = {"openai-chat": _chat, "anthropic": _anthropic, "openai-responses": _responses}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, reply = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(status)
        self.end_headers()
        events = [f"data: {json.dumps(event)}\n\n" for event in reply] if isinstance(reply, list) else None
        self.wfile.write(("".join(events) if events else json.dumps(reply, indent=1)).encode())

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """The chat's requests stream, and are kept in `requests`. The others are kept in `summary_calls`.

    `script` holds the next replies: a text, a call, or a status for an overflow. `refusal` may turn a
    summary call into a status and a body.
    """

    def __init__(self, dialect):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dialect, self.origin = dialect, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.script, self.faults, self.reported = [], [], [], None
        self.summary_calls, self.refusal = [], lambda _: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, body):
        try:
            check_body(self.dialect, body)
        except AssertionError as fault:
            self.faults.append(fault)
            return 400, {"error": {"message": str(fault)}}
        tokens = len(json.dumps(body)) // 4
        if not body.get("stream"):
            self.summary_calls.append(body)
            return self.refusal(body) or (200, _REPLIES[self.dialect](SUMMARY, None, tokens, streams=False))
        self.requests.append(json.dumps(body))
        step = self.script.pop(0) if self.script else "I checked that part of the importer. " * 100
        if isinstance(step, int):
            return step, OVERFLOW
        self.reported = tokens
        text, call = (step, None) if isinstance(step, str) else (None, step)
        return 200, _REPLIES[self.dialect](text, call, tokens, streams=True)

    def __exit__(self, *failure):
        self.shutdown()
        super().__exit__(*failure)
        assert not self.faults, self.faults
