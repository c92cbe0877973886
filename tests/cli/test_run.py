"""`sidecar run` with small programs in the place of an agent: variables, statuses, signals and the terminal."""

import json
import os
import pty
import select
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.agents.provider import Provider
from tests.agents.streams import Reply
from tests.support.places import SIDECAR, isolated_environment
from tests.support.wire import TIMEOUT

NOTHING = "sidecar: 0 sessions, 0 compactions, 0 tokens saved\n"
ASKS = """
import json, os, sys, urllib.request
body = {"model": "scripted", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
for variable, path in json.loads(sys.argv[1]):
    request = urllib.request.Request(os.environ[variable] + path, json.dumps(body).encode(), {"x-api-key": variable})
    urllib.request.urlopen(request).read()
"""
BOTH = json.dumps([["ANTHROPIC_BASE_URL", "/v1/messages"], ["OPENAI_BASE_URL", "/chat/completions"]])
# Reports each signal, and ends at SIGUSR1 with the number of those before it.
COUNTS_SIGNALS = """
import signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
count = 0
while (number := signal.sigwait(wanted)) != signal.SIGUSR1:
    count += 1
    print("got", number.name, flush=True)
sys.exit(count)
"""


@pytest.fixture
def provider():
    with Provider(socket.create_server(("127.0.0.1", 0)), lambda _: Reply("Hi."), 100_000).running() as running:
        yield running


@pytest.fixture
def start(shell, provider):
    """Starts `sidecar run`. Both providers' variables lead to the scripted one."""

    def started(*arguments, env=None, **streams):
        local = {"ANTHROPIC_BASE_URL": f"{provider.url}/a", "OPENAI_BASE_URL": f"{provider.url}/o/v1"}
        return shell.start("run", *arguments, env=local | (env or {}), text=True, **streams)

    return started


def finished(process, typed=None):
    out, error = process.communicate(typed, timeout=TIMEOUT)
    return process.returncode, out, error


def asked(provider):
    return [(request.headers["x-api-key"], request.path) for request in provider.requests if request.dialect]


def test_each_variable_leads_to_its_own_provider(start, provider):
    status, _, error = finished(start("--window", 50_000, "--", sys.executable, "-c", ASKS, BOTH))
    assert (status, error) == (0, "sidecar: 2 sessions, 0 compactions, 0 tokens saved\n")
    assert asked(provider) == [("ANTHROPIC_BASE_URL", "/a/v1/messages"), ("OPENAI_BASE_URL", "/o/v1/chat/completions")]


@pytest.mark.parametrize("path", ["", "/v1/"])
def test_an_upstream_serves_both_formats_with_or_without_v1(start, provider, path):
    assert finished(start("--upstream", provider.url + path, sys.executable, "-c", ASKS, BOTH))[0] == 0
    assert [path for _, path in asked(provider)] == ["/v1/messages", "/v1/chat/completions"]


def test_the_users_http_proxy_is_not_asked_for_ours(start):
    env = {"HTTP_PROXY": "http://127.0.0.1:9", "no_proxy": "intranet"}
    assert finished(start("sh", "-c", "echo $no_proxy $NO_PROXY", env=env))[1].split() == ["intranet,127.0.0.1"] * 2


def test_the_streams_the_arguments_and_the_status_are_the_agents(start):
    script = 'cat; echo "$@"; echo complaint >&2; exit 7'
    process = start("sh", "-c", script, "sh", "--window", "--", "--help", stdin=subprocess.PIPE)
    assert finished(process, "typed\n") == (7, "typed\n--window -- --help\n", f"complaint\n{NOTHING}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_death_by_a_signal_is_passed_on(start, number):
    assert finished(start("sh", "-c", f"kill -{number} $$")) == (-number, "", NOTHING)


def test_signals_reach_the_agent(start):
    with start(sys.executable, "-c", COUNTS_SIGNALS) as process:
        assert process.stdout.readline() == "ready\n"
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            process.send_signal(number)
            assert process.stdout.readline() == f"got {number.name}\n"
        process.send_signal(signal.SIGUSR1)
        assert finished(process) == (4, "", NOTHING)


def test_a_missing_program_is_one_line(shell):
    assert "Cannot run 'no-such-agent'" in shell.run("run", "--", "no-such-agent", status=127).stderr


def test_a_program_that_cannot_be_executed_ends_as_in_a_shell(start, tmp_path):
    (program := tmp_path / "agent").write_bytes(b"\0")
    program.chmod(0o755)
    status, _, errors = finished(start("--", program))
    assert status == 126 and "Exec format error" in errors and "Traceback" not in errors


def test_an_agent_that_cannot_be_proxied_runs_alone_unless_an_upstream_is_named(start, provider, tmp_path):
    program = tmp_path / "opencode"
    program.write_text('#!/bin/sh\necho "$@" "$SIDECAR_RECALL_URL"\n')
    program.chmod(0o755)
    status, out, error = finished(start(program, "--pure"))
    assert (status, out) == (0, "--pure \n") and "without the proxy" in error
    assert finished(start("--upstream", provider.url, program, "--pure"))[:2] == (1, "")


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.unread = descriptor, ""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def until(self, text):
        """Returns what appears before the text."""
        while text not in self.unread:
            assert select.select([self.descriptor], [], [], TIMEOUT)[0], self.unread
            self.unread += os.read(self.descriptor, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before


@contextmanager
def bash_running(shell, provider, folder, program, *arguments):
    """An interactive shell with job control, into which `sidecar run` has been typed."""
    (folder / "agent.py").write_text(program)
    ours, theirs = pty.openpty()
    environment = isolated_environment(shell.home, PS1="prompt> ", TERM="dumb", HISTFILE="")
    take_terminal = "import os; os.login_tty(0); os.execvp('bash', ['bash', '--norc', '--noediting'])"
    with subprocess.Popen([sys.executable, "-c", take_terminal], stdin=theirs, env=environment, cwd=folder):
        os.close(theirs)
        try:
            terminal = Terminal(ours)
            terminal.until("prompt> ")
            command = [SIDECAR, "run", "--upstream", provider.url, "--", sys.executable, "agent.py", *arguments]
            terminal.type(f"{shlex.join(command)}\n")
            yield terminal
        finally:
            os.close(ours)


def test_ctrl_c_arrives_once_and_ctrl_z_stops_the_job(shell, provider, tmp_path):
    with bash_running(shell, provider, tmp_path, COUNTS_SIGNALS) as terminal:
        terminal.until("ready")
        terminal.type("\x03")
        terminal.until("got SIGINT")
        terminal.type("\x1a")
        terminal.until("Stopped")
        terminal.type("kill -USR1 $(jobs -p); fg; echo status $?.\n")
        terminal.until("tokens saved")
        terminal.until("status ")
        assert terminal.until(".") == "1"


def test_an_agent_that_stops_itself_gives_the_prompt_back(shell, provider, tmp_path):
    program = "import signal; signal.raise_signal(signal.SIGSTOP); print('read', input().upper())"
    with bash_running(shell, provider, tmp_path, program) as terminal:
        terminal.until("Stopped")
        terminal.type("fg\nline\n")
        assert "read LINE" in terminal.until("tokens saved")


def test_warnings_wait_until_the_terminal_is_free(shell, provider, tmp_path):
    with bash_running(shell, provider, tmp_path, f"{ASKS}print('answered')", BOTH) as terminal:
        assert "not known" not in terminal.until("answered")
        assert "window of the model 'scripted' is not known" in terminal.until("tokens saved")
