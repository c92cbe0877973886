"""Installs the agents from npm, each in a folder of its own under .tools/agents/."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from filelock import FileLock

from tests.agents.sandbox import sandbox_in
from tests.support.conda import conda_tool
from tests.support.places import TOOLS, missing

# Pinned, so that a new release cannot fail a commit that changed nothing.
PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "gemini": "@google/gemini-cli@0.72.0",
    "opencode": "opencode-ai@1.19.5",
    "pi": "@earendil-works/pi-coding-agent@1.11.0",
    "qwen": "@qwen-code/qwen-code@0.24.4",
}


def package_folder(agent):
    return TOOLS / "agents" / agent / "node_modules" / PACKAGES[agent].rpartition("@")[0]


def installed(agent):
    """Returns the folders to put on the path: the agent's and Node's. Installs what is absent."""
    if agent == "claude" and not os.environ.get("SIDECAR_TEST_CLAUDE"):
        pytest.skip("Claude Code is proprietary: SIDECAR_TEST_CLAUDE=1 installs and tests it")
    node, folder = conda_tool("node") / "bin", TOOLS / "agents" / agent
    stamp = folder / "installed"
    with FileLock(TOOLS / f"{agent}.lock"):
        if not stamp.exists() or stamp.read_text() != PACKAGES[agent]:
            _install(PACKAGES[agent], folder, node)
            stamp.write_text(PACKAGES[agent])
    return [folder / "node_modules/.bin", node]


def _install(package, folder, node):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    quietly = "--prefix", folder, "--no-audit", "--no-fund", "--no-package-lock"
    command = [node / "npm", "install", *quietly, "--ignore-scripts", package]
    environment = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if not done.returncode:  # The agent's own script may start it, so that runs in the sandbox. No other is needed.
        with TemporaryDirectory() as place, sandbox_in(Path(place), Path(place), [node]) as sandbox:
            done = sandbox.run(node / "npm", "rebuild", *quietly, package.rpartition("@")[0], timeout=240)
    if done.returncode:
        missing(f"could not install {package}: {done.stderr[-500:]}")
