"""Two editors watch a real agent, which one of them runs through the proxy."""

import os
from pathlib import Path

import pytest

from tests.agents.drivers import DRIVERS
from tests.agents.rig import provider_in, sandbox_for
from tests.agents.script import cue, scripted
from tests.support.nvim import Neovim
from tests.support.places import SIDECAR

pytestmark = [pytest.mark.editor, pytest.mark.timeout(300)]


def test_both_editors_follow_it_and_show_what_it_read(tmp_path_factory):
    driver = DRIVERS["pi"]
    with (
        sandbox_for(driver.name, tmp_path_factory.mktemp("pi")) as sandbox,
        provider_in(sandbox, scripted(look=[driver.shell("seq 2000")])) as provider,
    ):
        driver.configure(sandbox, provider.url, 64_000)
        sandbox.environment["PATH"] += os.pathsep + str(Path(SIDECAR).parent)
        with Neovim(None, sandbox=sandbox) as first, Neovim(None, sandbox=sandbox) as second:
            second.lua("require('sidecar').setup()")
            words = [str(word).replace(" ", "\\ ") for word in driver.command(f"Count the lines. {cue('look')}")]
            first.command(f"Sidecar run {' '.join(words)}")
            first.shows("Finished look.")
            for editor in (first, second):
                editor.status_line("Count the lines.")
                editor.command("Sidecar context")
                shown = editor.shows("\nCommands\n")
                assert "seq 2000" in shown and shown.splitlines()[1].startswith("pi · ")
