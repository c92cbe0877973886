"""The plugin as files: installing it, its help, and the Lua's own checks."""

import re
import shutil
import subprocess

import pytest

from tests.support.conda import conda_tool
from tests.support.nvim import PLUGIN, Neovim, neovim_environment, newest_neovim
from tests.support.places import ROOT

pytestmark = pytest.mark.editor


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]


def test_vim_pack_installs_it_from_the_repository(daemon, tmp_path):
    repository = tmp_path / "context-sidecar"
    shutil.copytree(PLUGIN, repository / "clients/nvim")
    for link in ("doc", "lua", "plugin"):
        shutil.copy(ROOT / link, repository, follow_symlinks=False)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *arguments)
    with Neovim(daemon, plugins=()) as nvim:
        nvim.lua("vim.opt.packpath:append(vim.fn.stdpath('data') .. '/site')")  # --clean leaves it out.
        nvim.lua("vim.pack.add({ ... }, { confirm = false, load = true })", repository.as_uri())
        nvim.command("Sidecar open")
        nvim.notice("There are no sessions yet")
        nvim.command("help sidecar")
        nvim.shows("*sidecar.txt*")


def test_the_help_has_every_command_function_and_event_and_no_broken_link(nvim, tmp_path):
    shutil.copytree(PLUGIN / "doc", tmp_path / "doc")
    nvim.lua("vim.opt.runtimepath:prepend(...); vim.cmd.helptags(... .. '/doc')", str(tmp_path))
    tags = {line.split("\t")[0] for line in (tmp_path / "doc/tags").read_text().splitlines()}
    source = "".join(path.read_text() for path in (PLUGIN / "lua/sidecar").glob("*.lua"))
    wanted = {f":Sidecar-{name}" for name in nvim.lua("return vim.fn.getcompletion('Sidecar ', 'cmdline')")}
    wanted |= {f"sidecar.{name}()" for name in nvim.lua("return vim.tbl_keys(sidecar)") if name != "json"}
    wanted |= {f"Sidecar{name}" for name in re.findall(r'events\.emit\("(\w+)"', source)}
    assert wanted <= tags
    text = (PLUGIN / "doc/sidecar.txt").read_text()
    for name, method in nvim.lua("return require('sidecar._protocol')").items():
        assert re.search(rf" {name} +{method}\b", text)
    for link in set(re.findall(r"\|([^ |\n]+)\|", text)):
        assert link in nvim.lua("return vim.fn.getcompletion(..., 'help')", link)


def test_the_lua_is_formatted():
    stylua = conda_tool("stylua") / "bin/stylua"
    run(stylua, "--check", "--config-path", PLUGIN / ".stylua.toml", PLUGIN, ROOT / "tests")


def test_the_lua_passes_the_type_checker(home, tmp_path):
    checker = conda_tool("lua-language-server") / "bin/lua-language-server"
    runtime = newest_neovim().parents[1] / "share/nvim/runtime"
    options = ["--checklevel=Warning", f"--logpath={tmp_path}/log", f"--metapath={tmp_path}/meta"]
    run(checker, f"--check={PLUGIN}", *options, env=neovim_environment(home, tmp_path, VIMRUNTIME=str(runtime)))
