"""`sidecar show`."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import click

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar.dialects.registry import dialect_named
from sidecar.history.items import Item
from sidecar_client import Session, TranscriptEntry

_RANGE = re.compile(r"(?P<first>[0-9]{1,15})(?P<dash>-(?P<last>[0-9]{1,15})?)?")


class _Span(NamedTuple):
    first: int
    last: int | None


def _span(_: click.Context, __: click.Parameter, value: str | None) -> _Span | None:
    if value is None:
        return None
    if found := _RANGE.fullmatch(value):
        first = int(found["first"])
        last = int(found["last"]) if found["last"] else None if found["dash"] else first
        if last is None or first <= last:
            return _Span(first, last)
    raise click.BadParameter("Give one item (12), a rising range (12-40), or all from one on (12-).")


@click.command(
    cls=viewing.Command,
    epilog=terminal.examples("sidecar show api | less", "sidecar show api 12-40", "sidecar show api 1- --json"),
)
@viewing.session_argument
@click.argument("span", metavar="[ITEMS]", required=False, callback=_span)
@terminal.json_option
def show(session_id: str, span: _Span | None, as_json: bool) -> None:
    """Print the request as the model would see it now.

    With ITEMS, print those originals of the current branch as they were appended, also if they have left the window.
    """
    with terminal.session_named(session_id) as session:
        if span:
            _show_items(session, span, as_json)
        elif as_json:
            terminal.print_json(session.preview())
        else:
            _show_request(session)


def _show_request(session: Session) -> None:
    dialect, request = dialect_named(session.status().dialect), session.preview()
    if request.system is not None:
        _print([Item("system", dialect.system_text(request.system))])
    for message in request.messages:
        _print(dialect.parse(message))
    terminal.note(phrases.fullness(request.usage.used, request.usage.size, request.usage.estimated))


def _show_items(session: Session, span: _Span, as_json: bool) -> None:
    entries = session.transcript(from_item=span.first, to_item=span.last)
    if (first := next(entries, None)) is None:
        raise terminal.Failure(f"The current branch of session {session.id} has no item in that range.")
    if as_json:
        rows = chain([first], entries)
        terminal.print_json([{"itemId": each.item_id, "message": each.message, "info": each.info} for each in rows])
        return
    dialect = dialect_named(session.status().dialect)
    for entry in chain([first], entries):
        _print(dialect.parse(entry.message), _label(entry))


def _label(entry: TranscriptEntry) -> str:
    info = entry.info
    marks = [info.synthetic and f"synthetic: {info.synthetic}", info.steer and "steer", info.dropped and "dropped"]
    return ", ".join([f"item {entry.item_id}", f"turn {info.turn}", *(mark for mark in marks if mark)])


def _print(parts: Sequence[Item], label: str = "") -> None:
    for part in parts:
        kind = part.kind.replace("_", " ") + ", failed" * part.failed
        layout.heading(f"--- {kind} ({label})" if label else f"--- {kind}", "bold cyan")
        if part.text:
            terminal.say(part.text)
        elif part.opaque_size:
            layout.heading("(content that cannot be shown as text)", "dim")
        for media in part.media:
            layout.heading(f"({media.kind} of {media.size:,} bytes)", "dim")
        for call in part.calls:
            layout.heading(f"> {call.name}", "green")
            terminal.say(call.arguments)
    terminal.say()
