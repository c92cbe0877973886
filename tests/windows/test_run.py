"""`sidecar run` on Windows, where an agent is often a batch file."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sidecar.agents import process
from sidecar.process.lifecycle import stop_daemon
from tests.support.places import SIDECAR, isolated_environment, missing

ARGUMENTS = [
    "plain",
    "",
    "two words",
    "a&echo ran>ran.txt",
    '"&echo ran>ran.txt&"',
    '\\"|echo ran>ran.txt',
    "*",
    "~",
    "!PATH!",
    "^ <in >out (x)",
    "C:\\two words\\",
    'key={"a": "b c", "d": "\\"e\\""}',
    "naïve 日本語",
]
NOT_FOR_CMD = {"variable": "%PATH%", "line break": "one\necho ran>ran.txt", "too long": "x" * 9000}
AGENT = """
const seen = { arguments: process.argv.slice(2), url: process.env.OPENAI_BASE_URL };
require("fs").writeFileSync("seen.json", JSON.stringify(seen));
process.exit(7);
"""


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A folder on PATH, with `agent.js` in it. The current folder is another one."""
    (folder := tmp_path / "my programs").mkdir()
    (folder / "agent.js").write_text(f"#!/usr/bin/env node\n{AGENT}")
    monkeypatch.setenv("PATH", f"{folder};{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def node():
    return Path(shutil.which("node") or missing("node is not on PATH"))


def seen():
    return json.loads(Path("seen.json").read_bytes())


def test_an_agent_installed_by_npm_gets_the_proxy_and_exactly_its_arguments(home, programs, node):
    npm = node.with_name("node_modules") / "npm/node_modules/cmd-shim"
    write_shim = "require(process.argv[1])(process.argv[2], process.argv[3])"
    subprocess.run([node, "-e", write_shim, npm, programs / "agent.js", programs / "agent"], check=True)
    Path("agent.cmd").write_text("echo ran>ran.txt")
    arguments = [*ARGUMENTS, *NOT_FOR_CMD.values()]
    try:
        done = subprocess.run([SIDECAR, "run", "--", "agent", *arguments], env=isolated_environment(home))
    finally:
        stop_daemon(home)
    assert (done.returncode, seen()["arguments"]) == (7, arguments)
    assert seen()["url"].startswith("http://127.0.0.1:")
    assert not Path("ran.txt").exists()


@pytest.mark.parametrize("argument", ARGUMENTS)
def test_another_batch_file_gets_its_arguments_as_text(programs, node, argument):
    (programs / "agent.cmd").write_text(f'@"{node}" "%~dp0agent.js" %*\n')
    assert process.run(["agent", argument, "last"], os.environ) == 7
    assert seen()["arguments"] == [argument, "last"]
    assert not Path("ran.txt").exists()


@pytest.mark.parametrize("argument", NOT_FOR_CMD.values(), ids=NOT_FOR_CMD)
def test_what_a_batch_file_cannot_be_given_is_refused(programs, capsys, argument):
    (programs / "agent.bat").write_text("echo ran>ran.txt")
    assert process.run(["agent", argument], os.environ) == 126
    assert "a batch file cannot be given" in capsys.readouterr().err
    assert not Path("ran.txt").exists()


def test_an_agent_is_known_by_its_name_without_the_extension():
    assert {process.name_of(each) for each in ("codex", "Codex.CMD", "C:\\bin\\codex.exe")} == {"codex"}
