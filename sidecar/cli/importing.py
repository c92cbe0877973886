"""`sidecar import`: one file or many, once or with `--follow`, and what it prints."""

import os
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from itertools import chain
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
from sidecar.errors import Refusal
from sidecar.importers import discovery
from sidecar.importers.conversation import FORMATS, Conversation
from sidecar.importers.discovery import Log
from sidecar.importers.options import ImportOptions, session_name
from sidecar.importers.proxied import proxied_session
from sidecar.importers.reader import read
from sidecar.importers.records import NoConversation, label
from sidecar.importers.sync import Addition, Importer
from sidecar.importers.tail import Rewritten, Tail, changes
from sidecar.importers.text import is_compressed
from sidecar_client import Client, ConnectionLost, SidecarError

_progress = partial(terminal.progress, "Importing")
_EXAMPLES = terminal.examples(
    "sidecar import",
    "sidecar import ~/.claude/projects/my-app/062a8bdd.jsonl --session login-bug",
    "sidecar import old-logs/ extra.jsonl",
    "sidecar import rollout.jsonl --follow",
    "sidecar export old | sidecar import - --session new --window 64k",
)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("import", cls=terminal.Command, epilog=_EXAMPLES)
@click.argument("paths", metavar="[FILE | FOLDER]...", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--workspace", type=_FOLDER, help="With no FILE, find the logs of this folder. Default: the current one.")
@click.option("--dry-run", is_flag=True, help="Only list the files that would be read.")
@click.option("--session", "name", type=terminal.SESSION, metavar="NAME", help="Default: from the file's name.")
@click.option("--follow", "-f", is_flag=True, help="Keep up with a log that is still being written, until Ctrl-C.")
@source_options
@terminal.json_option
def import_(
    paths: tuple[str, ...],
    workspace: Path | None,
    dry_run: bool,
    name: str | None,
    follow: bool,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Bring in conversations from files or folders. With none, find the logs that agents keep of this workspace.

    A file may be a log of Claude Code, Codex, Gemini CLI, opencode, pi or Qwen Code, or a JSON array, JSON Lines or a
    request body in any dialect, and may be compressed. - is standard input. Importing again adds only what is new. No
    model is called.
    """
    options, is_one = ImportOptions(**chosen), len(paths) == 1 and not _holds_many(paths[0])
    if (name or follow) and not is_one:
        raise click.UsageError(f"{'--session' if name else '--follow'} needs exactly one file.")
    if workspace and paths:
        raise click.UsageError("--workspace finds the files itself, so give it none.")
    unwind_on_sigterm()
    if is_one and not dry_run:
        if follow:
            with blaming(Log(paths[0])), suppress(KeyboardInterrupt):
                _follow(paths[0], name, options, as_json)
        else:
            _import_one(Log(paths[0]), name, options, as_json)
        return
    faults: list[str] = []
    logs = _find(paths, workspace or Path.cwd(), faults.append)
    for fault in faults:
        warn(fault)
    if not (logs or faults):
        note("No logs were found." + ("" if paths else " Run this in the folder where the agent ran, or name a file."))
    if dry_run:
        _list(logs, as_json)
    if (not dry_run and _import_many(logs, paths, options, as_json)) or faults:
        click.get_current_context().exit(1)


def _holds_many(path: str) -> bool:
    with suppress(OSError):  # Reading it will say what is wrong.
        return path != STANDARD_INPUT and discovery.holds_many(Path(path))
    return False


def _find(paths: Sequence[str], workspace: Path, on_fault: discovery.OnFault) -> list[Log]:
    if not paths:
        return discovery.of_workspace(workspace, os.environ, on_fault)
    found = (discovery.logs_in(Path(each), on_fault) if _holds_many(each) else [Log(each)] for each in paths)
    return list(dict.fromkeys(chain.from_iterable(found)))


def _list(logs: list[Log], as_json: bool) -> None:
    if as_json:
        print_json([{"file": label(log.file)} for log in logs])
    else:
        for log in logs:
            say(one_line(str(log)))


def _importer(
    client: Client, conversation: Conversation, options: ImportOptions, log: Log, name: str | None = None
) -> Importer:
    usual = session_name(log.session_id or log.file)
    return Importer(client, conversation, options, name or usual, exact=name is not None)


def _import_one(log: Log, name: str | None, options: ImportOptions, as_json: bool) -> None:
    with conversation_in(log, options) as conversation, _connected_without_models() as client:
        addition = _importer(client, conversation, options, log, name).sync(_progress, warn)
        warn_about(log, conversation)
        if as_json:
            print_json(_as_json(conversation, addition))
        else:
            _describe(conversation, addition)


def _import_many(logs: list[Log], named: Collection[str], options: ImportOptions, as_json: bool) -> int:
    """Imports each log by itself, and returns how many failed. Only a `named` file must be a conversation.

    With none named, what `sidecar run` has stored is passed over. A copy would lack its pins and its redactions.
    """
    results, tally = [], Counter[str]()
    with ExitStack() as stack:
        client = cache(lambda: stack.enter_context(_connected_without_models()))
        stored = cache(lambda: list(client().sessions()))
        for log in logs:
            try:
                with _failing_for(log), conversation_in(log, options) as conversation:
                    if not named and proxied_session(client(), stored(), conversation):
                        tally["already stored by `sidecar run`"] += 1
                        continue
                    addition = _importer(client(), conversation, options, log).sync(_progress, warn)
                    warn_about(log, conversation)
                    results.append({"file": label(log.file)} | _as_json(conversation, addition))
            except Failure as failure:
                is_fault = str(log) in named or not isinstance(failure.__cause__, NoConversation)
                tally["failed" if is_fault else "without a conversation"] += 1
                if is_fault:
                    failure.show()
                continue
            tally["new" if addition.created else "updated" if addition.added else "unchanged"] += 1
            if (addition.created or addition.added) and not as_json:
                say(f"{_headline(addition)} {one_line(addition.session.title or '')}".rstrip())
    if as_json:
        print_json(results)
    elif logs:
        say(f"{counted(len(logs), 'log')}: {', '.join(f'{number:,} {what}' for what, number in tally.items())}.")
    return tally["failed"]


@contextmanager
def _failing_for(log: Log) -> Iterator[None]:
    """Makes a `Failure` of what concerns only this log or its session."""
    try:
        yield
    except (BrokenPipeError, ConnectionLost):
        raise
    except (SidecarError, Refusal, OSError) as error:
        raise Failure(f"{log}: {getattr(error, 'strerror', None) or error}") from error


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


def _follow(file: str, name: str | None, options: ImportOptions, as_json: bool) -> None:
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
            with (
                suppress(Rewritten),
                path.open("rb") as stream,
                closing(Conversation(options.dialect, path)) as conversation,
            ):
                current = _importer(client, conversation, options, Log(file), name)
                read(Tail(path, stream, report_and_wait), conversation, skip_damaged=options.skip_damaged)


def _as_json(conversation: Conversation, addition: Addition) -> dict[str, object]:
    session = addition.session
    return {
        "sessionId": session.session_id,
        "created": addition.created,
        "title": session.title,
        "agent": session.agent,
        "workspace": session.workspace,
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
    compacted = f"; the agent compacted {counted(session.agent_compactions, 'time')}" * bool(session.agent_compactions)
    say(f"  Holds    {counted(session.items, 'message')} in {counted(session.turns, 'turn')}{compacted}")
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
