"""What `import` and `replay` share: reading the file, choosing the model, and appending its messages."""

import re
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import click

from sidecar.cli.terminal import Failure, progress, warn
from sidecar.importers.conversation import DIALECTS, Conversation, label
from sidecar.importers.defaults import model_of
from sidecar.importers.faults import BadFile
from sidecar.importers.reading import read
from sidecar.importers.spool import Spooled
from sidecar_client import Client, InvalidParams, LimitExceeded, RevisionConflict, Session
from sidecar_protocol import AppendParams, AppendResult, DialectName, Model

STANDARD_INPUT = "-"
_BATCH_BYTES, _BATCH_MESSAGES, _BATCHES_AHEAD = 2**20, 500, 2
_CHANGED_NOTHING = InvalidParams, LimitExceeded, RevisionConflict
_SCALES = {"": 1, "k": 1000, "m": 1_000_000}


class Choices(NamedTuple):
    """The values of `source_options`."""

    dialect: DialectName | None = None
    model: str | None = None
    window: int | None = None
    max_output: int | None = None
    skip_damaged: bool = False

    def model_for(self, conversation: Conversation) -> Model:
        model = model_of(conversation, label(self.model), self.window, self.max_output)
        if model.max_output_tokens >= model.context_window:
            raise Failure(f"--max-output must be less than the window, which is {model.context_window:,} tokens.")
        return model


def _tokens(text: str) -> int:
    """`128000`, `128,000` or `128k`."""
    found = re.fullmatch(r"(\d{1,9}(?:[,_]\d{3}){0,2})([km]?)", text.strip().lower())
    if not found:
        raise ValueError("It takes a number of tokens, such as 128000 or 128k.")
    return int(found[1].replace(",", "")) * _SCALES[found[2]]


def _window(text: str) -> int:
    if not (tokens := _tokens(text)):
        raise ValueError("A window cannot be empty.")
    return tokens


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.argument("file", type=click.Path(allow_dash=True, dir_okay=False, readable=False)),
        click.option("--window", type=_window, metavar="N", help="The context window, such as 128k."),
        click.option("--max-output", type=_tokens, metavar="N", help="Tokens kept free for the reply."),
        click.option("--model", metavar="NAME", help="The model, if not the one that the file names."),
        click.option("--dialect", type=click.Choice(DIALECTS), help="For messages that would do in more than one."),
        click.option("--skip-damaged", is_flag=True, help="Leave out lines that are not JSON, and invalid records."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def conversation_in(
    file: str, choices: Choices, meanwhile: Callable[[], object] | None = None
) -> Iterator[Conversation]:
    """The whole file, checked. A `BadFile` from here or from the block becomes the command's one line.

    `meanwhile` is called between reads, once the file has shown itself to be a conversation.
    """

    def advance(bytes_read: int) -> None:
        done(bytes_read)
        if meanwhile and conversation.format:
            meanwhile()

    with blaming(file), closing(Conversation(choices.dialect)) as conversation:
        with nullcontext(sys.stdin.buffer) if file == STANDARD_INPUT else Path(file).open("rb") as stream:
            size = None if file == STANDARD_INPUT else Path(file).stat().st_size or None
            with progress("Reading", size) as done:
                read(_Counted(stream, advance), conversation, skip_damaged=choices.skip_damaged)
        yield conversation


@contextmanager
def blaming(file: str) -> Iterator[None]:
    try:
        yield
    except BadFile as fault:
        raise Failure(f"{_shown(file)}: {fault}.") from None


def warn_about(file: str, conversation: Conversation) -> None:
    for warning in conversation.warnings:
        warn(f"{_shown(file)}: {warning}.")


def batches(messages: Iterable[Spooled]) -> Iterator[list[Spooled]]:
    batch: list[Spooled] = []
    size, most = 0, _BATCH_BYTES // 4  # The daemon can start on a small first batch while it counts the next.
    for each in messages:
        if batch and (size + len(each.message) > most or len(batch) == _BATCH_MESSAGES):
            yield batch
            batch, size, most = [], 0, min(2 * most, _BATCH_BYTES)
        batch.append(each)
        size += len(each.message)
    if batch:
        yield batch


def append(session: Session, batch: list[Spooled]) -> AppendResult:
    """A refusal names the line of the file."""
    try:
        return session.append([each.message for each in batch], info=[each.info for each in batch])
    except (InvalidParams, LimitExceeded) as refused:
        if refused.data.index is None and len(batch) > 1:  # Nothing has changed, so the culprit can be sought.
            for each in batch:
                append(session, [each])
        raise BadFile(refused.message.removesuffix("."), batch[refused.data.index or 0].line) from None


def append_overlapping(
    client: Client, session: Session, messages: Iterable[Spooled]
) -> Iterator[tuple[list[Spooled], AppendResult]]:
    """Sends each batch while the daemon stores those before. Its revision makes it fail if one of them does."""
    revision, sent = session.status().revision, deque[tuple[list[Spooled], Future[Any]]]()
    for batch in chain(batches(messages), [None]):
        if batch:
            raws, infos = [each.message for each in batch], [each.info for each in batch]
            params = AppendParams(session.id, raws, infos, expected_revision=revision + len(sent))
            sent.append((batch, client.submit("session/append", params)))
        while len(sent) > (_BATCHES_AHEAD if batch else 0):
            # One by one, they get past another window's change, or name the bad line.
            again = all(isinstance(reply.exception(), _CHANGED_NOTHING) for _, reply in sent)
            for _ in range(len(sent) if again else 1):
                oldest, reply = sent.popleft()
                result = append(session, oldest) if again else reply.result()
                revision = result.revision
                yield oldest, result


def unwind_on_sigterm() -> None:
    """So that the command cleans up as it does after Ctrl-C."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, usual))


def _shown(file: str) -> str:
    return "standard input" if file == STANDARD_INPUT else file


class _Counted:
    def __init__(self, stream: BinaryIO, done: Callable[[int], None]) -> None:
        self._stream, self._done, self._bytes = stream, done, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._bytes += len(data)
        self._done(self._bytes)
        return data
