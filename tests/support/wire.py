"""A host that speaks plain JSON to a real process. It shares no code with the product, so their mistakes differ."""

import itertools
import json
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress

from tests.support.places import ON_WINDOWS, SIDECAR, isolated_environment

TIMEOUT = 90 if ON_WINDOWS else 30  # Wine is slow to start a process.
STDIO = (SIDECAR, "serve", "--stdio")
CONNECT = (SIDECAR, "connect")


class Refused(Exception):
    """An error reply."""

    def __init__(self, error):
        super().__init__(error["message"])
        self.code, self.message, self.data = error["code"], error["message"], error["data"]
        self.reason = self.data["reason"]


def frame(message):
    """`message` is a JSON value, or the bytes of a body."""
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def request(request_id, method, params=None):
    return {"jsonrpc": "2.0", "id": request_id, "method": method} | ({} if params is None else {"params": params})


def read_messages(stream):
    """Fails on any byte that is not part of a frame."""
    while header := stream.readline():
        assert header.startswith(b"Content-Length: ") and stream.readline() == b"\r\n", header
        length = int(header.split(b":")[1])
        if len(body := stream.read(length)) < length:
            return
        yield json.loads(body.decode())


class Wire:
    """One connection, and a context manager. `received` holds all that came, but for replies that `result` took.

    `complete(params)` answers `model/complete` in a thread of its own; if it raises, the answer is an error.
    """

    def __init__(self, reader, write, close_input, complete=None, process=None, stderr=None):
        self.process, self.complete, self.close_input = process, complete, close_input
        self.received = []
        self.ended = False
        self._reader, self._write, self._stderr = reader, write, stderr
        self._ids = itertools.count(1)
        self._arrival, self._writing = threading.Condition(), threading.Lock()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @classmethod
    def spawn(cls, home, command=STDIO, *, complete=None, capabilities=None, initialize=True, env=None):
        """Starts `command` with `home` as its SIDECAR_HOME, and `env` added to its environment."""
        stderr = tempfile.TemporaryFile()  # noqa: SIM115
        environment = isolated_environment(home, **(env or {}))
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, env=environment)

        def write(data):
            process.stdin.write(data)
            process.stdin.flush()

        wire = cls(process.stdout, write, process.stdin.close, complete, process, stderr)
        if initialize:
            wire.initialize(capabilities)
        return wire

    @classmethod
    def over(cls, connection, complete=None):
        """Takes over a connected socket. Call `initialize` next."""

        def close_input():
            with connection:
                connection.shutdown(socket.SHUT_WR)

        return cls(connection.makefile("rb"), connection.sendall, close_input, complete)

    def initialize(self, capabilities=None):
        offer = {"experimental": {"sidecar": {"complete": True}}} if self.complete else {}
        params = {"processId": None, "rootUri": None, "capabilities": offer | (capabilities or {})}
        result = self.call("initialize", params)
        self.notify("initialized", {})
        return result

    def send_bytes(self, data):
        with self._writing:
            self._write(data)

    def send(self, message):
        self.send_bytes(frame(message))

    def notify(self, method, params=None):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def start(self, method, params=None):
        """Sends a request and returns its id, for `result`."""
        request_id = next(self._ids)
        self.send(request(request_id, method, params))
        return request_id

    def result(self, request_id, timeout=TIMEOUT):
        """Raises `Refused` for an error reply."""
        reply = self.wait_for(lambda message: "method" not in message and message["id"] == request_id, timeout)
        with self._arrival:
            self.received[:] = [message for message in self.received if message is not reply]
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    def call(self, method, params=None, timeout=TIMEOUT):
        return self.result(self.start(method, params), timeout)

    def wait_for(self, predicate, timeout=TIMEOUT):
        """The first whole message that fits, also if it came before this call."""
        with self._arrival:
            self._arrival.wait_for(lambda: self.ended or any(map(predicate, self.received)), timeout)
            found = next(filter(predicate, self.received), None)
        assert found, f"{'The connection ended' if self.ended else 'Timed out'}. {self.stderr()}"
        return found

    def notifications(self, method):
        """The params of each one so far."""
        with self._arrival:
            return [message["params"] for message in self.received if message.get("method") == method]

    def notification(self, method, predicate=lambda params: True, timeout=TIMEOUT):
        """Waits for one whose params fit, and returns them."""
        return self.wait_for(lambda sent: sent.get("method") == method and predicate(sent["params"]), timeout)["params"]

    def stderr(self):
        if self._stderr is None:
            return ""
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace")

    def close(self):
        """Closes the input, waits for the other side to finish, and returns the process's exit status."""
        with suppress(OSError):
            self.close_input()
        try:
            return self.process and self.process.wait(TIMEOUT)
        finally:
            if self.process:
                self.process.kill()
            self._thread.join(TIMEOUT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        if self._stderr:
            self._stderr.close()

    def _read(self):
        try:
            with self._reader, suppress(ConnectionError):
                for message in read_messages(self._reader):
                    with self._arrival:
                        self.received.append(message)
                        self._arrival.notify_all()
                    if "method" in message and "id" in message:
                        threading.Thread(target=self._answer, args=(message,), daemon=True).start()
        finally:
            with self._arrival:
                self.ended = True
                self._arrival.notify_all()

    def _answer(self, question):
        if question["method"] == "model/complete" and self.complete is None:
            return  # Left to the test.
        try:
            answer = {"result": self.complete(question["params"]) if question["method"] == "model/complete" else None}
        except Exception as error:
            answer = {"error": {"code": -32603, "message": str(error)}}
        with suppress(OSError, ValueError):
            self.send({"jsonrpc": "2.0", "id": question["id"]} | answer)
