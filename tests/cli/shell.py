"""Runs `sidecar` commands against a real daemon: in this process where that will do, or in a pipe or a terminal."""

import json
import os
import subprocess
from contextlib import suppress

from click.testing import CliRunner

from sidecar.cli.group import command_group
from sidecar.cli.main import COMMANDS
from tests.support.places import SIDECAR, isolated_environment
from tests.support.wire import TIMEOUT

# A title change, a clear screen in two spellings, a carriage return, a right-to-left override, and three markups.
HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b2J\r\u202e[blink]x[/nothing] $\\frac$ </pre></svg><script>window.ran=1</script>"
OBEYED = ("\x1b]0;", "\x07", "\x1b[2J", "\x9b", "2J\r", "\u202e")


class Shell:
    def __init__(self, home, daemon=None):
        self.home, self.daemon = home, daemon

    def run(self, *arguments, status=0, input=None, **env):
        environment = dict.fromkeys(os.environ) | isolated_environment(self.home, **env)
        result = CliRunner().invoke(
            command_group(COMMANDS), list(map(str, arguments)), input, environment, False, prog_name="sidecar"
        )
        assert result.exit_code == status, result.output
        return result

    def out(self, *arguments, **options):
        return self.run(*arguments, **options).stdout

    def json(self, *arguments, **options):
        return json.loads(self.out(*arguments, "--json", **options))

    def rows(self, *arguments, **options):
        return [line.split("\t") for line in self.out(*arguments, **options).splitlines()]

    def failure(self, *arguments, **options):
        result = self.run(*arguments, status=1, **options)
        assert result.stdout == ""
        assert len(result.stderr.splitlines()) == 1
        return result.stderr

    def start(self, *arguments, env=None, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        environment = isolated_environment(self.home, **(env or {}))
        return subprocess.Popen([SIDECAR, *map(str, arguments)], env=environment, start_new_session=True, **streams)

    def in_terminal(self, *arguments, prompt=None, answer=None, **env):
        """All that reached the terminal. `answer` is typed once `prompt` has appeared."""
        ours, theirs = os.openpty()
        env = {"TERM": "xterm", "COLUMNS": "200", "NO_COLOR": ""} | env
        with self.start(*arguments, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            screen = b""
            with suppress(OSError), os.fdopen(ours, "r+b", buffering=0) as terminal:
                while data := terminal.read(65536):
                    screen += data
                    if prompt and prompt.encode() in screen:
                        prompt = None
                        terminal.write(f"{answer}\n".encode())
            assert process.wait(TIMEOUT) == 0, screen
        return screen.decode()

    def log(self, chat):
        return (self.daemon.folder(chat) / "updates.jsonl").read_bytes()


def compacted(chat, text=""):
    """Works for a while, and compacts. Returns the id of the first result, which holds `text`."""
    first = chat.work(text=text)
    for _ in range(5):
        chat.work()
    assert chat.compact()["status"] == "completed"
    return first


def hostile_chat(daemon):
    """`HOSTILE` is in every place that takes text."""
    chat = daemon.chat(task=f"Needle {HOSTILE}")
    model = {"name": HOSTILE, "contextWindow": 20_000, "maxOutputTokens": 0}
    chat.call("session/open", title=HOSTILE, workspace=HOSTILE, model=model, options={"toolKinds": {HOSTILE: "run"}})

    def hostile_round(call):
        reply = chat.build.reply(calls=[(call, HOSTILE, {"path": HOSTILE})])
        chat.append(*reply, chat.build.result(call, HOSTILE))

    hostile_round("early")
    chat.say(HOSTILE, info=[{"synthetic": HOSTILE}])
    chat.say("Go on.")
    compacted(chat, HOSTILE)
    hostile_round("late")
    chat.call("session/pin", text=HOSTILE)
    return chat
