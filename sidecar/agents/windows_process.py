"""Runs the agent on Windows, where it may be a batch file, and cmd.exe would take its arguments for commands."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from sidecar.agents.launch import CANNOT_EXECUTE

assert sys.platform == "win32"

_BATCH = (".cmd", ".bat")
_EXTENSIONS = (".com", ".exe", ".bat", ".cmd")
_LONGEST_LINE = 8000  # cmd.exe allows 8,191 characters, and the batch file adds some.
# The last line of a shim that npm has written: the interpreter, if there is one, and the package's file.
_NPM_SHIM = re.compile(r'(?:^|(?P<interpreter>"%_prog%") +)"%dp0%\\(?P<target>[^"%]+)" +%\*\s*\Z', re.MULTILINE)


def find(program: str) -> str | None:
    """Finds a program as PowerShell does: never in the current folder, whose files may be anyone's, unless asked to."""
    names = [program] if program.lower().endswith(_EXTENSIONS) else [program + each for each in _EXTENSIONS]
    folders = [Path.cwd()] if Path(program).name != program else [Path(each.strip('"')) for each in os.get_exec_path()]
    paths = (folder / name for folder in folders if folder.is_absolute() for name in names)
    return next((str(path) for path in paths if os.path.isfile(path)), None)  # noqa: PTH113 (It never raises.)


def name_of(program: str) -> str:
    path = Path(program.lower())
    return path.stem if path.suffix in _EXTENSIONS else path.name


def popen_arguments(command: Sequence[str]) -> Sequence[str] | str:
    """Returns what `subprocess` needs so that the program gets exactly these arguments, or raises `OSError`."""
    program, arguments = find(command[0]) or command[0], command[1:]
    if not program.lower().endswith(_BATCH):
        return [program, *arguments]
    if target := _npm_target(Path(program)):
        return [*target, *arguments]
    line = " ".join([f'"{program}"', *map(_quoted, arguments)])
    if re.search(r"[%\r\n]", line) or len(line) > _LONGEST_LINE:  # No quoting protects these.
        raise OSError(0, f"a batch file cannot be given `%`, a line break, or over {_LONGEST_LINE:,} characters")
    shell = Path(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    return f'"{shell}" /d /v:off /s /c "{line}"'


def _npm_target(shim: Path) -> list[str] | None:
    """Returns the command that one of npm's shims would run, if it does nothing else."""
    text = shim.read_text("utf-8", "replace")
    if not (found := _NPM_SHIM.search(text)) or ":find_dp0" not in text or "@SET " in text:
        return None
    target = str(shim.parent / found["target"])
    if not found["interpreter"]:
        return [target] if target.lower().endswith(".exe") else None
    node = find(str(shim.with_name("node.exe"))) or find("node.exe")
    return [node, target] if node and '"_prog=node"' in text else None


def _quoted(argument: str) -> str:
    """Quotes for the C runtime. A quote is doubled, since cmd.exe would take `\\"` for the end of the quoted text."""
    if re.fullmatch(r"[\w./:-]+", argument, re.ASCII):
        return argument
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", argument).replace('"', '""') + '"'


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Waits for the command to end, and returns its status. Ctrl-C reaches it through the console, and not us."""
    previous = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGBREAK)}
    try:
        return subprocess.call(popen_arguments(command), env=environment)
    except OSError as error:
        print(f"sidecar: Cannot run {command[0]!r}: {error.strerror}.", file=sys.stderr)
        return CANNOT_EXECUTE
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def exit_as(status: int) -> NoReturn:
    sys.exit(status - 2**32 if status >= 2**31 else status)  # Python takes only a signed status.
