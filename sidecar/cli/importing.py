"""`sidecar import`."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from sidecar.cli import terminal
from sidecar.cli.catching_up import Addition, Importer, connected_without_models
from sidecar.cli.sources import (
    STANDARD_INPUT,
    Choices,
    blaming,
    conversation_in,
    source_options,
    unwind_on_sigterm,
    warn_about,
)
from sidecar.cli.terminal import Failure, counted, note, one_line, print_json, say
from sidecar.importers.conversation import FORMATS, Conversation
from sidecar.importers.defaults import session_name
from sidecar.importers.reading import read
from sidecar.importers.text import is_compressed
from sidecar_client import Client

_EXAMPLES = terminal.examples(
    "sidecar import ~/.claude/projects/my-app/062a8bdd.jsonl --session login-bug",
    "sidecar import rollout.jsonl --follow",
    "sidecar export old | sidecar import - --session new --window 64k",
)


@click.command("import", cls=terminal.Command, epilog=_EXAMPLES)
@click.option("--session", "name", type=terminal.SESSION, metavar="NAME", help="Default: from the file's name.")
@click.option("--follow", "-f", is_flag=True, help="Keep up with a log that is still being written, until Ctrl-C.")
@source_options
@terminal.json_option
def import_(file: str, name: str | None, follow: bool, as_json: bool, **chosen: Any) -> None:
    """Bring in a conversation from FILE, or from standard input if FILE is -.

    It may be a Claude Code, Codex or pi log, or a JSON array, JSON Lines or a request body in any dialect, and may be
    compressed. Importing again adds only what is new. No model is called.
    """
    choices = Choices(**chosen)
    unwind_on_sigterm()

    def importer(client: Client, conversation: Conversation) -> Importer:
        return Importer(client, conversation, choices, name or session_name(file), exact=name is not None)

    if follow:
        with blaming(file), suppress(KeyboardInterrupt):
            _follow(file, choices, importer, as_json)
        return
    with closing(_Connecting()) as connecting, conversation_in(file, choices, connecting.start) as conversation:
        addition = importer(connecting.client(), conversation).catch_up()
        warn_about(file, conversation)
        if as_json:
            print_json(_as_json(conversation, addition))
        else:
            _describe(conversation, addition)


class _Connecting:
    """Reaches the daemon in a thread, so that it can start while the file is read."""

    def __init__(self) -> None:
        self._outcome: Future[Client] = Future()
        self._thread = threading.Thread(target=self._connect, daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def client(self) -> Client:
        self.start()
        return self._outcome.result()

    def close(self) -> None:
        """Does not wait for a connection that is no longer wanted."""
        self._outcome.add_done_callback(lambda outcome: None if outcome.exception() else outcome.result().close())

    def _connect(self) -> None:
        try:
            self._outcome.set_result(connected_without_models())
        except Exception as error:
            self._outcome.set_exception(error)


def _follow(file: str, choices: Choices, importer: Callable[[Client, Conversation], Importer], as_json: bool) -> None:
    from sidecar.importers.growing import Growing, Rewritten, changes

    path = Path(file).resolve()
    if file == STANDARD_INPUT or (path.exists() and not path.is_file()):
        raise Failure("--follow needs a file, not a pipe.")
    with path.open("rb") as stream:
        if is_compressed(stream.read(8)):
            raise Failure("--follow needs a file that is not compressed.")
    watch, is_first = changes(path), True
    if sys.stderr.isatty():
        note("Following the file. Ctrl-C stops.")

    def report_and_wait() -> None:
        nonlocal is_first
        if conversation.is_whole and conversation.spool.has_changed:
            addition = current.catch_up()
            if as_json:
                print_json(_as_json(conversation, addition), indent=0)
            elif is_first:
                _describe(conversation, addition)
                warn_about(file, conversation)
            elif addition.added:
                say(_headline(addition))
            is_first = False
        next(watch)

    with connected_without_models() as client:
        while True:
            with suppress(Rewritten), path.open("rb") as stream, closing(Conversation(choices.dialect)) as conversation:
                current = importer(client, conversation)
                read(Growing(path, stream, report_and_wait), conversation, skip_damaged=choices.skip_damaged)


def _as_json(conversation: Conversation, addition: Addition) -> dict[str, object]:
    session = addition.session
    return {
        "sessionId": session.session_id,
        "created": addition.created,
        "format": conversation.format,
        "dialect": session.dialect,
        "model": session.model,
        "added": addition.added,
        "replaced": addition.replaced,
        "items": session.items,
        "turns": session.turns,
        "skipped": conversation.skipped,
        "warnings": conversation.warnings,
    }


def _describe(conversation: Conversation, addition: Addition) -> None:
    session = addition.session
    say(_headline(addition))
    say(f"  Read as  {FORMATS[conversation.format]}, in the {session.dialect} dialect")
    say(f"  Holds    {counted(session.items, 'message')} in {counted(session.turns, 'turn')}")
    say(f"  Model    {one_line(session.model.name)}, with a window of {session.model.context_window:,} tokens")
    if skipped := conversation.skipped:
        reasons = ", ".join(f"{number:,} {one_line(reason)}" for reason, number in skipped.items())
        say(f"  Skipped  {counted(sum(skipped.values()), 'record')}: {reasons}")


def _headline(addition: Addition) -> str:
    name, messages = addition.session.session_id, counted(addition.added, "message")
    if addition.created:
        return f"Imported {messages} into the new session {name}."
    if addition.replaced:
        return f"Added {messages} to {name}, in place of {addition.replaced:,} that the file has since revised."
    return f"Added {messages} to {name}." if addition.added else f"Nothing new for {name}."
