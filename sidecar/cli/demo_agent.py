"""The demo's stand-in for a model. Its moves are scripted, and what it says comes from the files that it reads."""

import json
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

LIBRARY = Path(sysconfig.get_path("stdlib"))
SYSTEM = "You are a coding agent. Read files before you speak of them."
TASKS = {
    "I'm reviewing Python's mail clients. Read how each one starts, and note what it defines.": (
        "smtplib.py",
        "poplib.py",
        "imaplib.py",
    ),
    "Now do the same for the FTP and HTTP code.": ("ftplib.py", "http/client.py", "http/cookies.py"),
}
READ_FILE = {
    "type": "function",
    "function": {
        "name": "read_file",
        "description": "Read lines of a file in Python's standard library.",
        "parameters": {
            "type": "object",
            "properties": {"path": {"type": "string"}, "first": {"type": "integer"}, "last": {"type": "integer"}},
            "required": ["path", "first", "last"],
        },
    },
}

_PAGE_LINES, _PAGES = 90, 4
_DEFINITION = re.compile(r"^ *(?:class|def) ([A-Za-z]\w*)", re.MULTILINE)
_CONSTANT = re.compile(r"^([A-Z][A-Z0-9_]{7,}) *= *\d+$", re.MULTILINE)


class Page(NamedTuple):
    path: str
    first: int
    last: int
    text: str


class Constant(NamedTuple):
    path: str
    name: str


def pages(path: str) -> Iterator[Page]:
    lines = (LIBRARY / path).read_text(encoding="utf-8").splitlines()[: _PAGE_LINES * _PAGES]
    for start in range(0, len(lines), _PAGE_LINES):
        page = lines[start : start + _PAGE_LINES]
        yield Page(path, start + 1, start + len(page), "\n".join(page))


def remark(page: Page) -> str:
    names = _DEFINITION.findall(page.text)
    found = f"define {', '.join(names)}" if names else "define no public class or function"
    return f"Lines {page.first}-{page.last} of {page.path} {found}."


def constants(page: Page) -> list[Constant]:
    return [Constant(page.path, match[1]) for match in _CONSTANT.finditer(page.text)]


def value_in(text: str, name: str) -> str | None:
    found = re.search(rf"\b{name} *= *(\d+)", text)
    return found[1] if found else None


def tool_round(call_id: str, words: str | None, tool: str, arguments: dict[str, Any], result: str) -> list[object]:
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": words, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]
