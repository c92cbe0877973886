"""`sidecar import --follow`."""

import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from sidecar.cli import additions
from sidecar.cli.catching_up import Addition, Importer, connected_without_models
from sidecar.cli.sources import STANDARD_INPUT, Choices
from sidecar.cli.terminal import Failure, counted, note, print_json, say, warn
from sidecar.importers.conversation import Conversation
from sidecar.importers.growing import Growing, Rewritten, changes
from sidecar.importers.reading import read
from sidecar.importers.text import is_compressed
from sidecar_client import Client


class _Reporter:
    """Says each thing once, also where the file is replaced and read again."""

    def __init__(self, file: str, as_json: bool) -> None:
        self._file, self._as_json = file, as_json
        self._is_first, self._warned = True, set[str]()

    def added(self, conversation: Conversation, addition: Addition) -> None:
        if self._as_json:
            print_json(additions.as_json(conversation, addition), indent=0)
        elif self._is_first:
            additions.describe(conversation, addition)
        elif addition.added:
            say(additions.headline(addition))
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


def follow_file(
    file: str, choices: Choices, importer: Callable[[Client, Conversation], Importer], as_json: bool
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
            reporter.added(conversation, current.catch_up())
        reporter.doubts(conversation)
        next(watch)

    with connected_without_models() as client:
        while True:
            with suppress(Rewritten), path.open("rb") as stream, closing(Conversation(choices.dialect)) as conversation:
                current = importer(client, conversation)
                read(Growing(path, stream, report_and_wait), conversation, skip_damaged=choices.skip_damaged)
