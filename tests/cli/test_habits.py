"""What holds for every command: help, statuses, pipes, colour, completion, and stored text that stays text."""

import json
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from sidecar.cli import terminal
from sidecar.cli.main import COMMANDS
from tests.cli.shell import HOSTILE, OBEYED, Shell, hostile_chat
from tests.support.places import ROOT
from tests.support.wire import TIMEOUT

NAMES = [name for section in COMMANDS.values() for name in section]


@pytest.mark.parametrize("name", NAMES)
def test_each_command_has_help_and_is_in_the_manual(home, name):
    text = Shell(home).out(name, "--help")
    assert text.startswith(f"Usage: sidecar {name} ")
    assert re.search(rf"sidecar {name}\b", text.partition("Examples:")[2])
    assert f"`{name}" in (ROOT / "docs/cli.md").read_text()


def test_the_first_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sidecar", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in imported and all(f"\n  {name} " in run.stdout for name in NAMES)
    assert not imported & {"rich", "msgspec", "anyio", "sidecar_client", "sidecar.cli.terminal"}


@pytest.mark.parametrize(
    "line",
    [
        "status ../outside",
        "show s 9-3",
        "show s x",
        "explain s 0",
        "pin s",
        "pin s text --item 1",
        "rewind s",
        "rewind s --to-turn 1 --before-item 1",
        "fork s --to-turn 1 --before-item 1",
        "mcp",
        "mcp s --workspace .",
        "search x --since soon",
        "gc --delete-older-than 90",
        "run",
        "run --upstream localhost -- true",
    ],
)
def test_wrong_usage_is_status_2_and_starts_no_daemon(home, line):
    assert "Usage:" in Shell(home).run(*line.split(), status=2).stderr
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} absent" for name in ("status", "show", "segments", "watch", "compact", "fork", "redact", "delete")),
        *(f"{name} absent" for name in ("config", "report")),
        *("explain absent 1", "search x absent", "pin absent x", "rewind absent --to-turn 1"),
    ],
)
def test_an_unknown_session_is_one_line_and_is_not_created(shell, line):
    assert "There is no session 'absent'" in shell.failure(*line.split())
    assert not (shell.home / "sessions" / "absent").exists()


@pytest.mark.parametrize(("command", "extra", "module"), [("report", "report", "matplotlib")])
def test_a_missing_extra_says_how_to_install_it(home, monkeypatch, command, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    advice = shlex.split(Shell(home).failure(command, "any").partition(f"the [{extra}] extra. Run: ")[2])
    assert advice[:4] == [sys.executable, "-m", "pip", "install"]
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    assert list(map(Requirement, advice[4:])) == list(map(Requirement, declared))


def test_an_environment_without_pip_is_told_to_use_uv(home, monkeypatch):
    for module in ("pip", "matplotlib"):
        monkeypatch.setitem(sys.modules, module, None)
    advice = Shell(home).failure("report", "any")
    assert f"uv pip install --python {shlex.quote(sys.executable)} 'matplotlib" in advice


def test_stored_text_stays_text(shell, subtests):
    name = hostile_chat(shell.daemon).id
    for line in (
        ["list"],
        ["status", name],
        ["show", name],
        ["show", name, "1-"],
        ["search", "Needle", name],
        ["segments", name, 1],
        ["explain", name, 3],
        ["forgot", name],
        ["config", name],
    ):
        with subtests.test(line[0]):
            for text in (shell.out(*line), shell.out(*line, "--json"), shell.in_terminal(*line)):
                assert "[blink]x[/nothing]" in text
                assert [code for code in OBEYED if code in text] == []
    assert shell.json("status", name)["title"] == HOSTILE


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\tb\r\nc\n", "a\tb\nc\n"),
        ("\x1b[0m\r\b\x7f\x85", r"\x1b[0m\r\x08\x7f\x85"),
        ("\u202e\u2066\u200f\u2028\udc80", r"\u202e\u2066\u200f\u2028\udc80"),
        ("é 日本 שלום 👩\u200d💻", "é 日本 שלום 👩\u200d💻"),
    ],
)
def test_only_what_a_terminal_obeys_is_spelled_out(text, shown):
    assert terminal.safe(text) == shown


def test_colour_needs_a_terminal_and_yields_to_no_color(shell):
    name = shell.daemon.chat().id
    assert "\x1b[" in shell.in_terminal("status", name)
    assert "\x1b" not in shell.in_terminal("status", name, NO_COLOR="1") + shell.out("status", name)


def test_long_work_shows_a_bar_only_in_a_terminal(shell):
    name = shell.daemon.chat().id
    assert "Searching" in shell.in_terminal("search", "cause", name)
    assert shell.run("search", "cause", name).stderr == ""


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_ends_a_command_quietly(shell, form):
    chat = shell.daemon.chat()
    chat.work(200_000)
    with shell.start("show", chat.id, "1-", *form) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (141, b"")


def test_an_output_that_is_not_unicode_gets_escapes_and_json_stays_utf8(shell):
    name, env = shell.daemon.chat(task="日本").id, {"PYTHONIOENCODING": "ascii"}
    assert rb"\u65e5\u672c" in shell.start("show", name, env=env).communicate()[0]
    assert json.loads(shell.start("show", name, "--json", env=env).communicate()[0])["messages"][0]["content"] == "日本"


def test_commands_and_session_names_complete(shell):
    def offered(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_SIDECAR_COMPLETE": "bash_complete"}
        return shell.start(env=words).communicate()[0].decode().split()

    name = shell.daemon.chat().id
    assert offered("sidecar expl") == ["plain,explain"]
    assert offered(f"sidecar search needle {name[:12]}") == [f"plain,{name}"]
