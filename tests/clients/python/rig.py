"""Sessions and stand-in programs for the client's tests."""

import sys

from sidecar_client import Model
from sidecar_protocol import CompleteResult

WAIT_S = 60
NEW = {"dialect": "openai-chat", "model": Model("m", 20_000, 1000)}
WRITTEN = CompleteResult("The user asked about tickets, and each is about the cache.", "stop")
TALK = [
    message
    for turn in range(8)
    for message in (
        {"role": "user", "content": f"Look into ticket INC-{turn}."},
        {"role": "assistant", "content": "The cache is slow. " * 100},
    )
]

_SCRIPTED = """
import json, sys
def send(**message):
    body = json.dumps(message).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\\r\\nContent-Type: x\\r\\n\\r\\n%b" % (len(body), body))
    sys.stdout.flush()
def receive():
    header, _ = sys.stdin.buffer.readline(), sys.stdin.buffer.readline()
    return header and json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
while message := receive():
    if message.get("method") == "initialize":
        send(id=message["id"], result={})
    elif "method" in message and "id" in message:
        id = message["id"]
        exec(sys.argv[1])
"""


def scripted(code):
    """A command that runs `code` for each request after `initialize`. It has `send`, `receive` and `id`."""
    return [sys.executable, "-c", _SCRIPTED, code]


def user(text):
    return {"role": "user", "content": text}
