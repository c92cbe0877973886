"""Finding and starting the `sidecar` program."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sidecar_client._errors import ProgramNotFound

Command = Sequence[str | os.PathLike[str]]

_ADVICE = (
    "Install it with `pip install .` in a checkout of context-sidecar, "
    "or give its path: Client(command=[path, 'connect'])."
)

# Away from our terminal, so that Ctrl-C cancels a call and leaves the connection up.
_APART: dict[str, Any]
if sys.platform == "win32":
    _APART, _NAME = {"creationflags": subprocess.CREATE_NO_WINDOW}, "sidecar.exe"
else:
    _APART, _NAME = {"start_new_session": True}, "sidecar"


def start(command: Command | None, private: bool, env: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
    if command is None:
        command = [_find(env), *(("serve", "--stdio") if private else ("connect",))]
    elif private or isinstance(command, str) or not command:
        raise ValueError("`command` is the whole list of arguments, and cannot be combined with `private`.")
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, **_APART)
    except OSError as error:
        raise ProgramNotFound(f"Cannot start {os.fspath(command[0])!r}: {error.strerror}. {_ADVICE}") from error


def _find(env: Mapping[str, str] | None) -> str:
    for folder in (str(Path(sys.executable).parent), sysconfig.get_path("scripts"), *os.get_exec_path(env)):
        # By its whole path, or Windows would look in the current folder first.
        if folder and (found := shutil.which(str(Path(folder, _NAME).absolute()))):
            return found
    raise ProgramNotFound(f"There is no `sidecar` program beside this Python or on PATH. {_ADVICE}")
