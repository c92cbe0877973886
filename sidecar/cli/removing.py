"""`sidecar redact` and `delete`: the changes that cannot be undone."""

import json
import sys

import click

from sidecar.cli import terminal

_LONGEST_SECRET_BYTES = 1_000_000


@click.command(cls=terminal.Command, epilog=terminal.examples("sidecar redact api", "sidecar redact api < leaked.key"))
@terminal.session_argument
@terminal.json_option
def redact(session_id: str, as_json: bool) -> None:
    """Replace a text with [redacted] in every file of a session, for good.

    The text comes from a hidden prompt or from standard input, so that it stays out of the shell's history.
    """
    terminal.require_stored(session_id)
    text = click.prompt("Text to redact", hide_input=True, err=True) if sys.stdin.isatty() else _piped_text()
    if not text.strip():
        raise terminal.Failure("There is no text to redact. Type it at the prompt, or pipe it in.")
    with terminal.session_named(session_id) as session, terminal.progress("Redacting"):
        result = session.redact(text)
    if as_json:
        terminal.print_json(result)
    elif result.count:
        terminal.say(f"Redacted {terminal.counted(result.count, 'occurrence')}.")
    else:
        terminal.say("No message holds that text.")
    if result.forks:
        terminal.warn(f"These copies may hold it too, and were not changed: {', '.join(result.forks)}")


@click.command(cls=terminal.Command, epilog=terminal.examples("sidecar delete api", "sidecar delete --yes old older"))
@click.argument("session_ids", metavar="SESSION...", type=terminal.SESSION, nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@terminal.json_option
def delete(session_ids: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Delete sessions and all their files, for good. Their forks and sub-agents stay."""
    names = list(dict.fromkeys(session_ids))
    for name in names:
        terminal.require_stored(name)
    if not yes and not _agrees(f"Delete {', '.join(names)} for good?"):
        raise terminal.Failure("Nothing was deleted." + " --yes deletes without asking." * (not sys.stdin.isatty()))
    with terminal.connected() as client:
        for name in names:
            client.session(name).delete()
            if not as_json:
                terminal.say(f"Deleted {name}.")
    if as_json:
        terminal.print_json({"deleted": names})


def _piped_text() -> str:
    """Without the line end that `echo` or an editor adds."""
    data = sys.stdin.buffer.read(_LONGEST_SECRET_BYTES + 1)
    if len(data) > _LONGEST_SECRET_BYTES:
        raise terminal.Failure(f"The text is longer than {_LONGEST_SECRET_BYTES:,} bytes.")
    try:
        return data.decode(json.detect_encoding(data)).rstrip("\r\n")
    except UnicodeError:
        raise terminal.Failure("The text is not in UTF-8 or UTF-16.") from None


def _agrees(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        terminal.note("")
        return False
