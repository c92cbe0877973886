"""Reads what a tool call did, from the names and arguments that common agents use."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec

from sidecar.history.items import Call
from sidecar_protocol.options import ToolKind
from sidecar_protocol.recall_tools import READ_TOOL

_NAMES: dict[ToolKind, str] = {
    "read": "read readfile readfiles readmanyfiles view viewfile openfile notebookread cat",
    "edit": "edit editfile multiedit write writefile writetofile createfile applypatch applydiff patch replace "
    "replaceinfile replacestringinfile inserteditintofile searchreplace strreplace strreplaceeditor "
    "strreplacebasededittool notebookedit deletefile",
    "run": "bash shell sh powershell localshell shellcommand exec execcommand executecommand executebash runcommand "
    "runshellcommand runinterminal runterminalcmd terminal cmdrunner run",
    "plan": "todowrite writetodos updateplan updatetodolist managetodolist todo todos plan exitplanmode "
    "taskcreate taskupdate",
}
# These results are kept as the user's words or as instructions, so a server's tool of the same name does not count.
_OWN_NAMES: dict[ToolKind, str] = {
    "ask": "askuser askuserquestion askuserquestions askfollowupquestion askhuman question requestuserinput",
    "skill": "skill activateskill loadskill useskill",
}
_OWN_KINDS = {name: kind for kind, names in _OWN_NAMES.items() for name in names.split()}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_PATH_KEYS = frozenset({"path", "paths", "filepath", "file", "files", "filename", "targetfile", "notebookpath"})
_COMMAND_KEYS = frozenset({"command", "commands", "cmd", "script"})
_FOLDER_KEYS = frozenset({"workdir", "cwd", "workingdirectory", "directory", "dirpath"})
_WHOLE_KEYS = frozenset({"content", "contents", "filetext"})
_OLD_KEYS = frozenset({"oldstring", "oldstr", "oldtext"})
_NEW_KEYS = frozenset({"newstring", "newstr", "newtext", "newsource", "code"})
_PATCH_FILE = re.compile(r"^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/)(.+)$", re.MULTILINE)
_PATCH_DELETES = re.compile(r"^\*\*\* Delete File: (.+)$", re.MULTILINE)
# Some agents load a skill by reading it. A project's own `skills` folder may be what they are working on.
_SKILL_FILE = re.compile(r"(?<![\w.])\.\w+/(?:[\w.@-]+/){0,6}skills/[\w./-]+\.md\b")
_HUNK = re.compile(r"^@@.*\n", re.MULTILINE)
PRINTERS = "cat", "nl", "head", "tail", "sed -n"
_PRINTS = re.compile(rf"(?:(?:ba|z)?sh -l?c )?(?:cd \S+ && )?(?:{'|'.join(PRINTERS)})\b(?![^|\n]*>)")
_LOOKS = re.compile(
    r"(?:(?:ba|z)?sh -l?c )?(?:cd \S+ && )?"
    r"(?:ls|tree|rg|grep|find|wc|pwd|curl|wget|git (?:diff|show|log|blame|status|grep|ls-files))\b"
)
_FILTERS = re.compile(
    r"(?:(?:ba|z)?sh -l?c )?(?:cd|echo|printf|true|sort|uniq|cut|tr|awk|jq|sed|xargs (?:grep|wc|cat|ls))\b"
)
_ACTS = re.compile(r" (?:-delete|-X ?(?:POST|PUT|PATCH|DELETE)|--data\S*)\b|\bsed -i")
_QUOTED = re.compile(r"""'[^']*'?|"(?:\\.|[^"\\])*"?|\\.""", re.DOTALL)
_SEPARATOR = re.compile(r"&&|[|;\n]")


def kind_of(call: Call, overrides: Mapping[str, ToolKind]) -> ToolKind:
    if call.name in overrides:
        return overrides[call.name]
    kind = _OWN_KINDS.get(_plain(call.name)) or _KINDS.get(_plain(call.name.rpartition("__")[2]), "other")
    kind = "read" if kind == "edit" and _strings(call, frozenset({"command"})) == ["view"] else kind
    return "skill" if _SKILL_FILE.search(call.arguments, 0, 600) and prints_a_file(call, kind) else kind


def arguments_of(call: Call) -> Any:
    """The decoded arguments, or their text if they are not JSON."""
    try:
        return msgspec.json.decode(call.arguments)
    except (msgspec.DecodeError, RecursionError):
        return call.arguments


def argument_text(call: Call) -> str:
    """The strings in the arguments, without JSON's escapes."""
    return "\n".join(text for _, text in _leaves(arguments_of(call)))


def paths_of(call: Call) -> list[str]:
    paths = _strings(call, _PATH_KEYS) or _PATCH_FILE.findall(argument_text(call))
    return [path for path in dict.fromkeys(paths) if 0 < len(path) <= 400 and "\n" not in path]


def command_of(call: Call) -> str:
    return " ".join(_strings(call, _COMMAND_KEYS)) or argument_text(call)


def folder_of(call: Call) -> str:
    """The folder that a command is told to run in, if any."""
    return next(iter(_strings(call, _FOLDER_KEYS)), "")


def prints_a_file(call: Call, kind: ToolKind) -> bool:
    return kind == "read" or (kind == "run" and _PRINTS.match(command_of(call)) is not None)


def starts_by_looking(command: str) -> bool:
    return bool(_PRINTS.match(command) or _LOOKS.match(command))


def only_looks(command: str) -> bool:
    """Whether a shell command does nothing but print or search, so that its output is content and no outcome."""
    if not starts_by_looking(command):
        return False
    bare = _QUOTED.sub("''", command)
    parts = map(str.strip, _SEPARATOR.split(bare))
    return not _ACTS.search(bare) and all(starts_by_looking(each) or _FILTERS.match(each) for each in parts if each)


def deleted_by(call: Call) -> list[str]:
    return paths_of(call) if "delete" in call.name.lower() else _PATCH_DELETES.findall(argument_text(call))


def questions_of(call: Call) -> str:
    return " ".join(_strings(call, frozenset({"question"}))) or argument_text(call)


class FileChange(NamedTuple):
    """An edit to one file. With `is_whole`, `new` is all of the file."""

    path: str
    old: str
    new: str
    is_whole: bool = False


def changes_by(call: Call) -> list[FileChange]:
    """Lists a call's edits: one for each replacement, or for each hunk of a patch."""
    path = next(iter(paths_of(call)), "")
    if new := _strings(call, _NEW_KEYS):
        return [
            FileChange(path, *pair) for pair in zip(chain(_strings(call, _OLD_KEYS), repeat("")), new, strict=False)
        ]
    if whole := _strings(call, _WHOLE_KEYS):
        return [FileChange(path, "", "\n".join(whole), True)]
    pieces = _PATCH_FILE.split(argument_text(call))
    return [
        FileChange(path, _marked(hunk, ("-", " ")), _marked(hunk, ("+", " ")))
        for path, hunks in zip(pieces[1::2], pieces[2::2], strict=True)
        for hunk in _HUNK.split(hunks)
    ]


def _marked(hunks: str, marks: tuple[str, ...]) -> str:
    return "\n".join(line[1:] for line in hunks.splitlines() if line.startswith(marks))


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _strings(call: Call, keys: frozenset[str]) -> list[str]:
    return [text for key, text in _leaves(arguments_of(call)) if _plain(key) in keys]


def _leaves(value: Any) -> Iterator[tuple[str, str]]:
    """Each string with its nearest key. Not recursive, since a model decides how deep arguments nest."""
    stack = [("", value)]
    while stack:
        key, value = stack.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            stack.extend(reversed(value.items()))
        elif isinstance(value, list):
            stack.extend((key, each) for each in reversed(value))


def pointer(item_id: int, log: str = "") -> str:
    """Says where to read an item: with the recall tool or, for an agent that lacks it, in the file `log`."""
    return f'item {item_id} ("id":{item_id} in {log})' if log else f"{READ_TOOL} item {item_id}"
