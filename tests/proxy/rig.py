"""A real `sidecar proxy` with its real daemon, a strict provider behind it, and a scripted agent in front."""

import copy
import json
import os
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress

import httpx2

from sidecar.process.address import running
from sidecar_client import Client
from tests.agents.provider import Provider
from tests.agents.streams import Reply
from tests.support.checkers.builders import BUILDERS
from tests.support.host import prose, until
from tests.support.places import ON_WINDOWS, SIDECAR, isolated_environment

KILL = 9  # On Windows, `os.kill` ends a process with any number.
WINDOW = 12_000
KEY = "sk-test-0123456789abcdef"
PATHS = {"openai-chat": "/v1/chat/completions", "anthropic": "/v1/messages", "openai-responses": "/v1/responses"}
PATHS["gemini"] = "/v1beta/models/test-model:generateContent"
SYSTEM = "You are a careful coding agent."
SUMMARY = "The agent has been reading the logs, and has found nothing of note so far. It should go on reading them."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = {
    "openai-chat": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
    "anthropic": [{"name": "read", "input_schema": SCHEMA}],
    "openai-responses": [{"type": "function", "name": "read", "parameters": SCHEMA}],
    "gemini": [{"functionDeclarations": [{"name": "read", "parametersJsonSchema": SCHEMA}]}],
}


def asks_for_summary(request):
    return "Reply with the summary only" in json.dumps(request.messages[-1])


class Model:
    """Writes the summaries, and otherwise gives the replies in `next`, then "OK"."""

    def __init__(self):
        self.next = []

    def __call__(self, request):
        if asks_for_summary(request):
            return Reply(SUMMARY)
        return self.next.pop(0) if self.next else Reply("OK")


@contextmanager
def provider(window=WINDOW):
    with Provider(socket.create_server(("127.0.0.1", 0)), Model(), window).running() as server:
        server.extra_fields = ("vendor", "vendor_field")
        yield server


class Proxy:
    """A context manager. It ends the daemon of its home too."""

    def __init__(self, home, upstream, *arguments, **environment):
        self.home, self.upstream = home, upstream
        self.environment = isolated_environment(home, NO_PROXY="127.0.0.1", **environment)
        self.http = httpx2.Client(timeout=120, trust_env=False)
        self._command = [SIDECAR, "proxy", "--upstream", upstream.url, *map(str, arguments)]
        self._stack = ExitStack()

    def start(self):
        with (self.home / "proxy.stderr").open("a") as stderr:
            self.process = subprocess.Popen(self._command, env=self.environment, stdout=subprocess.PIPE, stderr=stderr)
        self.url = self.process.stdout.readline().decode().strip()
        assert self.url.startswith("http://127.0.0.1:"), self.stderr

    def stop(self):
        with self.process:
            self.process.terminate()
        return self.process.returncode

    def restart(self):
        with self.process:
            self.process.kill()
        self.start()

    def signal_daemon(self, how):
        daemon = until(lambda: running(self.home))
        os.kill(daemon.pid, how)
        if how == KILL:
            until(lambda: running(self.home) != daemon)

    @property
    def stderr(self):
        return (self.home / "proxy.stderr").read_text()

    @contextmanager
    def editor(self, **options):
        with Client(env=self.environment, **options) as client:
            yield client

    def sessions(self):
        with self.editor() as client:
            return {row.session_id: row for row in client.sessions()}

    def session_of(self, agent):
        (row,) = (row for row in self.sessions().values() if row.title == agent.prompt)
        return row

    def transcript(self, agent):
        with self.editor() as client:
            return [entry.message for entry in client.session(self.session_of(agent).session_id).transcript()]

    def agent(self, dialect="openai-chat", prompt=None, **options):
        return Agent(self, dialect, prompt or f"Mend the build of {uuid.uuid4().hex[:8]}.", **options)

    def __enter__(self):
        self.start()
        if ON_WINDOWS:  # Under Wine the daemon can be so slow to start that the proxy would go around it.
            self.sessions()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.stop()
        if daemon := running(self.home):
            with suppress(OSError):
                os.kill(daemon.pid, KILL)


class Agent:
    """Keeps its own array, and sends all of it each time."""

    def __init__(self, proxy, dialect, prompt, headers=None, **fields):
        self.proxy, self.dialect, self.prompt, self.build = proxy, dialect, prompt, BUILDERS[dialect]
        self.headers = {"authorization": f"Bearer {KEY}", "user-agent": f"agent/{uuid.uuid4()}"} | (headers or {})
        self.fields = {"model": "test-model", "tools": TOOLS[dialect]}
        self.messages = [self.build.user(prompt)]
        if dialect == "openai-chat":
            self.messages.insert(0, self.build.system(SYSTEM))
            self.fields |= {"max_tokens": 1000}
        elif dialect == "anthropic":
            self.fields |= {"system": SYSTEM, "max_tokens": 1000}
        elif dialect == "gemini":
            self.fields |= {"systemInstruction": {"parts": [{"text": SYSTEM}]}}
            self.fields |= {"generationConfig": {"maxOutputTokens": 1000}}
        else:
            self.fields |= {"instructions": SYSTEM, "max_output_tokens": 1000}
        self.fields |= fields

    def twin(self, **headers):
        """Another agent with the same past."""
        other = copy.copy(self)
        other.messages, other.headers = copy.deepcopy(self.messages), self.headers | headers
        return other

    def body(self, messages=None, **fields):
        array = {"openai-responses": "input", "gemini": "contents"}.get(self.dialect, "messages")
        body = self.fields | {array: messages or self.messages} | fields
        in_path = ("model", "stream") if self.dialect == "gemini" else ()
        return {name: value for name, value in body.items() if value is not None and name not in in_path}

    @property
    def path(self):
        if self.dialect != "gemini":
            return PATHS[self.dialect]
        method = "streamGenerateContent?alt=sse" if self.fields.get("stream") else "generateContent"
        return f"/v1beta/models/{self.fields['model']}:{method}"

    def post(self, messages=None, suffix="", **fields):
        url = self.proxy.url + self.path + suffix
        return self.proxy.http.post(url, json=self.body(messages, **fields), headers=self.headers)

    def send(self, messages=None, suffix="", **fields):
        """Returns the request as the provider got it."""
        response = self.post(messages, suffix, **fields)
        assert response.status_code == 200, response.text
        return self.received()[-1]

    def received(self, *, summaries=False):
        ours = [
            each
            for each in self.proxy.upstream.requests
            if each.headers.get("user-agent") == self.headers["user-agent"]
        ]
        return [each for each in ours if each.body and asks_for_summary(each) == summaries]

    def add_round(self, tokens=100, text="", thinking=None):
        call_id = f"call_{uuid.uuid4().hex[:12]}"
        self.messages += self.build.reply(prose(tokens // 2), [(call_id, "read", {"path": f"{call_id}.log"})], thinking)
        self.messages.append(self.build.result(call_id, f"{text} {call_id} {prose(tokens // 2)}"))

    def work(self, tokens=100, text="", rounds=1, thinking=None):
        for _ in range(rounds):
            self.add_round(tokens, text, thinking)
            request = self.send()
        return request

    def with_question(self, text):
        """The array with a question at its end, which Anthropic's alternating roles put beside the last result."""
        if self.dialect != "anthropic":
            return [*self.messages, self.build.user(text)]
        *earlier, last = self.messages
        return [*earlier, last | {"content": [*last["content"], self.build.text_part(text)]}]

    def answer_and_ask(self, prompt):
        self.messages += [*self.build.reply("That is done."), self.build.user(prompt)]

    def work_until_compacted(self):
        for _ in range(60):
            if "<conversation-summary" in (request := self.work(800)).text:
                return request
        raise AssertionError("nothing was compacted")
