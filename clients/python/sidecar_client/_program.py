"""Finding and starting the `sidecar` program."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sidecar_client._errors import ProgramNotFound

Command = Sequence[str | os.PathLike[str]]

_ADVICE = (
    "Install it with `pip install .` in a checkout of context-sidecar, "
    "or give its path: Client(command=[path, 'connect'])."
)


def start(command: Command | None, private: bool, env: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
    if command is None:
        command = [_find(env), *(("serve", "--stdio") if private else ("connect",))]
    elif private or isinstance(command, str) or not command:
        raise ValueError("`command` is the whole list of arguments, and cannot be combined with `private`.")
    pipe = subprocess.PIPE
    try:
        # In a session of its own, so that Ctrl-C cancels a call and leaves the connection up.
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    except OSError as error:
        raise ProgramNotFound(f"Cannot start {os.fspath(command[0])!r}: {error.strerror}. {_ADVICE}") from error


def _find(env: Mapping[str, str] | None) -> str:
    folders = [str(Path(sys.executable).parent), *os.get_exec_path(env)]
    if found := shutil.which("sidecar", path=os.pathsep.join(folders)):
        return found
    raise ProgramNotFound(f"There is no `sidecar` program beside this Python or on PATH. {_ADVICE}")
