"""Runs the agent as if the shell had: it has the terminal, gets each signal once, and decides how the run ends."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sidecar.agents.launch import CANNOT_EXECUTE

assert sys.platform != "win32"

_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_FORWARDED = (*_FROM_KEYS, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def find(program: str) -> str | None:
    return shutil.which(program)


def name_of(program: str) -> str:
    return Path(program).name


def popen_arguments(command: Sequence[str]) -> Sequence[str]:
    return command


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Waits for the command to end. Returns its status, or minus the signal that killed it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _frame: object) -> None:
        if child is None:
            early.append(number)
        # The child shares our process group, so a key has reached it already. Twice would mean "quit" to most agents.
        elif number not in _FROM_KEYS or not _in_foreground():
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    # An ignored signal, as under nohup, stays ignored in the child.
    handled = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, forward) for number in handled}
    try:
        try:
            child = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            print(f"sidecar: Cannot run {command[0]!r}: {error.strerror}.", file=sys.stderr)
            return CANNOT_EXECUTE
        for number in early:
            os.kill(child.pid, number)
        while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
            _stop_with(child.pid)
        child.returncode = os.waitstatus_to_exitcode(status)
        return child.returncode
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def exit_as(status: int) -> NoReturn:
    """Ends this process as the agent ended, since a shell treats death by a signal differently from any status."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _stop_with(child: int) -> None:
    """Stops too, so that the shell sees the job stop, and wakes the child afterwards.

    The system drops SIGTSTP where no shell is left to resume the job, and then the child goes on at once.
    """
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)
    os.kill(child, signal.SIGCONT)


def _in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
