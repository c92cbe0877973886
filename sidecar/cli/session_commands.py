"""The commands that change a session: `compact`, `pin`, `unpin`, `rewind`, `fork`, `redact` and `delete`."""

import json
import shlex
import sys
from collections.abc import Sequence
from typing import get_args

import click

from sidecar.cli import phrases, terminal
from sidecar.cli.terminal import POSITIVE, Command, examples, json_option, session_argument
from sidecar_protocol import ForkResult, OnFailure, Pin, RevisionResult, StatusResult

_text = click.argument("text", required=False)
_item = click.option("--item", type=POSITIVE, metavar="ID", help="An item, in place of TEXT.")
_to_turn = click.option("--to-turn", type=POSITIVE, metavar="N", help="Just before the user's Nth turn.")
_before_item = click.option("--before-item", type=POSITIVE, metavar="ID", help="Just before this item.")
_LONGEST_SECRET_BYTES = 1_000_000


@click.command(cls=Command, epilog=examples("sidecar compact api", "sidecar compact api -i 'Keep the test names.'"))
@session_argument
@click.option("-i", "--instructions", help="Passed to the model that writes the summary.")
@click.option(
    "--on-failure",
    type=click.Choice(get_args(OnFailure)),
    help="With degrade, a failed summary is made without a model.",
)
@json_option
def compact(session_id: str, instructions: str | None, on_failure: OnFailure | None, as_json: bool) -> None:
    """Replace the older history with a summary now. The originals can still be searched and read."""
    with terminal.session_named(session_id) as session, terminal.progress("Compacting"):
        record = session.compact(instructions, on_failure=on_failure)
    if as_json:
        terminal.print_json(record)
    elif record.status == "completed":
        gain = phrases.shrinkage(record.before, record.after)
        terminal.say(f"Compacted {phrases.items(record.source_ids)} ({record.strategy}): {gain}.")
        if record.fallback:
            terminal.warn(f"No model wrote this summary, because {terminal.one_line(record.fallback)}.")
    else:
        terminal.say(f"Nothing was compacted: {terminal.one_line(record.reason)}.")


@click.command(cls=Command, epilog=examples("sidecar pin api 'Never push to main.'", "sidecar pin api --item 42"))
@session_argument
@_text
@_item
@json_option
def pin(session_id: str, text: str | None, item: int | None, as_json: bool) -> None:
    """Keep a text or an item in every request, word for word."""
    _require_one("TEXT or --item", text, item)
    with terminal.session_named(session_id) as session:
        _tell(session.pin(text or None, item_id=item), "Pinned.", as_json)


@click.command(cls=Command, epilog=examples("sidecar unpin api 'Never push to main.'", "sidecar unpin api --item 42"))
@session_argument
@_text
@_item
@json_option
def unpin(session_id: str, text: str | None, item: int | None, as_json: bool) -> None:
    """Remove a pin. `sidecar status` lists them."""
    _require_one("TEXT or --item", text, item)
    with terminal.session_named(session_id) as session:
        _tell(session.unpin(text or None, item_id=item), "Unpinned.", as_json)


@click.command(cls=Command, epilog=examples("sidecar reset api"))
@session_argument
@json_option
def reset(session_id: str, as_json: bool) -> None:
    """Forget the limits and the calibration that `sidecar status` lists as learned. The conversation stays."""
    with terminal.session_named(session_id) as session:
        _tell(session.reset(), "The learned limits and the calibration are forgotten.", as_json)


@click.command(cls=Command, epilog=examples("sidecar rewind api --to-turn 3", "sidecar rewind api --to-revision 120"))
@session_argument
@_to_turn
@_before_item
@click.option("--to-revision", type=POSITIVE, metavar="N", help="As it was at this revision. This undoes a rewind too.")
@json_option
def rewind(
    session_id: str, to_turn: int | None, before_item: int | None, to_revision: int | None, as_json: bool
) -> None:
    """Take the conversation back to an earlier point, across any compactions. The workspace stays as it is."""
    _require_one("--to-turn, --before-item or --to-revision", to_turn, before_item, to_revision)
    with terminal.session_named(session_id) as session:
        pins = session.status().pins
        revision = session.rewind(to_turn=to_turn, before_item=before_item, to_revision=to_revision)
        _warn_of_lost_pins(pins, session.status())
    _tell(revision, f"Rewound. To undo it: sidecar rewind {session_id} --to-revision {revision - 1}", as_json)


@click.command(cls=Command, epilog=examples("sidecar fork api", "sidecar fork api second-try --to-turn 3"))
@session_argument
@click.argument("name", type=terminal.SESSION, required=False)
@_to_turn
@_before_item
@json_option
def fork(session_id: str, name: str | None, to_turn: int | None, before_item: int | None, as_json: bool) -> None:
    """Copy a session, whole or up to a point, and print the copy's name."""
    if to_turn and before_item:
        raise click.UsageError("Give --to-turn or --before-item, not both.")
    with terminal.connected() as client:
        session = client.session(session_id)
        with terminal.progress("Copying"):
            copy = session.fork(to_turn=to_turn, before_item=before_item, new_session_id=name)
        if pins := session.status().pins:
            _warn_of_lost_pins(pins, client.session(copy).status())
    if as_json:
        terminal.print_json(ForkResult(copy))
    else:
        terminal.say(copy)


def _warn_of_lost_pins(before: Sequence[Pin], now: StatusResult) -> None:
    kept = {each.text for each in now.pins}
    for lost in (each for each in before if each.text not in kept):
        again = shlex.join(["sidecar", "pin", "--", now.session_id, lost.text])
        terminal.note(f"A pin was made after that point, and is gone. To keep it: {again}")


def _require_one(choices: str, *given: object) -> None:
    if sum(map(bool, given)) != 1:
        raise click.UsageError(f"Give exactly one of {choices}.")


def _tell(revision: int, sentence: str, as_json: bool) -> None:
    if as_json:
        terminal.print_json(RevisionResult(revision))
    else:
        terminal.say(sentence)


@click.command(cls=Command, epilog=examples("sidecar redact api", "sidecar redact api < leaked.key"))
@session_argument
@json_option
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


@click.command(cls=Command, epilog=examples("sidecar delete api", "sidecar delete --yes old older"))
@click.argument("session_ids", metavar="SESSION...", type=terminal.SESSION, nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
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
    """Reads standard input, without the line end that `echo` or an editor adds."""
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
