"""Names the files that a call read or edited, with a file tool or through the shell."""

import ntpath
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from sidecar.history import tools
from sidecar.history.items import Call
from sidecar_protocol.options import ToolKind

_LONGEST_COMMAND = 2000  # Characters. A longer one is a script.
_SHELL = re.compile(r"""(?:\S*/)?(?:ba|z)?sh -l?c (?:(['"])(.*)\1|(.*))""", re.DOTALL)
_NO_ERRORS = re.compile(r" 2> ?(?:/dev/null|&1)")
_SEPARATORS = frozenset({"&&", "||", "|", ";", "\n"})
_OPERATORS = "();<>|&\n"
_HARMLESS = frozenset({"echo", "printf", "pwd", "wc", "true"})
_EXPANDS = re.compile(r"[$`*?{]")
# The options that take the next word as their value.
_VALUED = {"head": "nc", "tail": "nc", "nl": "bdfhilnsvw", "sed": "ef"}


def used_by(call: Call, kind: ToolKind) -> list[str]:
    if kind == "run":
        return _printed_by(tools.command_of(call).strip(), tools.folder_of(call))
    return tools.paths_of(call) if kind in ("read", "edit") else []


def one_name_each(paths: Iterable[str], workspace: str | None) -> dict[str, str]:
    """Maps each path to itself or, if the same file is also named in full, to that."""
    given = set(paths)
    return {path: full if (full := _joined(workspace or "", path)) in given else path for path in given}


def _printed_by(command: str, folder: str) -> list[str]:
    """Lists the files of a command that does nothing but print them. Any other output is the command's own."""
    if wrapped := _SHELL.fullmatch(command):
        command = wrapped[2] or wrapped[3] or ""
    found = []
    for program, *arguments in _simple_commands(command):
        if program == "cd" and len(arguments) == 1 and not _EXPANDS.search(arguments[0]):
            folder = _joined(folder, arguments[0])
        elif program in tools.PRINTERS or " ".join([program, *arguments[:1]]) in tools.PRINTERS:
            names = list(_operands(program, arguments))
            if any(map(_EXPANDS.search, names)) or (program == "sed" and "-i" in arguments):
                return []
            found += [_joined(folder, name) for name in names]
        elif program not in _HARMLESS:
            return []
    return list(dict.fromkeys(found))


def _simple_commands(command: str) -> list[list[str]]:
    """Splits lists and pipelines into each program's words. It gives none for a redirection or a subshell."""
    if len(command) > _LONGEST_COMMAND:
        return []
    lexer = shlex.shlex(_NO_ERRORS.sub("", command), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word.strip(_OPERATORS) or not word:
                commands[-1].append(word)
            elif (word.strip("\n") or "\n") in _SEPARATORS:
                commands.append([])
            else:
                return []
    except ValueError:  # An open quote.
        return []
    return [words for words in commands if words]


def _operands(program: str, arguments: list[str]) -> Iterator[str]:
    words, needs_script = iter(arguments), program == "sed"
    for word in words:
        if len(word) == 2 and word[0] == "-" and word[1] in _VALUED.get(program, ""):
            next(words, None)
            needs_script = False
        elif word[:1] in ("-", "+", ""):
            continue
        elif needs_script:
            needs_script = False
        else:
            yield word


def _joined(folder: str, path: str) -> str:
    """Joins by the rules of the agent's system, which need not be this one."""
    system = ntpath if re.match(r"[A-Za-z]:", folder) else posixpath
    return path if path.startswith("~") else str(system.normpath(system.join(folder, path)))
