import pytest

from tests.editors.nvim.rig import Agent
from tests.support.conda import conda_tool
from tests.support.nvim import Neovim, newest_neovim, stop_daemon


@pytest.fixture(scope="session", params=["newest", "0.11"])
def program(request):
    """Every test runs on the oldest supported Neovim too."""
    return newest_neovim() if request.param == "newest" else conda_tool("nvim-0.11") / "bin/nvim"


@pytest.fixture
def daemon(home):
    yield home
    stop_daemon(home)


@pytest.fixture
def nvim(daemon, program):
    with Neovim(daemon, program=program) as editor:
        editor.lua("""
            _G.sidecar, _G.events = require("sidecar"), {}
            vim.api.nvim_create_autocmd("User", { pattern = "Sidecar*", callback = function(event)
              table.insert(events, ("%s %s"):format(event.match, event.data.status or event.data.kind))
            end })
        """)
        yield editor


@pytest.fixture
def agent(daemon):
    with Agent(daemon) as other_window:
        yield other_window


@pytest.fixture
def following(nvim, agent):
    """Neovim, following the agent's session of eight turns."""
    agent.open()
    agent.talk(8)
    nvim.command("Sidecar open demo")
    nvim.status_line("Fix the importer")
    nvim.notice("Following Fix the importer")
    nvim.lua("table.remove(notices)")
    return nvim
