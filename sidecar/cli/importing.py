"""`sidecar import`: once or with `--follow`, and what it prints."""

import os
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from sidecar.cli import terminal
from sidecar.cli.sources import (
    STANDARD_INPUT,
    blaming,
    conversation_in,
    source_options,
    unwind_on_sigterm,
    warn_about,
)
from sidecar.cli.terminal import Failure, counted, note, one_line, print_json, say, warn
from sidecar.importers.conversation import FORMATS, Conversation
from sidecar.importers.options import ImportOptions, session_name
from sidecar.importers.reader import read
from sidecar.importers.sync import Addition, Importer
from sidecar.importers.tail import Rewritten, Tail, changes
from sidecar.importers.text import is_compressed
from sidecar_client import Client

_progress = partial(terminal.progress, "Importing")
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
    options = ImportOptions(**chosen)
    unwind_on_sigterm()

    def importer(client: Client, conversation: Conversation) -> Importer:
        return Importer(client, conversation, options, name or session_name(file), exact=name is not None)

    if follow:
        with blaming(file), suppress(KeyboardInterrupt):
            _follow(file, options, importer, as_json)
        return
    with conversation_in(file, options) as conversation, _connected_without_models() as client:
        addition = importer(client, conversation).sync(_progress, warn)
        warn_about(file, conversation)
        if as_json:
            print_json(_as_json(conversation, addition))
        else:
            _describe(conversation, addition)


def _connected_without_models() -> Client:
    """Turns model summaries off by a variable, which outranks an option and is not stored with the session."""
    return terminal.connected(os.environ | {"SIDECAR_SUMMARIZER": "extractive"})


class _Reporter:
    """Reports what `--follow` adds and doubts: each thing once, also where the file is replaced and read again."""

    def __init__(self, file: str, as_json: bool) -> None:
        self._file, self._as_json = file, as_json
        self._is_first, self._warned = True, set[str]()

    def added(self, conversation: Conversation, addition: Addition) -> None:
        if self._as_json:
            print_json(_as_json(conversation, addition), indent=0)
        elif self._is_first:
            _describe(conversation, addition)
        elif addition.added:
            say(_headline(addition))
        self._is_first = False

    def doubts(self, conversation: Conversation) -> None:
        warnings = list(conversation.warnings)
        if conversation.damaged:
            warnings.append(f"{counted(conversation.damaged, 'record')} so far could not be read")
        if self._is_first and conversation.is_whole and not conversation.format:
            warnings.append("no conversation is recognised in it yet")
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                warn(f"{self._file}: {warning}.")


def _follow(
    file: str, options: ImportOptions, importer: Callable[[Client, Conversation], Importer], as_json: bool
) -> None:
    path = Path(file).resolve()
    if file == STANDARD_INPUT or (path.exists() and not path.is_file()):
        raise Failure("--follow needs a file, not a pipe.")
    with path.open("rb") as stream:
        if is_compressed(stream.read(8)):
            raise Failure("--follow needs a file that is not compressed.")
    watch, reporter = changes(path), _Reporter(file, as_json)
    if sys.stderr.isatty():
        note("Following the file. Ctrl-C stops.")

    def report_and_wait() -> None:
        if conversation.is_whole and conversation.spool.has_changed:
            reporter.added(conversation, current.sync(_progress, warn))
        reporter.doubts(conversation)
        next(watch)

    with _connected_without_models() as client:
        while True:
            with suppress(Rewritten), path.open("rb") as stream, closing(Conversation(options.dialect)) as conversation:
                current = importer(client, conversation)
                read(Tail(path, stream, report_and_wait), conversation, skip_damaged=options.skip_damaged)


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
