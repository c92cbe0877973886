"""Installs the frameworks from PyPI into one environment, .tools/frameworks."""

import shutil
import subprocess
import sys
import tomllib

from filelock import FileLock

from tests.support.places import ROOT, TOOLS, missing

# Pinned, so that a new release cannot fail a commit that changed nothing.
PACKAGES = [
    "anthropic==2.25.0",
    "langchain==1.7.1",
    "langchain-anthropic==1.9.3",
    "langchain-core==1.9.7",
    "langchain-openai==1.8.11",
    "langgraph==1.3.6",
    "litellm==1.115.1",
    "openai==3.76.1",
    "openai-agents==0.30.0",
    "pydantic-ai-slim==2.84.0",
]
EXTRAS = ["langchain", "litellm", "openai-agents", "pydantic-ai"]


def installed():
    """Returns the environment's Python. The project's own requirements go in too, so a conflict fails here."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for extra in EXTRAS for each in project["optional-dependencies"][extra]]
    wanted, folder = [*PACKAGES, *extras, *project["dependencies"]], TOOLS / "frameworks"
    stamp, text = folder / "installed", "\n".join([sys.version, *wanted])
    with FileLock(TOOLS / "frameworks.lock"):
        if not stamp.exists() or stamp.read_text() != text:
            _install(wanted, folder)
            stamp.write_text(text)
    return folder / "bin/python"


def _install(requirements, folder):
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    # Compiling all of it takes longer than the tests do, which import a small part.
    command = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", *requirements]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        missing(f"could not install the frameworks: {done.stderr[-500:]}")
