"""Drives a real, headless Neovim that has the plugin installed.

with Neovim(home) as nvim:
    nvim.command("Sidecar open demo")
    nvim.wait("require('sidecar').statusline():find('demo')")
stop_daemon(home)
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.conda import conda_tool
from tests.support.places import ROOT, SIDECAR, isolated_environment

PLUGIN = ROOT / "clients/nvim"
TIMEOUT_S = 30


def newest_neovim():
    return conda_tool("nvim") / "bin/nvim"


def neovim_environment(home, folder, **extra):
    """`sidecar` is on the PATH, and `folder` is the user's home."""
    places = {f"XDG_{kind}_HOME": str(Path(folder, kind.lower())) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    path = os.pathsep.join([str(Path(SIDECAR).parent), os.environ["PATH"]])
    return isolated_environment(home, **places | {"PATH": path, "HOME": str(folder)} | extra)


def stop_daemon(home):
    subprocess.run([SIDECAR, "stop"], env=isolated_environment(home), check=True, capture_output=True)


class Neovim:
    """A context manager. In Lua, `notices` holds what `vim.notify` showed, and `asked` the open `vim.ui.select`."""

    def __init__(self, home, *, program=None, plugins=(PLUGIN,), env=None, sandbox=None):
        self._folder = tempfile.TemporaryDirectory()
        self._messages = Path(self._folder.name, "messages")
        command = [*(sandbox.enter if sandbox else ()), program or newest_neovim(), "--clean", "--headless", "-n"]
        for plugin in plugins:
            command += ["--cmd", f"lua vim.opt.runtimepath:prepend({json.dumps(str(plugin))})"]
        with self._messages.open("wb") as messages:
            self._process = subprocess.Popen(
                [*command, "-S", Path(__file__).with_name("nvim_driver.lua")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                cwd=sandbox.project if sandbox else self._folder.name,
                env=(sandbox.environment if sandbox else neovim_environment(home, self._folder.name)) | (env or {}),
            )

    def lua(self, code, *arguments):
        """Runs a chunk, which gets `arguments` as `...`, and returns its first result."""
        self._process.stdin.write(json.dumps({"code": code, "arguments": arguments}).encode() + b"\n")
        self._process.stdin.flush()
        reply = json.loads(self._process.stdout.readline() or '{"error": "Neovim has exited."}')
        assert "error" not in reply, f"{reply['error']}\n{self._messages.read_text()}"
        return reply.get("result")

    def wait(self, expression, *arguments):
        """Returns the value of a Lua expression once it is neither nil nor false."""
        return self.lua(f"return eventually({TIMEOUT_S}, function(...) return {expression} end, ...)", *arguments)

    def command(self, line):
        self.lua("vim.cmd(...)", line)

    def press(self, keys, on=None):
        """Types keys, after moving to the first line that contains `on`."""
        if on:
            self.shows(on)
        # In one call, since a document that is still loading may move the cursor.
        move = "vim.fn.cursor(1, 1); assert(vim.fn.search('\\\\V' .. on, 'c') > 0); " if on else ""
        self.lua(f"local keys, on = ...; {move}vim.api.nvim_feedkeys(vim.keycode(keys), 'mtx', false)", keys, on or "")

    def choose(self, label):
        """Waits for a picker and takes the first entry that contains `label`, or none. Returns all the labels."""
        labels = self.wait("asked and asked.labels")
        index = label and next((number for number, each in enumerate(labels, 1) if label in each), None)
        assert index or label is None, f"{label!r} is not in {labels}"
        self.lua("asked.answer(...)", index)
        return labels

    def notice(self, text):
        """Waits for a notification that contains `text`, and returns it."""
        return self.wait("containing(notices, ...)", text)

    def shows(self, text):
        """Waits until the current buffer contains `text`, and returns all of it."""
        return self.wait("containing({ table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), '\\n') }, ...)", text)

    def status_line(self, text=""):
        """Waits until the status line, as drawn, contains `text`, and returns it."""
        return self.wait("containing({ vim.api.nvim_eval_statusline(vim.o.stl, { maxwidth = 300 }).str }, ...)", text)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=TIMEOUT_S)
        finally:
            self._process.kill()
            messages = self._messages.read_text(errors="replace")
            self._folder.cleanup()
        assert "stack traceback" not in messages, messages
