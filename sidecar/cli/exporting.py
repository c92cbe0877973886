"""`sidecar export`."""

import sys
from collections.abc import Generator, Iterator
from typing import Any

import click
from msgspec import Raw

from sidecar.cli import terminal
from sidecar.cli.terminal import counted, json_text, safe
from sidecar.dialects.base import Dialect
from sidecar.dialects.registry import dialect_named
from sidecar.history import injected
from sidecar.history.items import Entry
from sidecar.importers.exported import VERSION, Header, Line
from sidecar.recall import markdown
from sidecar_client import Session, TranscriptEntry
from sidecar_protocol import MessageInfo, StatusResult

_EXAMPLES = terminal.examples(
    "sidecar export login-bug > messages.json",
    "sidecar export login-bug --format markdown > login-bug.md",
    "sidecar export login-bug --format session | xz > login-bug.jsonl.xz",
)


@click.command(cls=terminal.Command, epilog=_EXAMPLES)
@terminal.session_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "markdown", "session"]),
    default="json",
    help="json (the default) is an array of the messages. markdown is a page to read. "
    "session also keeps the dialect, the model, the system text and each message's marks, time and usage.",
)
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def export(session_id: str, form: str) -> None:
    """Write a session's whole transcript to standard output, compacted messages included."""
    write = {"json": _array, "markdown": _page, "session": session_lines}[form]
    with terminal.session_named(session_id) as session:
        for text in write(session, session.status()):
            sys.stdout.buffer.write(text.encode())


def _array(session: Session, status: StatusResult) -> Iterator[str]:
    """One message a line."""
    dialect, separator, marked = dialect_named(status.dialect), "\n", 0
    yield "["
    for entry in session.transcript():
        yield separator + json_text(entry.message)
        separator = ",\n"
        marked += _has_hidden_mark(dialect, entry)
    yield "\n]\n"
    if marked and sys.stderr.isatty():
        terminal.warn(f"An array has no place for the marks on {counted(marked, 'message')}. --format session has.")


def _has_hidden_mark(dialect: Dialect, entry: TranscriptEntry) -> bool:
    """Whether the host said something about the message that the daemon would not work out again."""
    info = entry.info
    if info.meta is not None or info.restart:
        return True
    if not (info.synthetic or info.steer):
        return False
    items = dialect.parse(entry.message)
    if info.synthetic:
        return injected.separate("\n".join(item.text for item in items)) != ("", info.synthetic)
    return items[0].kind != "tool_result"


def session_lines(session: Session, status: StatusResult) -> Generator[str, None, None]:
    system = _system(session, status)
    yield (
        json_text(Header(VERSION, status.dialect, status.model, status.title, status.workspace, system, status.agent))
        + "\n"
    )
    for _, message, info in session.transcript():
        marks = MessageInfo(info.synthetic, info.steer, info.meta, info.time, info.usage, info.restart)
        yield json_text(Line(message, marks)) + "\n"


def _system(session: Session, status: StatusResult) -> Any:
    """Returns the system text that is not in the transcript."""
    dialect, messages = dialect_named(status.dialect), (entry.message for entry in session.transcript())
    return dialect.given_system(dialect.without_markers(session.preview().system), messages)


def _page(session: Session, status: StatusResult) -> Iterator[str]:
    parse = dialect_named(status.dialect).parse
    size = f"{counted(status.items, 'message')} in {counted(status.turns, 'turn')}"
    yield safe(f"# {markdown.inline(status.title or status.session_id)}\n\n")
    yield safe(f"{size} · {status.dialect} · {markdown.inline(status.model.name)}\n\n")
    if system := _system(session, status):
        yield safe(f"## System\n\n{markdown.fenced(dialect_named(status.dialect).system_text(system))}\n\n")
    for item_id, message, info in session.transcript():
        entry = Entry(
            item_id, Raw(), 0, turn=info.turn, synthetic=info.synthetic, steer=info.steer, items=parse(message)
        )
        yield safe(markdown.item_block(entry))
    yield markdown.closing(f"The end of the session {markdown.inline(status.session_id)}.")
