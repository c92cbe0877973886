"""`sidecar watch`."""

import time
from queue import SimpleQueue

import click

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar_client import ConnectionLost
from sidecar_protocol import NOTIFICATIONS, ChangedNotice, Compaction, UsageNotice

_Notice = UsageNotice | Compaction | ChangedNotice
_METHODS = {notice: method for method, notice in NOTIFICATIONS.items()}


@click.command(cls=viewing.Command, epilog=terminal.examples("sidecar watch api", "sidecar watch api --json | jq ."))
@viewing.session_argument
@terminal.json_option
def watch(session_id: str, as_json: bool) -> None:
    """Print a line for each change to a session, until Ctrl-C or its deletion.

    With --json, each line is one of the protocol's notifications.
    """
    news: SimpleQueue[_Notice | ConnectionLost] = SimpleQueue()
    with terminal.connected() as client:
        client.on("session/usage", news.put)
        client.on("session/compaction", news.put)
        client.on("session/changed", news.put)
        client.on("lost", news.put)
        client.session(session_id).watch()
        last_usage = ""
        while not isinstance(notice := news.get(), ConnectionLost):
            if as_json:
                terminal.print_json({"method": _METHODS[type(notice)], "params": notice}, indent=0)
            elif (line := _described(notice)) != last_usage:
                layout.heading(f"{time.strftime('%H:%M:%S')} {line}", "yellow" * isinstance(notice, Compaction))
                last_usage = line if isinstance(notice, UsageNotice) else last_usage
            if isinstance(notice, ChangedNotice) and notice.kind == "delete":
                return
        raise notice


def _described(notice: _Notice) -> str:
    match notice:
        case UsageNotice():
            return f"window: {phrases.fullness(notice.used, notice.size, notice.estimated)}"
        case Compaction(status="completed"):
            gain = phrases.shrinkage(notice.before, notice.after)
            return f"compaction completed ({notice.strategy}): {phrases.items(notice.source_ids)}, {gain}"
        case Compaction():
            return f"compaction {notice.status.replace('_', ' ')} ({notice.strategy}): {notice.reason}"
        case ChangedNotice(kind="turn"):
            return f"turn: {'taken by a client' if notice.turn_held else 'released'}"
        case ChangedNotice(kind="delete"):
            return "delete: the session is gone"
    return f"{notice.kind}: revision {notice.revision}" + (
        f", from item {notice.from_item}" if notice.from_item else ""
    )
