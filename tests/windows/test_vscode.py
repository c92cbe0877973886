"""How the VS Code extension finds, starts and ends `sidecar`. Its code runs in Node.js, without the editor."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sidecar.process.address import running
from sidecar.process.lifecycle import stop_daemon
from tests.support.places import SIDECAR
from tests.support.wire import TIMEOUT, Wire

STARTER = ["node", str(Path(__file__).with_name("vscode_starter.mjs"))]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A folder that is first on PATH, in quotes. The current folder has a program of the same name."""
    (folder := tmp_path / "R&D (100%) programs").mkdir()
    (folder / "sidecar").write_text("#!/bin/sh\n")  # As pyenv writes one beside its batch file.
    (tmp_path / "sidecar.cmd").write_text("@exit 1\n")
    monkeypatch.setenv("PATH", f'"{folder}";{os.environ["PATH"]}')
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.mark.parametrize("name", ["sidecar.exe", "sidecar.cmd"])
def test_the_program_is_found_and_ended_and_the_daemon_stays(home, programs, name):
    if name.endswith(".exe"):
        shutil.copy(SIDECAR, programs)
    else:
        (programs / name).write_text(f'@"{SIDECAR}" %*\n')
    try:
        with Wire.spawn(home, [*STARTER, "sidecar", "connect"]) as wire:
            assert wire.call("session/list", {})["sessions"] == []
            wire.close_input()
            wire.process.wait(TIMEOUT)  # It waits until nothing holds the program's output.
        assert running(home)
    finally:
        stop_daemon(home)


def test_a_batch_file_gets_its_arguments_as_text(programs, tmp_path):
    arguments = ["--upstream=http://127.0.0.1/?a=1&b=!PATH!", "&echo ran&", "|echo ran", "^ <in", "a b\\", ""]
    (show := tmp_path / "show.js").write_text("console.log(JSON.stringify(process.argv.slice(2)))")
    (programs / "sidecar.bat").write_text(f'@"{shutil.which("node")}" "{show}" %*\n')
    with subprocess.Popen([*STARTER, "sidecar", *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.read()) == arguments


@pytest.mark.parametrize("argument", ['"&echo ran&"', "%PATH%"])
def test_what_a_batch_file_could_take_for_a_command_is_refused(programs, argument):
    (programs / "sidecar.bat").write_text("@echo ran\n")
    done = subprocess.run([*STARTER, "sidecar", argument], input=b"", capture_output=True)
    assert (done.stdout, b"A batch file cannot be given" in done.stderr) == (b"", True)
