"""Where things are, and what to do when one is missing."""

import json
import lzma
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
TOOLS = ROOT / ".tools"
VOCABULARY = TOOLS / "vocabulary"
ON_WINDOWS = sys.platform == "win32"
SIDECAR = str(Path(sys.executable).with_name("sidecar.exe" if ON_WINDOWS else "sidecar"))
IN_CI = os.environ.get("CI") == "true"
_USERS_OWN = (
    "SIDECAR_",
    "OPENAI_",
    "ANTHROPIC_",
    "CLAUDE_",
    "CODEX_",
    "PI_",
    "QWEN_",
    "GEMINI_",
    "OPENCODE_",
    "XDG_DATA_",
)


def posix_only(needs):
    return pytest.mark.skipif(ON_WINDOWS, reason=f"needs {needs}")


def missing(reason):
    """Skips the test, or fails it in CI, where everything is required."""
    (pytest.fail if IN_CI else pytest.skip)(reason)


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        missing(f"../shared/{relative} is missing")
    return path


def shared_json(relative):
    return json.loads(lzma.decompress(shared(relative).read_bytes()))


def shared_records(relative):
    return [json.loads(line) for line in lzma.decompress(shared(relative).read_bytes()).splitlines() if line.strip()]


def isolated_environment(home, **extra):
    """For a child process: its own home, no network, and none of the user's settings or keys."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_USERS_OWN)}
    return kept | {"SIDECAR_HOME": str(home), "SIDECAR_OFFLINE": "1", "TIKTOKEN_CACHE_DIR": str(VOCABULARY)} | extra
