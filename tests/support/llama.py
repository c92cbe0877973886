"""A real model server on loopback: llama.cpp with a 135M model. Import `llama_server` into the test module."""

import contextlib
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest
from filelock import FileLock

from tests.support.places import TOOLS, missing, shared

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = TOOLS / "SmolLM2-135M-Instruct.gguf"
PROGRAM = TOOLS / "llama/bin/llama-server"
CONTEXT = 2048
START_TIMEOUT_S = 120
# Left alone, so small a model rambles until it is cut off. This holds it to two short sentences of its own words.
GRAMMAR = r"""
root ::= sentence " " sentence
sentence ::= [A-Z] [a-z]{0,11} (" " [a-z]{1,12}){4,14} "."
"""
_GET = "import sys, urllib.request as u; u.build_opener(u.ProxyHandler({})).open(sys.argv[1], timeout=5)"


@dataclass(frozen=True)
class LlamaServer:
    """`url` is the `base_url` for `anthropic`; `openai` needs `/v1` after it. Any model name will do."""

    url: str
    context: int


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with running_llama(tmp_path_factory.mktemp("llama"), port, CONTEXT) as server:
        yield server


@contextlib.contextmanager
def running_llama(folder, port, context, enter=()):
    """`enter` goes before the server's command, to run it in a sandbox."""
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "llama.lock"):
        _install()
    command = [*enter, PROGRAM, "-m", WEIGHTS, "--host", "127.0.0.1", "--port", port, "-c", context, "-np", 1, "-t", 1]
    command += ["--offline", "--no-ui", "--temp", 0, "--seed", 1, "--grammar", GRAMMAR]
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        url = f"http://127.0.0.1:{port}"
        _await_health(url, process, log, enter)
        yield LlamaServer(url, context)
    finally:
        process.kill()
        process.wait()


def _install():
    if not PROGRAM.exists():
        if not shutil.which("micromamba"):
            missing("llama.cpp is not in .tools/, and installing it needs micromamba")
        _run("micromamba", "create", "-y", "-q", "-p", TOOLS / "llama", "-c", "conda-forge", "llama.cpp=*=cpu*")
    if not WEIGHTS.exists():
        recipe, venv = shared("recipes/to_gguf.py"), TOOLS / "gguf-venv"
        _run(sys.executable, "-m", "venv", venv)
        _run(venv / "bin/pip", "install", "--quiet", "numpy", "gguf", "huggingface_hub")
        _run(venv / "bin/python", recipe, MODEL, WEIGHTS)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        missing(f"could not install the model server: {command[0]} said {done.stderr[-500:]}")


def _await_health(url, process, log, enter):
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        if not subprocess.run([*enter, sys.executable, "-c", _GET, f"{url}/health"], capture_output=True).returncode:
            return
        time.sleep(0.1)
    pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")
