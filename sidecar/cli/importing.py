"""`sidecar import`."""

import threading
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any

import click

from sidecar.cli import additions, terminal
from sidecar.cli.catching_up import Importer, connected_without_models
from sidecar.cli.sources import (
    Choices,
    blaming,
    conversation_in,
    source_options,
    unwind_on_sigterm,
    warn_about,
)
from sidecar.cli.terminal import print_json
from sidecar.importers.conversation import Conversation
from sidecar.importers.defaults import session_name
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
        from sidecar.cli.following import follow_file  # Late, since watchfiles would slow every import.

        with blaming(file), suppress(KeyboardInterrupt):
            follow_file(file, choices, importer, as_json)
        return
    with closing(_Connecting()) as connecting, conversation_in(file, choices, connecting.start) as conversation:
        addition = importer(connecting.client(), conversation).catch_up()
        warn_about(file, conversation)
        if as_json:
            print_json(additions.as_json(conversation, addition))
        else:
            additions.describe(conversation, addition)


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
